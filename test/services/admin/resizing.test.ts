import { range } from "#core/runtime/collections.ts";
import { fuzz } from "../../fuzz/support.ts";
import { simulate, type World } from "../../sim/world.ts";

const patch = (world: World, changes, name = "orders") =>
  world.call("PATCH", `/v1/topics/${name}`, changes);
const zonesOf = (world: World, topic: string, partition = 0) =>
  world.partitionItem(topic, partition).isr.map((id) => world.broker(id).options.zone);

test("a live topic gains replicas in every zone, refuses no write, and then outlives its first disk", async () => {
  await using world = await simulate({ brokers: 6 });
  await world.createTopic("orders", { partitions: 4, replicas: 1 });
  const first = world.leaderOf("orders");
  let [count, isWriting] = [0, true];
  const writing = (async () => {
    for (; isWriting; count++) await world.produce("orders", [{ key: count, value: count }]);
  })();

  await world.sleep(100);
  const topic = await patch(world, { replicas: 3 });
  isWriting = false;
  await writing;

  expect(topic).toMatchObject({ replicas: 3, minInSync: 2 });
  expect(topic).not.toHaveProperty("resizing");
  for (const partition of [0, 1, 2, 3]) {
    expect(new Set(zonesOf(world, "orders", partition)).size).toBe(3);
  }
  first.host.kill();
  expect(await world.readAll("orders")).toHaveLength(count);
});

test("a higher minInSync waits for the new replicas, and the controller finishes the work", async () => {
  await using world = await simulate();
  await world.createTopic("orders", { partitions: 1, replicas: 1 });
  const leader = world.leaderOf("orders");
  await world.produce("orders", ["before"]);
  const others = world.brokers.filter((node) => node !== leader);
  for (const { host } of others) host.disk.fails = ({ path }) => path.includes("/");

  expect(await patch(world, { replicas: 3 })).toMatchObject({ minInSync: 2, resizing: true });
  await world.produce("orders", ["meanwhile"]);
  expect(world.topicItem("orders").settings.minInSync).toBe(1);

  for (const { host } of others) host.disk.heal();
  await world.until("it holds", () => world.topicItem("orders").settings.minInSync === 2);
  expect(world.partitionItem("orders").isr.length).toBeGreaterThan(1);
});

fuzz(
  "power cuts during changes of replicas lose and repeat nothing",
  2,
  [],
  async (random, seed) => {
    await using world = await simulate({ seed, brokers: 5 });
    await world.createTopic("orders", { partitions: 2, replicas: 1, segmentMs: 1000 });
    const queue = world.client();
    let [count, replicas, isWriting] = [0, 1, true];
    const writing = (async () => {
      for (; isWriting; await world.sleep(20)) {
        await queue.topic("orders").send({ key: "k", value: count++ });
      }
    })();

    for (let round = 0; round < 6; round++) {
      replicas = random.integer(1, 4);
      const patching = queue.topics.update("orders", { replicas });
      await world.sleep(random.spread(1, 300));
      const node = random.pick(world.brokers);
      node.host.cutPower();
      await world.sleep(random.spread(10, 4000));
      node.host.powerOn();
      await Promise.all([node.start(), patching]);
    }
    isWriting = false;
    await writing;

    await world.until("it is resized", () => {
      const items = [0, 1].map((partition) => world.partitionItem("orders", partition));
      const isWhole = (item) => item.replicas.length === replicas && item.isr.length === replicas;
      return !world.topicItem("orders").resizing && items.every(isWhole);
    });
    expect(world.topicItem("orders").settings.minInSync).toBe(Math.min(2, replicas));
    expect((await world.readAll("orders")).map(({ value }) => value)).toEqual(range(count));
  },
);

test("minInSync follows both ways unless it was set, and too few brokers are refused", async () => {
  await using world = await simulate();
  await world.createTopic("orders");
  await world.createTopic("set", { replicas: 1, minInSync: 1 });
  await world.produce("orders", ["kept"]);

  expect(await patch(world, { replicas: 1 })).toMatchObject({ minInSync: 1 });
  expect(world.partitionItem("orders").replicas).toHaveLength(1);
  expect(await world.readAll("orders")).toHaveLength(1);
  expect(await patch(world, { replicas: 3 }, "set")).toMatchObject({ minInSync: 1 });
  await patch(world, { minInSync: 2 }, "set");
  await expect(patch(world, { replicas: 1 }, "set")).rejects.toThrow("Set it to 1 or less");
  await expect(patch(world, { replicas: 4 })).rejects.toThrow("not_enough_brokers");
});

test("a subscription's state and its dead letters become as safe as their topic", async () => {
  await using world = await simulate();
  await world.createTopic("orders", { replicas: 1 });
  await world.call("POST", "/v1/subscriptions", { name: "emails", topic: "orders" });

  await patch(world, { replicas: 3 });

  for (const name of ["emails.dead", "subscription:emails"]) {
    await world.until(`${name} has followed`, () => world.topicItem(name).settings.minInSync === 2);
    expect(world.partitionItem(name).replicas).toHaveLength(3);
  }
});

test("a drain that is taken back gives the broker its share again", async () => {
  await using world = await simulate({ brokers: 6 });
  await world.createTopic("orders", { partitions: 4 });
  const { id } = world.brokers[0];
  const replicas = async () =>
    (await world.call("GET", "/v1/cluster")).brokers.find((broker) => broker.id === id).replicas;
  const { cluster } = world.client();
  await cluster.drain(id);
  await world.until("it is empty", async () => (await replicas()) === 0);

  expect(await cluster.undrain(id)).toMatchObject({ id, draining: false });

  await world.until("it has its share", async () => (await replicas()) === 2);
  await expect(cluster.undrain("gone")).rejects.toMatchObject({ code: "broker_not_found" });
});
