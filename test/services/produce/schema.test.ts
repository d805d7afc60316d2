import { KAFKA_ERROR } from "#core/kafka/error-codes.ts";
import { range } from "#core/runtime/collections.ts";
import { tappedClient, valuesOf } from "../../client/support.ts";
import { Kafka } from "../../frontends/kafka/support.ts";
import { simulate, type World } from "../../sim/world.ts";

const schema = { type: "object", properties: { total: { type: "number" } }, required: ["total"] };
const [good, bad] = [{ total: 1 }, { total: "1" }];

let world: World;
beforeEach(async () => {
  world = await simulate();
  await world.createTopic("orders", { schema });
});
afterEach(() => world[Symbol.asyncDispose]());

test("a request with one bad value is refused whole, with its index and path", async () => {
  const records = [good, good, bad, good].map((value, at) => ({ value, partition: 2 - (at % 2) }));
  const refusal = 'index 2 breaks the topic\'s schema: \\"/total\\" must be number';

  await expect(world.produce("orders", records)).rejects.toThrow(refusal);
  await world.createTopic("other");
  const topics = ["other", "orders", "orders"];
  const transaction = {
    records: records.slice(0, 3).map((one, at) => ({ ...one, topic: topics[at] })),
  };
  await expect(world.call("POST", "/v1/transactions", transaction)).rejects.toThrow(refusal);
  await expect(world.produce("orders", [{ valueBase64: "/w==" }])).rejects.toThrow("is not JSON");
  await world.produce("orders", [{ key: "k", value: null }]);

  expect(await valuesOf(world, "orders")).toEqual([null]);
  expect(await valuesOf(world, "other")).toEqual([]);
});

test("a Kafka producer's bytes are read as JSON, and held to it too", async () => {
  const produce = (value) =>
    new Kafka(world).produce("orders", [JSON.stringify(value)], { codec: "gzip" });

  expect(await produce(good)).toMatchObject({ errorCode: 0 });
  expect(await produce(bad)).toMatchObject({
    errorCode: KAFKA_ERROR.invalidRecord,
    errorMessage: expect.stringContaining("/total"),
  });
});

test("a change holds at once, also for a Lambda that knows the topic as it was", async () => {
  const [via] = world.ingests;
  await world.produce("orders", [{ value: good }], { via });
  const change = (schema) => world.call("PATCH", "/v1/topics/orders", { schema });

  await change({ type: "string" });
  await expect(world.produce("orders", [{ value: good }], { via })).rejects.toThrow(
    "must be string",
  );
  await change(null);
  await world.produce("orders", [{ value: bad }], { via });
  await expect(change({ type: "text" })).rejects.toThrow("cannot be used");
});

test("the client refuses a bad value alone, and only by the schema as it is now", async () => {
  const orders = tappedClient(world).queue.topic("orders");
  const send = (value) => orders.send({ key: "k", value });
  await send(good);

  const outcomes = await Promise.allSettled([send({ total: 2 }), send(bad), send({ total: 3 })]);
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual([
    undefined,
    "invalid_record",
    undefined,
  ]);
  await world.call("PATCH", "/v1/topics/orders", { schema: null });
  await Promise.all([orders.sendAll([bad, good].map((value) => ({ key: "k", value }))), send(4)]);

  expect(await valuesOf(world, "orders")).toEqual([good, { total: 2 }, { total: 3 }, bad, good, 4]);
});

test("a client that cannot check is refused by the broker", async () => {
  const sending = world.client().topic("orders").send({ value: bad });

  await expect(sending).rejects.toThrow('"/total" must be number');
});

test("a list of topics with large schemas comes in pages that fit a response", async () => {
  const large = { partitions: 1, schema: { description: "x".repeat(32_000) } };
  await Promise.all(range(140).map((at) => world.createTopic(`large-${at}`, large)));

  expect((await world.request("GET", "/v1/topics")).bytes.length).toBeLessThan(4.1 * 2 ** 20);
  expect(await world.client().topics.list()).toHaveLength(141);
});
