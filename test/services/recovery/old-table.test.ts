import { EAGER, untilEvicted, untilTiered } from "../../storage/tiering/world.ts";
import { CATALOG_DUE_MS, consume, inUse, lose, lossesIn, recover } from "./support.ts";
import { startAll, stateOf, untilOnline, write } from "./support.ts";

/** Does some of everything that a backup can miss. */
async function moveOn(world) {
  await world.createTopic("later", EAGER);
  for (let round = 0; round < 3; round++) {
    await write(world, "later", 2, 1);
    await untilTiered(world, "later");
  }
  await world.call("DELETE", "/v1/topics/empty");
  await world.call("PATCH", "/v1/topics/orders", { partitions: 4, retentionMs: null });
  await world.leaderOf("orders").restart();
  await write(world, "orders", 8, 4);
  await consume(world, "billing", "orders", 5);
  await consume(world, "audit", "later", 6);
  await world.sleep(CATALOG_DUE_MS);
}

const filesOf = (world) => world.brokers.map(({ disk }) => [...disk.files("logs").keys()]);

test.each([
  ["restored", (backup) => backup],
  ["lost", () => []],
])(
  "a table that is %s is noticed, harms nothing, and is rebuilt with no gap",
  async (_, tableOf) => {
    await using world = await inUse();
    const backup = world.table.allRows();
    await moveOn(world);
    const before = await stateOf(world);
    await lose(world, { table: tableOf(backup) });
    const [objects, files] = [world.bucket.keys(), filesOf(world)];
    await startAll(world);

    expect((await world.request("GET", "/v1/health")).status).toBe(200);
    for (const [method, target, body] of [
      ["GET", "/v1/topics"],
      ["POST", "/v1/topics", { name: "new" }],
      ["POST", "/v1/topics/orders/records", { value: 1 }],
      ["POST", "/v1/topics/later/records", { value: 1 }],
      ["POST", "/v1/transactions", { records: [{ topic: "later", value: 1 }] }],
    ]) {
      const { status, body: answer } = await world.request(method, target, body);
      expect([target, status, answer.error.code]).toEqual([target, 503, "needs_recovery"]);
    }
    await expect(world.maintain()).rejects.toMatchObject({ code: "needs_recovery" });
    const plan = await recover(world, { dryRun: true });
    expect([world.bucket.keys(), filesOf(world)]).toEqual([objects, files]);
    expect(lossesIn(plan)).toEqual([]);
    expect(plan.groups).toEqual(
      expect.arrayContaining([
        { name: "billing", goesBack: true },
        { name: "audit", goesBack: false },
      ]),
    );

    expect(await recover(world)).toEqual({ ...plan, dryRun: false });
    await untilOnline(world);
    expect(await stateOf(world)).toEqual(before);
    expect(await write(world, "later", 1, 1)).toEqual([{ partition: 0, offset: 6 }]);
    expect(await consume(world, "audit", "later", 1)).toMatchObject([{ offset: 6 }]);
    expect(await recover(world)).toMatchObject({ reason: null, partitions: [] });
  },
);

test("brokers that are running notice a table that is swapped under them", async () => {
  await using world = await inUse();
  const backup = world.table.allRows();
  await moveOn(world);
  const before = await stateOf(world);

  world.table.replaceWith(backup);
  await world.until("it is noticed", async () => {
    return (await world.request("GET", "/v1/topics")).body.error?.code === "needs_recovery";
  });
  await recover(world);
  await untilOnline(world);

  expect(await stateOf(world)).toEqual(before);
});

test.each([1, 4, 8, 12, 16, 20, 24])(
  "a recovery that dies at write %i is repeated",
  async (count) => {
    await using world = await inUse();
    await world.sleep(CATALOG_DUE_MS);
    const before = await stateOf(world);
    await lose(world, { table: [] });
    await startAll(world);
    const [via] = world.brokers;
    let writes = 0;
    const stop = world.table.written.on(({ host }) => {
      if (host === via.host && ++writes === count) via.kill();
    });

    await world.request("POST", "/v1/cluster/recover", { dryRun: false }, { via }).catch(() => {});
    stop();
    await via.restart();
    await Promise.all([recover(world), recover(world)]);
    await untilOnline(world);

    expect(await stateOf(world)).toEqual(before);
    expect(await write(world, "orders", 1)).toEqual([{ partition: 0, offset: 3 }]);
  },
);

