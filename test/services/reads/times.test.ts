import { collect } from "../../client/support.ts";
import { Kafka } from "../../frontends/kafka/support.ts";
import { simulate } from "../../sim/world.ts";

const valuesIn = (records) => records.map(({ value }) => value).sort();

/** One record a second, by the numbers from 0. */
async function withHistory(count: number) {
  const world = await simulate();
  await world.createTopic("orders", { partitions: 2 });
  for (let value = 0; value < count; value++) {
    await world.produce("orders", [{ value, partition: value % 2 }]);
    await world.sleep(1000);
  }
  const records = await world.readAll("orders");
  const timesMs = records.sort((a, b) => a.value - b.value).map(({ appendedAt }) => appendedAt);
  return Object.assign(world, { timesMs, orders: world.client().topic("orders") });
}

test("ranges that meet at a time share no record and miss none, a page at a time", async () => {
  await using world = await withHistory(6);
  const { timesMs, orders } = world;
  const between = async (from, until) =>
    valuesIn(await collect(orders.read({ from, until, maxRecords: 1 })));

  expect(await between(timesMs[1], new Date(timesMs[4]))).toEqual([1, 2, 3]);
  expect(await between(timesMs[4], timesMs[5] + 1)).toEqual([4, 5]);
  expect(await between("earliest", timesMs[0])).toEqual([]);
  expect(await between("latest", timesMs[3])).toEqual([]);
  const query = `until=${new Date(timesMs[2]).toISOString()}`;
  const page = await world.call("GET", `/v1/topics/orders/records?${query}`);
  expect([valuesIn(page.records), page.done]).toEqual([[0, 1], true]);
});

test("a record that is not yet committed belongs to the range in which it was appended", async () => {
  await using world = await withHistory(1);
  const leader = world.leaderOf("orders");
  const repairs = world.followersOf("orders").map((node) => world.cut(leader, node));
  const writing = world.produce("orders", [{ value: 1, partition: 0 }]);
  await world.sleep(50);

  const reading = collect(world.orders.read({ until: Math.ceil(leader.host.nowMs) }));
  await world.sleep(400);
  for (const repair of repairs) repair();

  expect(valuesIn(await reading)).toEqual([0, 1]);
  await writing;
});

test("the partitions of a later growth add nothing to a read with an end", async () => {
  await using world = await withHistory(4);
  const read = (fields) => world.call("POST", "/v1/topics/orders/read", fields);
  let page = await read({ until: world.timesMs[3] + 1, maxRecords: 1 });
  await world.call("PATCH", "/v1/topics/orders", { partitions: 4 });
  await world.produce("orders", [{ value: 9, partition: 2 }]);

  const records = [...page.records];
  while (!page.done) records.push(...(page = await read({ cursor: page.cursor })).records);

  expect(valuesIn(records)).toEqual([0, 1, 2, 3]);
});

test("an end in the future, before the start or in seconds is refused with the reason", async () => {
  await using world = await withHistory(2);
  const [first, second] = world.timesMs;
  const read = (options) => collect(world.orders.read(options));

  await expect(read({ until: second + 3_600_000 })).rejects.toThrow("in the future");
  await expect(read({ from: second, until: first })).rejects.toThrow('before "from"');
  await expect(read({ until: Math.floor(first / 1000) })).rejects.toThrow("seconds");
});

test("a seek by timestamp starts a new group where another system stopped", async () => {
  await using world = await simulate();
  await world.createTopic("orders", { partitions: 2 });
  const at = (hour) => Date.UTC(2020, 0, 1, hour);
  const records = [8, 10, 9, 11].map((hour) => ({
    value: hour,
    timestamp: at(hour),
    partition: 0,
  }));
  await world.produce("orders", [...records, { value: 7, timestamp: at(7), partition: 1 }]);
  const queue = world.client();
  const [billing, to] = [queue.group("billing"), { timestamp: "2020-01-01T09:00Z" }];

  expect(await billing.seek("orders", to, { dryRun: true })).toMatchObject({ created: true });
  expect(await queue.groups.list()).toEqual([]);
  expect(await billing.seek("orders", to)).toMatchObject({
    created: true,
    offsets: [{ offset: 1 }, { offset: 1 }],
  });

  expect(await new Kafka(world).committed("billing", "orders")).toMatchObject({
    committedOffset: 1,
  });
  const read = await collect(billing.read(["orders"], { until: "end" }));
  expect(read.map(({ value }) => value)).toEqual([10, 9, 11]);
  expect(await billing.seek("orders", "earliest")).not.toHaveProperty("created");
});
