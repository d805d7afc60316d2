import { createHash } from "node:crypto";
import { SqsSchema } from "@aws-lambda-powertools/parser/schemas/sqs";
import { recordsOf } from "#client/subscription/pushed-records.ts";
import { range } from "#core/runtime/collections.ts";
import { keyed, PATH, STATE, withSubscription } from "./support.ts";

const BACKOFF = { firstMs: 10, mostMs: 10 };

/** The subscription "jobs", which pushes to the handler. */
async function withPush(
  handler,
  { push = {}, ...settings }: Record<string, unknown> = {},
  options = {},
) {
  const subscription = { push: { lambda: "billing", ...push }, backoff: BACKOFF, ...settings };
  const world = await withSubscription(subscription, {}, options);
  const events = [];
  const billing = {
    timeoutMs: 60_000,
    reservedConcurrency: undefined,
    handler(event, traceHeader) {
      events.push({ ...event, traceHeader });
      return handler(event, world);
    },
  };
  world.lambda.functions.set("billing", billing);
  const settled = () =>
    world.until("all are settled", async () => (await world.jobs.status()).backlog === 0);
  const bodies = () => events.map(({ Records }) => Records.map(({ body }) => body));
  return Object.assign(world, { events, billing, settled, bodies });
}

const distinct = (count: number) => range(count).map((key) => ({ key, value: key }));

test("the event is SQS's, and the helper gives each record as it was sent", async () => {
  await using world = await withPush(() => undefined);
  const headers = [
    ["a", "1"],
    ["a", "2"],
    ["__proto__", "é"],
    ["raw", { base64: "/w==" }],
    ["none", null],
  ];
  await world.call(
    "POST",
    "/v1/topics/orders/records",
    `[
    {"key": "c-17", "value": {"id": 9007199254740993}, "headers": ${JSON.stringify(headers)}},
    {"keyBase64": "/wA=", "valueBase64": "/wAB", "timestamp": 5}, {"value": "text"}, {"key": 1, "value": null}]`,
  );
  await world.settled();

  const [event] = world.events;
  expect(SqsSchema.safeParse(event).error).toBeUndefined();
  expect(event.Records[0]).toMatchObject({
    messageId: expect.stringMatching(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/),
    body: '{"id": 9007199254740993}',
    md5OfBody: createHash("md5").update('{"id": 9007199254740993}').digest("hex"),
    attributes: { MessageGroupId: "c-17", ApproximateReceiveCount: "1" },
    messageAttributes: {
      a: { dataType: "String", stringValue: "2" },
      raw: { binaryValue: "/w==" },
    },
    eventSourceARN: "arn:aws:sqs:us-east-2:000000000000:jobs.fifo",
    millrace: { topic: "orders", partition: 0, offset: 0 },
  });
  const records = recordsOf(event);
  const plain = (it) => (ArrayBuffer.isView(it) ? [...it] : it);
  expect(records.map(({ key, value }) => [plain(key), plain(value)])).toEqual([
    ["c-17", { id: 9007199254740993n }],
    [
      [255, 0],
      [255, 0, 1],
    ],
    [null, "text"],
    ["1", null],
  ]);
  expect(Object.entries(records[0].headers).map(([name, value]) => [name, plain(value)])).toEqual([
    ["a", "2"],
    ["__proto__", "é"],
    ["raw", [255]],
    ["none", null],
  ]);
  expect(() => recordsOf({ Records: [{}] })).toThrow("whole event");
});

test("an event holds one record of a key, and a listed record comes again alone, under its id", async () => {
  await using world = await withPush(({ Records }) => ({
    batchItemFailures: Records.filter(
      ({ body, attributes }) => body === "a1" && attributes.ApproximateReceiveCount === "1",
    ).map(({ messageId }) => ({ itemIdentifier: messageId })),
  }));
  await world.jobs.send(...keyed("a", "a1", "a2"), ...keyed("b", "b1"));
  await world.settled();

  expect(world.bodies()).toEqual([["a1", "b1"], ["a1"], ["a2"]]);
  expect(world.events[1].Records[0].messageId).toBe(world.events[0].Records[0].messageId);
});

test("replies are read by AWS's rules", async () => {
  const succeed = ["", "null", "{}", '{"statusCode": 200}', "[1]", '{"batchItemFailures": null}'];
  const lists = ['[{"itemIdentifier": ""}]', '[{"itemIdentifier": null}]', '[{"id": "x"}]', '"x"'];
  const fail = ["{", "ok", ...lists.map((list) => `{"batchItemFailures": ${list}}`)];
  await using world = await withPush(({ Records }) => Records[0].body, {
    push: { maxRecords: 1 },
    maxAttempts: 1,
  });
  await world.jobs.send(...succeed, ...fail);
  await world.settled();

  const dead = (await world.readAll("jobs.dead")).map(({ value }) => value);
  expect(dead.sort()).toEqual(fail.sort());
  expect((await world.jobs.status()).invocations.errors).toHaveLength(4);
});

