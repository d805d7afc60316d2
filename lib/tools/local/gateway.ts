import { notServing } from "#adapters/http-refusals.ts";
import { nodeClock } from "#adapters/node-clock.ts";
import { serveHttp } from "#adapters/node-http-server.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import type { ServerIdentity } from "#adapters/tls/identity.ts";
import { isLongPoll, routeOf } from "#core/protocol/requests.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Logger } from "#core/runtime/logger.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { withHostname } from "./hosts.ts";
import { type LambdaHandler, LambdaPool } from "./lambda-pool.ts";
import { LoadBalancer } from "./load-balancer.ts";
import type { Targets } from "./supervised.ts";

/** API Gateway's limit on the request line and headers. */
const HEAD_LIMIT_BYTES = 10_240;
const CLOSE_GRACE_MS = 1000;
/** Each waiting poll takes a connection to a broker, so a crowd leaves thousands behind. */
const IDLE_CONNECTION_MS = 4000;

export interface GatewayOptions {
  readonly address: string;
  readonly logger: Logger;
  /** With it, the gateway and the load balancer speak HTTPS alone. */
  readonly identity?: ServerIdentity | undefined;
  /** The brokers' authority, unless the process trusts it already. */
  readonly ca?: string | undefined;
  readonly advertisedHost?: string | undefined;
  /** Starts one instance of the ingest Lambda, given the load balancer's own address. */
  readonly createIngest: (brokersUrl: string) => LambdaHandler;
  readonly createConsole: () => LambdaHandler;
}

export interface LocalGateway {
  readonly url: string;
  setTargets(targets: Targets): void;
  close(): Promise<void>;
}

/** Stands in for API Gateway, with Lambda and the ALB behind it. */
export async function startGateway(options: GatewayOptions): Promise<LocalGateway> {
  const { identity, ca, advertisedHost = "127.0.0.1" } = options;
  const balancer = new LoadBalancer(
    nodeClock,
    createHttpTransport({ idleMs: IDLE_CONNECTION_MS, ca }),
  );
  const answersAnyHost = !isLoopback(advertisedHost);
  const internal = await serveHttp("127.0.0.1:0", balancer.handle, { identity, answersAnyHost });
  const poolOf = (createInstance: () => LambdaHandler, maxInstances: number) =>
    new LambdaPool({
      clock: nodeClock,
      logger: options.logger,
      createInstance,
      maxInstances,
      maxWaiting: 1024,
    });
  const integrations = {
    brokers: balancer,
    ingest: poolOf(() => options.createIngest(internal.url), 64),
    console: poolOf(options.createConsole, 2),
  };

  let open = false;
  const handle: HttpHandler = (request) => {
    if (!open) return Promise.resolve(notServing("starting"));
    return integrations[routeOf(request)?.target ?? "brokers"].handle(request);
  };
  const settings = { headBytes: HEAD_LIMIT_BYTES, identity, answersAnyHost };
  const front = await serveHttp(options.address, handle, settings).catch(async (error: unknown) => {
    await internal.close({ graceMs: 0 });
    throw error;
  });

  return {
    url: withHostname(front.url, advertisedHost),
    setTargets(targets) {
      open = targets.open;
      balancer.setTargets(targets.brokerUrls);
    },
    async close() {
      await front.close({ graceMs: CLOSE_GRACE_MS, endsEarly: isLongPoll });
      balancer.setTargets([]);
      await internal.close({ graceMs: 0 });
    },
  };
}