test("a key that was revoked since the backup stays so, and cannot order the recovery", async () => {
  await using world = await inUse({ requiresKeys: true });
  const create = (name) =>
    world.call("POST", "/v1/keys", { name, grants: [{ action: "cluster" }] });
  const as = ({ key }) => ({ headers: { authorization: `Bearer ${key}` } });
  const leaked = await create("leaked");
  const backup = world.table.allRows();
  const fresh = await create("fresh");
  await world.call("DELETE", `/v1/keys/${leaked.id}`);
  await lose(world, { table: backup });
  await startAll(world);
  const order = (key) => world.request("POST", "/v1/cluster/recover", { dryRun: false }, as(key));

  expect((await order(leaked)).status).toBe(401);
  expect((await order(fresh)).body).toMatchObject({ keys: 2 });
  await untilOnline(world);
  expect((await world.request("GET", "/v1/topics", undefined, as(leaked))).status).toBe(401);
  expect((await world.request("GET", "/v1/topics", undefined, as(fresh))).status).toBe(200);
});

test("with no catalog, records come back under their topic's id, never to expire", async () => {
  await using world = await inUse();
  const { id } = world.topicItem("orders");
  const before = await stateOf(world);
  await lose(world, { table: [] });
  for (const key of world.bucket.keys("catalog/")) world.bucket.lose(key);
  await startAll(world);

  await recover(world);
  await untilOnline(world);

  const { topics, records } = await stateOf(world);
  expect(topics).toMatchObject([{ name: `recovered-${id}`, partitions: 2, retentionMs: null }]);
  const valuesOf = (some) => some.map(({ value }) => value);
  expect(valuesOf(records[`recovered-${id}`])).toEqual(valuesOf(before.records.orders));
});

test("a bucket that lacks what the disks have evicted is refused", async () => {
  await using world = await inUse();
  await world.call("PATCH", "/v1/topics/orders", { segmentMs: 1000, localRetentionMs: 0 });
  await untilEvicted(world);
  await lose(world, { table: [] });
  for (const key of world.bucket.keys("topics/")) world.bucket.lose(key);
  await startAll(world);

  await expect(recover(world)).rejects.toThrow("The bucket is older than the disks");
});

test("what a topic that was deleted since the backup has left is removed", async () => {
  await using world = await inUse();
  await world.call("PATCH", "/v1/topics/orders", { segmentMs: 1000 });
  await untilTiered(world, "orders");
  const backup = world.table.allRows();
  await world.call("DELETE", "/v1/topics/orders");
  await world.sleep(2000);
  await lose(world, { table: backup });
  await startAll(world);
  await recover(world);
  await untilOnline(world);

  await world.maintain();

  expect((await stateOf(world)).topics).toMatchObject([{ name: "empty" }]);
  expect(world.bucket.keys("topics/")).toEqual([]);
});

test("a deleted topic stays so, though the backup caught an earlier one of its name being made", async () => {
  await using world = await inUse();
  let backup;
  world.table.written.on(({ row }) => {
    if (row.sortKey === "brief") backup ??= world.table.allRows();
  });
  for (let round = 0; round < 2; round++) {
    await world.createTopic("brief");
    await world.call("DELETE", "/v1/topics/brief");
  }
  await world.sleep(CATALOG_DUE_MS);
  const before = await stateOf(world);

  await lose(world, { table: backup });
  await startAll(world);
  await recover(world);
  await untilOnline(world);
  await world.sleep(CATALOG_DUE_MS);

  expect(await stateOf(world)).toEqual(before);
});

test("a report is in order of name, so that two of one state are equal", async () => {
  await using world = await inUse();
  for (const name of "hcfadgbe") {
    await world.createTopic(name, { partitions: 1 });
    await world.call("POST", `/v1/groups/${name}/poll`, { topics: [name], waitMs: 0 });
  }
  await world.sleep(CATALOG_DUE_MS);
  await lose(world, { table: [] });
  await startAll(world);
  const { partitions, groups } = await recover(world, { dryRun: true });
  for (const names of [partitions.map(({ topic }) => topic), groups.map(({ name }) => name)]) {
    expect(names).toEqual(expect.arrayContaining([..."abcdefgh"]));
    expect(names).toEqual(names.toSorted());
  }
});

test("a power cut does not bring a deleted topic's logs back for a recovery to find", async () => {
  for (const seed of [1, 2, 3, 4]) {
    await using world = await inUse({ seed });
    for (const partitions of [2, 1]) {
      await world.createTopic("reused", { partitions });
      await write(world, "reused", 2, partitions);
      await world.call("DELETE", "/v1/topics/reused");
    }
    await world.createTopic("reused", { partitions: 1, replicas: 1 });
    await world.call("DELETE", "/v1/topics/reused");
    await world.sleep(CATALOG_DUE_MS);
    await lose(world, { table: [] });
    await startAll(world);
    const { partitions } = await recover(world, { dryRun: true });
    expect(partitions.filter(({ topic }) => topic.startsWith("recovered-"))).toEqual([]);
  }
});
