import { range } from "#core/runtime/collections.ts";
import { kafkaBatch } from "../../frontends/kafka/support.ts";
import { simulate } from "../../sim/world.ts";

const VALUE = "v".repeat(10_000);
const PATH = "/v1/topics/orders/records";

async function withTenant(quota: object) {
  const world = await simulate({ requiresKeys: true, ingests: 4 });
  await world.createTopic("orders", { partitions: 1 });
  const grants = [{ action: "admin", topics: ["orders"] }];
  const { id, key } = await world.call("POST", "/v1/keys", { name: "tenant", grants, quota });
  const headers = { authorization: `Bearer ${key}` };
  /** Makes the request every 20 ms for ten seconds, and gives the answers. */
  const flood = async (method: string, path: string, body?) => {
    const answers = [];
    for (const turn of range(500)) {
      const via = turn % 2 ? world : world.brokers[turn % 3];
      if (via === world || via.alive)
        answers.push(world.request(method, path, body, { headers, via }));
      await world.sleep(20);
    }
    return Promise.all(answers);
  };
  return Object.assign(world, { tenant: { id, key, headers, flood } });
}

const passed = (answers) => answers.filter(({ status }) => status === 200).length;

test.each([
  ["bytes written", { writeBytesPerSecond: 50_000 }, "POST", PATH, { value: VALUE }],
  ["bytes read", { readBytesPerSecond: 50_000 }, "GET", `${PATH}?maxRecords=1`, undefined],
  ["requests", { requestsPerSecond: 5 }, "POST", PATH, { value: 1 }],
])("a quota of %s holds over all brokers and Lambdas together", async (_, quota, ...request) => {
  await using world = await withTenant(quota);
  await world.produce("orders", [VALUE]);

  const answers = await world.tenant.flood(...request);

  // Five a second, and a second's worth at the start.
  expect(passed(answers)).toBeGreaterThanOrEqual(50);
  expect(passed(answers)).toBeLessThanOrEqual(58);
  expect(answers.find(({ status }) => status !== 200)).toMatchObject({
    status: 429,
    headers: { "retry-after": "1" },
    body: { error: { code: "quota_exceeded", retryable: true } },
  });
  expect(await world.readAll("orders")).toHaveLength(
    1 + (request[0] === "POST" ? passed(answers) : 0),
  );
});

test("it holds whichever broker dies, and can be changed and lifted", async () => {
  await using world = await withTenant({ requestsPerSecond: 5 });
  const describe = () => world.tenant.flood("GET", "/v1/caller");
  for (const node of world.brokers) {
    node.kill();
    expect(passed(await describe())).toBeLessThan(70);
    await node.start();
  }
  for (const [quota, count] of [
    [{ requestsPerSecond: 20 }, 220],
    [null, 500],
  ]) {
    await world.call("PATCH", `/v1/keys/${world.tenant.id}`, { quota });
    await world.sleep(8000);
    expect(Math.abs(passed(await describe()) - count)).toBeLessThan(5);
  }
  expect(
    (await world.request("PATCH", `/v1/keys/${world.tenant.id}`, { quota: { bytes: 1 } })).status,
  ).toBe(400);
});

test("our client waits a quota out, and loses nothing", async () => {
  await using world = await withTenant({ writeBytesPerSecond: 50_000 });
  await using queue = world.client({ key: world.tenant.key, compression: "none" });
  const startMs = world.nowMs;
  for (const key of range(50)) await queue.topic("orders").send({ key, value: VALUE });
  expect(world.nowMs - startMs).toBeGreaterThan(8000);
  expect(await world.readAll("orders")).toHaveLength(50);
});

test("Kafka's clients get a throttle time, and are held to it on any connection", async () => {
  await using world = await withTenant({
    writeBytesPerSecond: 50_000,
    readBytesPerSecond: 100_000,
  });
  const connect = () => world.kafka(world.leaderOf("orders"), { key: world.tenant.key });
  const partitionData = [{ index: 0, records: await kafkaBatch([VALUE]) }];
  const request = { acks: -1, timeoutMs: 30_000, topicData: [{ name: "orders", partitionData }] };
  const [startMs, throttlesMs] = [world.nowMs, []];
  for (let count = 0; count < 50; count++) {
    throttlesMs.push((await (await connect()).call("produce", request, 9)).throttleTimeMs);
  }
  expect(throttlesMs[0]).toBe(0);
  expect(throttlesMs.at(-1)).toBeGreaterThan(150);
  expect(world.nowMs - startMs).toBeGreaterThan(8500);

  const partitions = [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 1e6 }];
  const fetch = { maxWaitMs: 0, minBytes: 1, topics: [{ topic: "orders", partitions }] };
  expect((await (await connect()).call("fetch", fetch, 11)).throttleTimeMs).toBeGreaterThan(3500);
});
