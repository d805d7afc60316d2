export interface Route {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  /** Parameters are written `{name}`, as API Gateway and OpenAPI both write them. */
  readonly path: string;
  readonly operation: string;
  /** Where the gateway sends it. Brokers can serve every route but the console's. */
  readonly target: "ingest" | "brokers" | "console";
}

const onBrokers = <Name extends string>(method: Route["method"], path: string, operation: Name) =>
  ({ method, path, operation, target: "brokers" }) as const;

/** The one route table, which the API core, the gateway and the OpenAPI document all read. */
export const ROUTES = [
  { method: "POST", path: "/v1/topics/{topic}/records", operation: "produce", target: "ingest" },
  { method: "POST", path: "/v1/transactions", operation: "transact", target: "ingest" },
  onBrokers("GET", "/v1/topics/{topic}/records", "read"),
  onBrokers("POST", "/v1/topics/{topic}/read", "readByBody"),
  onBrokers("POST", "/v1/topics/{topic}/count", "countRecords"),
  onBrokers("POST", "/v1/topics", "createTopic"),
  onBrokers("GET", "/v1/topics", "listTopics"),
  onBrokers("GET", "/v1/topics/{topic}", "describeTopic"),
  onBrokers("PATCH", "/v1/topics/{topic}", "updateTopic"),
  onBrokers("DELETE", "/v1/topics/{topic}", "deleteTopic"),
  onBrokers("POST", "/v1/topics/{topic}/truncate", "truncateTopic"),
  onBrokers("POST", "/v1/topics/{topic}/partitions/{partition}/elect", "elect"),
  onBrokers("POST", "/v1/groups/{group}/poll", "poll"),
  onBrokers("POST", "/v1/groups/{group}/commit", "commit"),
  onBrokers("POST", "/v1/groups/{group}/heartbeat", "heartbeat"),
  onBrokers("POST", "/v1/groups/{group}/leave", "leave"),
  onBrokers("POST", "/v1/groups/{group}/seek", "seek"),
  onBrokers("GET", "/v1/groups", "listGroups"),
  onBrokers("GET", "/v1/groups/{group}", "describeGroup"),
  onBrokers("DELETE", "/v1/groups/{group}", "deleteGroup"),
  onBrokers("POST", "/v1/subscriptions", "createSubscription"),
  onBrokers("GET", "/v1/subscriptions", "listSubscriptions"),
  onBrokers("GET", "/v1/subscriptions/{subscription}", "describeSubscription"),
  onBrokers("PATCH", "/v1/subscriptions/{subscription}", "updateSubscription"),
  onBrokers("DELETE", "/v1/subscriptions/{subscription}", "deleteSubscription"),
  onBrokers("POST", "/v1/subscriptions/{subscription}/receive", "receive"),
  onBrokers("POST", "/v1/subscriptions/{subscription}/settle", "settle"),
  onBrokers("POST", "/v1/subscriptions/{subscription}/redrive", "redrive"),
  onBrokers("POST", "/v1/subscriptions/{subscription}/seek", "seekSubscription"),
  onBrokers("GET", "/v1/transactions", "listTransactions"),
  onBrokers("POST", "/v1/brokers/{broker}/drain", "drain"),
  onBrokers("DELETE", "/v1/brokers/{broker}/drain", "undrain"),
  onBrokers("GET", "/v1/cluster", "cluster"),
  onBrokers("POST", "/v1/cluster/recover", "recover"),
  onBrokers("GET", "/v1/connection", "connection"),
  onBrokers("GET", "/v1/throughput", "throughput"),
  onBrokers("GET", "/v1/caller", "describeCaller"),
  onBrokers("POST", "/v1/caller/token", "createCallerToken"),
  onBrokers("GET", "/v1/tokens/signing", "describeSigning"),
  onBrokers("POST", "/v1/tokens", "createToken"),
  onBrokers("POST", "/v1/keys", "createKey"),
  onBrokers("GET", "/v1/keys", "listKeys"),
  onBrokers("PATCH", "/v1/keys/{id}", "updateKey"),
  onBrokers("DELETE", "/v1/keys/{id}", "revokeKey"),
  onBrokers("GET", "/metrics", "metrics"),
  onBrokers("GET", "/v1/health", "health"),
  onBrokers("GET", "/v1/openapi.json", "openApi"),
] as const satisfies readonly Route[];

export const CONSOLE_FILES_PATH = "/console/";

/** The gateway serves these too, but they are no part of the API. */
export const CONSOLE_ROUTES: readonly Route[] = [
  { method: "GET", path: "/", operation: "consolePage", target: "console" },
  {
    method: "GET",
    path: `${CONSOLE_FILES_PATH}{file}`,
    operation: "consoleFile",
    target: "console",
  },
];

export type KnownRoute = (typeof ROUTES)[number];
export type OperationName = KnownRoute["operation"];

export interface RouteMatch<R extends Route = KnownRoute> {
  readonly route: R;
  /** As they stand in the path, still percent-encoded. */
  readonly parameters: Readonly<Record<string, string>>;
}

function matcherOf<R extends Route>(route: R) {
  const source = route.path.replaceAll(".", "\\.").replace(/\{(\w+)\}/g, "(?<$1>[^/]+)");
  return { route, pattern: new RegExp(`^${source}$`) };
}

const MATCHERS = ROUTES.map(matcherOf);
const GATEWAY_MATCHERS = [...ROUTES, ...CONSOLE_ROUTES].map(matcherOf);

/** The path has no query. */
export function matchRoute(method: string, path: string): RouteMatch | undefined {
  return firstMatch(MATCHERS, method, path);
}

export function matchGatewayRoute(method: string, path: string): RouteMatch<Route> | undefined {
  return firstMatch(GATEWAY_MATCHERS, method, path);
}

function firstMatch<R extends Route>(
  matchers: readonly { route: R; pattern: RegExp }[],
  method: string,
  path: string,
) {
  for (const { route, pattern } of matchers) {
    const match = route.method === method && pattern.exec(path);
    if (match) return { route, parameters: match.groups ?? {} };
  }
  return undefined;
}

export function methodsAt(path: string): string[] {
  return MATCHERS.filter(({ pattern }) => pattern.test(path)).map(({ route }) => route.method);
}
