import { z } from "zod";
import { Kafka } from "../frontends/kafka/support.ts";
import { simulate, type World } from "../sim/world.ts";
import { collect, valuesOf } from "./support.ts";

const schema = z.object({ total: z.number(), at: z.coerce.date().optional() });
const BAD = { code: "invalid_record", message: expect.stringContaining('"/total"') };

let world: World;
beforeEach(async () => {
  world = await simulate();
  await world.createTopic("orders", { partitions: 1 });
});
afterEach(() => world[Symbol.asyncDispose]());

test("a value is checked when it is sent, and parsed when it is read", async () => {
  const queue = world.client();
  const orders = queue.topic("orders", { schema });
  const bad = { value: { total: "1" } };

  await orders.send({ value: { total: 1, at: "2026-01-31" } });
  await expect(orders.send(bad)).rejects.toMatchObject(BAD);
  await expect(queue.transaction((tx) => tx.send(orders, bad))).rejects.toMatchObject(BAD);
  await new Kafka(world).produce("orders", ['{"total":2}']);

  const values = (await collect(orders.read({ until: "end" }))).map(({ value }) => value);
  expect(values).toEqual([{ total: 1, at: new Date("2026-01-31") }, { total: 2 }]);
});

test("a validator that takes its time keeps the order of the calls, and close waits for it", async () => {
  const slow = z.number().refine(async (value) => {
    await world.sleep(100 - value);
    return value !== 3;
  });
  const queue = world.client();
  const orders = queue.topic("orders", { schema: slow });
  const records = [{ value: 1 }, { value: 2 }];

  const sends = [orders.sendAll(records), orders.send({ value: 3 }), orders.send({ value: 4 })];
  records.length = 0;
  const outcomes = Promise.allSettled([...sends, queue.topic("orders").send({ value: 5 })]);
  await expect(queue.close()).rejects.toMatchObject({ code: "invalid_record" });

  expect((await outcomes).filter(({ reason }) => reason)).toHaveLength(1);
  expect(await valuesOf(world, "orders")).toEqual([1, 2, 4, 5]);
  const transaction = world.client().transaction((tx) => tx.send(orders, { value: 3 }));
  await expect(transaction).rejects.toMatchObject({ code: "invalid_record" });
});

test("a stored value that does not fit never reaches a handler", async () => {
  await world.produce("orders", [{ value: { total: "1" } }, { value: { total: 2 } }]);
  await world.createTopic("dead");
  const queue = world.client();
  const orders = queue.topic("orders", { schema });
  const [seen, errors] = [[], []];
  const handle = ({ value }) => seen.push(value.total);
  const onError = (error) => errors.push(error);

  const options = { until: "end", deadLetter: "dead", maxAttempts: 1, onError };
  await queue.group("billing").run([orders], handle, options);
  await queue.subscriptions.create("emails", { topic: "orders", maxAttempts: 1 });
  void queue.subscription("emails", { schema }).run(handle, { onError });
  await world.until("both have seen both", () => seen.length + errors.length === 4);

  expect([seen, errors]).toMatchObject([
    [2, 2],
    [BAD, BAD],
  ]);
  await expect(collect(orders.read())).rejects.toThrow("offset 0 of orders/0");
  await expect(collect(queue.group("audit").read([orders]))).rejects.toMatchObject(BAD);
  await queue.close();
});

test("a header is found by its name, and the last of that name counts", async () => {
  const orders = world.client().topic("orders");
  await orders.send({
    value: 1,
    headers: [
      ["a", "1"],
      ["b", null],
      ["a", "2"],
    ],
  });

  const [record] = await collect(orders.read({ until: "end" }));

  expect(["a", "b", "A"].map((name) => record.header(name))).toEqual(["2", null, undefined]);
});