test.each(["function_throttled", "function_forbidden", "lambda_unavailable", "function_not_found"])(
  "%s is no attempt, shows in the status, and is tried again within 10 s",
  async (code) => {
    await using world = await withPush(() => undefined, { maxAttempts: 1 });
    if (code === "function_not_found") world.lambda.functions.clear();
    else world.lambda.failure = code;
    await world.jobs.send(...distinct(30));
    await world.sleep(30_000);
    expect(await world.jobs.status()).toMatchObject({ backlog: 30, dead: 0, problem: { code } });
    expect(world.lambda.refusedCount).toBeLessThan(20);

    world.lambda.failure = undefined;
    world.lambda.functions.set("billing", world.billing);
    await world.until("it is pushed", () => world.events.length > 0, 10_000);
    await world.settled();
    const attempts = world.events.flatMap(recordsOf).map(({ attempt }) => attempt);
    expect(attempts).toEqual(Array(30).fill(1));
    expect((await world.jobs.status()).problem).toBeUndefined();
  },
);

test("concurrency rises to its bound without waiting for answers, and falls to what Lambda allows", async () => {
  await using world = await withPush((_, { simulation }) => simulation.scheduler.sleep(3000), {
    push: { maxRecords: 1 },
  });
  await world.jobs.send(...distinct(1000));
  await world.sleep(2500);
  expect((await world.jobs.status()).invocations).toMatchObject({ open: 100, limit: 100 });

  world.billing.reservedConcurrency = 20;
  await world.sleep(15_000);
  const { invocations, problem } = await world.jobs.status();
  expect([world.lambda.peakCount, problem.code]).toEqual([100, "function_throttled"]);
  expect(invocations.limit).toBeLessThan(26);
  expect(world.lambda.openCount).toBeGreaterThan(14);
});

test("an event stays under 6 MB, and a record that cannot is a dead letter", async () => {
  await using world = await withPush(() => undefined, { paused: true });
  const control = (count: number) => new Uint8Array(count).fill(1);
  await using queue = world.client();
  const sizes = [400_000, 400_000, 400_000, 1_040_000];
  await queue
    .topic("orders")
    .sendAll(sizes.map((size) => ({ value: new TextDecoder().decode(control(size)) })));
  await world.call("PATCH", PATH, { paused: false });
  await world.settled();

  expect(world.events.flatMap(({ Records }) => Records)).toHaveLength(3);
  for (const event of world.events) expect(JSON.stringify(event).length).toBeLessThan(6e6);
  expect((await world.jobs.status()).dead).toBe(1);
});

test("a broker that is told to stop sees its invocations through", async () => {
  await using world = await withPush((_, { simulation }) => simulation.scheduler.sleep(5000));
  await world.jobs.send(...keyed("a", "a1", "a2"));
  await world.until("it runs", () => world.lambda.openCount === 1);

  await world.leaderOf(STATE).terminate();
  await world.until("the next is pushed", () => world.events.length === 2, 2000);
  expect(world.bodies()).toEqual([["a1"], ["a2"]]);
});

test("a write's trace header reaches the function, and no reader", async () => {
  await using world = await withPush(() => undefined, { paused: true });
  const trace = (count: number) => `Root=1-a-b;Parent=c;Sampled=1;Lineage=1:abcdef12:${count}`;
  const send = (path: string, body: object, header: string) =>
    world.call("POST", path, body, { headers: { "x-amzn-trace-id": header } });
  await send("/v1/topics/orders/records", { value: 1, dedupeId: "x" }, `Self=1-x;${trace(1)}`);
  await send("/v1/transactions", { records: [{ topic: "orders", value: 2 }] }, trace(7));
  await send("/v1/topics/orders/records", { value: 3 }, "Root=1-a-b");
  await world.call("PATCH", PATH, { paused: false });
  await world.settled();

  const [{ Records, traceHeader }] = world.events;
  expect(Records.map(({ attributes }) => attributes.AWSTraceHeader)).toEqual([
    trace(1),
    trace(7),
    undefined,
  ]);
  expect(traceHeader).toBe(trace(7));
  expect((await world.readAll("orders")).flatMap(({ headers }) => headers)).toEqual([]);
});

test("push is changed in part or ended, checked, and takes a cluster key", async () => {
  await using world = await withPush(() => undefined, {}, { requiresKeys: true });
  const grants = [{ action: "admin", topics: ["*"], groups: ["*"] }];
  const { key } = await world.call("POST", "/v1/keys", { name: "owner", grants });
  const asOwner = { headers: { authorization: `Bearer ${key}` } };
  const patch = (push, options?) => world.request("PATCH", PATH, { push }, options);
  const other = { name: "other", topic: "orders", push: { lambda: "x" } };

  expect((await patch({ concurrency: 5 })).body.push).toEqual({
    lambda: "billing",
    maxRecords: 10,
    concurrency: 5,
  });
  expect((await patch({ lambda: "x" }, asOwner)).status).toBe(403);
  expect((await world.request("POST", "/v1/subscriptions", other, asOwner)).status).toBe(403);
  expect((await patch({ lambda: "../x" })).text).toContain("name or ARN");
  expect((await patch(null)).body.push).toBeUndefined();
  expect((await patch({ concurrency: 5 })).text).toContain("needs");
  await world.jobs.send("for a worker");
  expect(await world.jobs.receive({ waitMs: 1000 })).toHaveLength(1);
});
