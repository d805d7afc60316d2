import { type World, simulate } from "../../sim/world.ts";

const SECRET = "Ada Lovelace, 12 St James's Square";
const [LAG_MS, INTERVAL_MS] = [20_000, 10_000];
const DEADLINE_MS = LAG_MS + 2 * INTERVAL_MS + 90_000;

/** The files and the objects in which the bytes can be found. */
function holdersIn(world: World): string[] {
  const files = world.brokers.flatMap(({ host }) =>
    Array.from(host.disk.files(), ([path, file]) => [path, file.bytes] as const),
  );
  return [...files, ...world.bucket.objects]
    .filter(([, bytes]) => Buffer.from(bytes).includes(SECRET))
    .map(([name]) => name);
}

async function maintainUntil(world: World, endMs: number) {
  while (world.nowMs + INTERVAL_MS <= endMs) {
    await Promise.all([world.sleep(INTERVAL_MS), world.maintain()]);
  }
}

async function withCustomer(settings) {
  const world = await simulate();
  await world.createTopic("customers", { partitions: 1, compact: true, ...settings });
  await world.produce("customers", [{ key: "other", value: "stays" }]);
  // Far into the journal, where no later write will come to lie on it.
  await world.produce("customers", [{ key: "c-17", value: `${" ".repeat(9000)}${SECRET}` }]);
  return world;
}

test.each([
  ["a deleted value", null, {}],
  ["a replaced value", "anonymous", { minCompactionLagMs: LAG_MS }],
])("%s leaves every disk and object of an idle partition in time", async (_, value, settings) => {
  await using world = await withCustomer({ maxCompactionLagMs: LAG_MS, ...settings });
  expect(holdersIn(world)).toContainEqual(expect.stringContaining("journal"));

  const endMs = world.nowMs + DEADLINE_MS;
  await world.produce("customers", [{ key: "c-17", value }]);
  await maintainUntil(world, endMs);

  expect(holdersIn(world)).toEqual([]);
  const records = await world.readAll("customers");
  expect(records.map((record) => record.value)).toEqual(["stays", value]);
});

test("so does the orphan of an upload that failed", async () => {
  await using world = await withCustomer({ maxCompactionLagMs: LAG_MS });
  const leader = world.leaderOf("customers");
  await world.produce("customers", [{ key: "c-17", value: null }]);
  const endMs = world.nowMs + DEADLINE_MS;
  const stop = world.bucket.changed.on(({ keys }) => {
    if (!keys[0].endsWith(".log")) return;
    stop();
    leader.host.kill();
  });
  await world.until("the leader has died in its upload", () => !leader.alive);
  await leader.start();
  await world.until("the next leader has uploaded it again", () =>
    holdersIn(world)
      .filter((name) => name.startsWith("topics/"))
      .at(1),
  );

  await maintainUntil(world, endMs);

  expect(holdersIn(world)).toEqual([]);
});

test("the daily sweep takes an upload that was never listed, once its records are given up", async () => {
  await using world = await withCustomer({ maxCompactionLagMs: LAG_MS, replicas: 1 });
  const leader = world.leaderOf("customers");
  const stop = world.bucket.changed.on(({ keys }) => {
    if (!keys[0].endsWith(".manifest")) return;
    stop();
    leader.host.kill();
  });
  await world.until("the leader has died in its upload", () => !leader.alive);
  leader.wipe();
  await leader.start();
  await world.until("the records are given up", async () => {
    const elect = "/v1/topics/customers/partitions/0/elect";
    return (await world.request("POST", elect, { unclean: true })).status === 200;
  });
  expect(holdersIn(world)).toHaveLength(1);
  await world.until("the gap is recorded", () => world.partitionItem("customers").gaps.length > 0);

  const host = world.addLambdaHost();
  host.futureMs = 25 * 3_600_000;
  await world.maintain({}, host);

  expect(holdersIn(world)).toEqual([]);
});

test("a deadline is refused where it would erase nothing, or could not be kept", async () => {
  await using world = await simulate();
  const create = (settings) => world.createTopic("t", { maxCompactionLagMs: 1000, ...settings });

  await expect(create({})).rejects.toThrow("the topic is not compacted");
  await expect(create({ compact: true, minCompactionLagMs: 1001 })).rejects.toThrow("or more");
});
