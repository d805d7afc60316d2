import { ROUTES } from "#core/protocol/routes.ts";
import { simulate } from "../../sim/world.ts";
import { jsonSchemaOf, validatorOf } from "./document.ts";
import { RECORDS } from "./support.ts";

let world;
let document;
beforeAll(async () => {
  world = await simulate({ brokers: 4 });
  document = await world.call("GET", "/v1/openapi.json");
  await world.createTopic("orders");
});
afterAll(() => world[Symbol.asyncDispose]());

const validatorFor = (part) => validatorOf(document, jsonSchemaOf(part));

test("the document has every route, and every reference in it resolves", () => {
  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(
      ([method, { operationId }]) => `${method.toUpperCase()} ${path} ${operationId}`,
    ),
  );
  const routes = ROUTES.map(({ method, path, operation }) => `${method} ${path} ${operation}`);
  expect(document.openapi).toBe("3.1.0");
  expect(operations.sort()).toEqual(routes.sort());
  const references = JSON.stringify(document).matchAll(
    /"\$ref":"(?:#\/components\/schemas\/)?(.*?)"/g,
  );
  const names = new Set(Array.from(references, ([, name]) => name));
  expect([...names].sort()).toEqual(Object.keys(document.components.schemas).sort());
});

test("real requests and their answers are as the document says", async () => {
  const unexercised = new Set(ROUTES.map(({ operation }) => operation));
  const ids = {};
  async function exercise(operation, body = undefined, query = "", topic = "orders") {
    unexercised.delete(operation);
    const { method, path } = ROUTES.find((route) => route.operation === operation);
    const values = {
      topic,
      partition: 0,
      broker: world.brokers[3].id,
      group: "billing",
      subscription: "emails",
      id: ids.key,
    };
    const target = path.replace(/\{(\w+)\}/g, (_, name) => values[name]);
    const answer = await world.request(method, target + query, body);
    const { requestBody, responses } = document.paths[path][method.toLowerCase()];
    if (body) validatorFor(requestBody).parse(body);
    const response = responses[answer.status] ?? responses.default;
    expect(Object.keys(response.content)).toContain(answer.headers["content-type"].split(";")[0]);
    if (answer.body) validatorFor(response).parse(answer.body);
    expect(answer.status in responses).toBe(operation !== "elect");
    return answer.body;
  }
  // Other tests read the document itself, and sign in at an STS.
  for (const operation of ["openApi", "describeSigning", "createToken"]) {
    unexercised.delete(operation);
  }

  await exercise("createTopic", { name: "spare", replicas: 1, retentionMs: null });
  await exercise("listTopics", undefined, "?limit=1");
  await exercise("countRecords", { ranges: [{ partition: 0, from: 0, to: 1 }] });
  await exercise("updateTopic", { compression: "gzip" });
  const binary = { keyBase64: "/w==", valueBase64: "/w==", headers: [["a", { base64: "/w==" }]] };
  await exercise("produce", {
    records: [binary, { key: 1, value: { a: 1 } }, { value: null, dedupeId: "d" }],
  });
  expect((await exercise("read", undefined, "?until=end")).records).toHaveLength(3);
  await exercise("readByBody", { from: "2020-01-01", partition: 0, waitMs: 0 });
  const { cursor, session } = await exercise("poll", { topics: ["orders"] });
  await exercise("commit", { cursor });
  await exercise("heartbeat", { session });
  await exercise("describeGroup");
  await exercise("listGroups");
  await exercise("listTransactions");
  await exercise("leave", { session });
  await exercise("seek", { topic: "orders", to: "earliest" });
  await exercise("deleteGroup");
  await exercise("createSubscription", {
    name: "emails",
    topic: "orders",
    backoff: { firstMs: 9000 },
  });
  const [{ receipt }] = (await exercise("receive", { settle: {} })).records.filter(
    ({ key }) => key,
  );
  await exercise("settle", { retry: [{ receipt, error: "no" }] });
  expect((await exercise("describeSubscription")).blockedKeys).toHaveLength(1);
  await exercise("listSubscriptions");
  await exercise("updateSubscription", { paused: true });
  await exercise("redrive", {});
  await exercise("seekSubscription", { to: "latest" });
  await exercise("deleteSubscription");
  await exercise("describeTopic");
  await exercise("truncateTopic", { before: "latest" }, "", "spare");
  await exercise("deleteTopic", undefined, "", "spare");
  await exercise("transact", { id: "t", records: [{ topic: "orders", value: 1 }] });
  await exercise("transact", { id: "t", records: [{ topic: "orders", value: 1 }] });
  const grants = [{ action: "admin", topics: ["*"] }];
  ids.key = (await exercise("createKey", { name: "k", grants })).id;
  await exercise("updateKey", { quota: { requestsPerSecond: 5 } });
  await exercise("createCallerToken", { lifetimeMs: 60_000 });
  await exercise("connection");
  await exercise("listKeys");
  await exercise("revokeKey");
  await exercise("metrics");
  await exercise("health");
  await exercise("cluster");
  await exercise("throughput");
  await exercise("recover", { dryRun: true });
  expect(await exercise("describeCaller")).toMatchObject({ id: null, name: null });
  expect(await exercise("drain")).toMatchObject({ draining: true });
  expect(await exercise("undrain")).toMatchObject({ draining: false });
  expect(await exercise("elect", { unclean: true })).toHaveProperty(
    "error.code",
    "election_refused",
  );
  expect([...unexercised]).toEqual([]);
});

test.each([
  [
    true,
    { value: 1, key: null, headers: { a: "b", c: null }, timestamp: "2026-01-31", partition: 0 },
  ],
  [true, [{ valueBase64: "", offset: 7, topic: "elsewhere", appendedAt: 1 }]],
  [true, { records: [] }],
  [false, { value: 1, extra: 2 }],
  [false, { value: 1, key: true }],
  [false, { value: 1, headers: { a: 1 } }],
  [false, { valueBase64: "abc" }],
  [false, { records: [{ value: 1, timestamp: -1 }] }],
  [false, { records: [{ value: 1 }], extra: 2 }],
])("the document and the scanner both say %s to %j", async (isValid, body) => {
  const validator = validatorFor(document.paths["/v1/topics/{topic}/records"].post.requestBody);
  expect(validator.safeParse(body).success).toBe(isValid);
  expect((await world.request("POST", RECORDS, body)).status).toBe(isValid ? 200 : 400);
});
