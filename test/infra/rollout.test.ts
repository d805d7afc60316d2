import { awaitDeparture, awaitTakeover, changeSlots } from "#services/admin/stack-gate.ts";
import { uploadAndDepart } from "#services/admin/stack-gate.ts";
import { simulate, type World } from "../sim/world.ts";
import { finishClosing, metadataIn, runtimeIn, setNeedsRecovery } from "./stack.ts";

const LIMIT_MS = 30_000;
const VALUES = ["0", "1", "2", "3", "4", "5"];

const gateOf = ({ options, url }) => ({ slot: options.slot, url, limitMs: LIMIT_MS });
const departure = (world: World, node) => awaitDeparture(runtimeIn(world), gateOf(node));
const takeover = (world: World, node) =>
  awaitTakeover(runtimeIn(world), gateOf(node), async () => node.serving);

/** With a topic of one replica, any instance that ends too early loses records. */
async function fill(world: World) {
  await world.createTopic("single", { partitions: 6, replicas: 1 });
  await world.createTopic("triple");
  const spread = VALUES.map((value, partition) => ({ value, partition }));
  await world.produce("single", spread);
  await world.produce("triple", VALUES);
}

async function expectWhole(world: World, topics = ["single", "triple"]) {
  for (const topic of topics) {
    expect((await world.readAll(topic)).map(({ value }) => value).sort()).toEqual(VALUES);
  }
  expect(await world.call("GET", "/v1/cluster")).toMatchObject({ underReplicated: [] });
}

/** A second machine in the slot, with an address and an empty disk of its own. */
function heirOf(world: World, { options: { slot, zone } }) {
  const heir = world.addBroker({ zone });
  const { name } = heir;
  Object.defineProperty(heir, "name", { value: name });
  Object.assign(heir.options, { slot });
  return heir;
}

test("each old broker can be wiped the moment that its heir passes the gate", async () => {
  await using world = await simulate();
  await fill(world);

  for (const old of [...world.brokers]) {
    const heir = heirOf(world, old);
    await Promise.all([takeover(world, heir), heir.start()]);
    old.wipe();
  }

  await expectWhole(world);
});

test.each([
  { broken: [0], spareGraceMs: 1000 },
  { broken: [2], spareGraceMs: 1000 },
  { broken: [1], spareGraceMs: 10 * LIMIT_MS },
  { broken: [1, 2], spareGraceMs: 1000 },
])("a deploy replaces every slot while $broken are down", async ({ broken, spareGraceMs }) => {
  await using world = await simulate({ spareGraceMs });
  await world.createTopic("triple");
  await world.createTopic("narrow", { replicas: broken.length + 1, minInSync: 1 });
  for (const topic of ["narrow", "triple"]) await world.produce(topic, VALUES);
  for (const index of broken) world.brokers[index].kill();
  await world.sleep(3000);

  for (const old of [...world.brokers]) {
    const heir = heirOf(world, old);
    await Promise.all([takeover(world, heir), heir.start()]);
    await departure(world, old);
    old.wipe();
  }

  await expectWhole(world, ["narrow", "triple"]);
});

test("with a broker down, an heir that cannot copy opens neither gate", async () => {
  await using world = await simulate({ spareGraceMs: 10 * LIMIT_MS });
  await fill(world);
  const [old, other] = world.brokers;
  other.kill();
  const heir = heirOf(world, old);
  heir.disk.fails = ({ kind }) => kind === "write";
  await heir.start();

  await expect(takeover(world, heir)).rejects.toThrow(`are still on ${old.id}`);
  await expect(departure(world, old)).rejects.toThrow(`are still on ${old.id}`);
});

test("a dead broker's last copies let its slot be replaced only if its instance stays", async () => {
  await using world = await simulate();
  await fill(world);
  const [old] = world.brokers;
  old.kill();
  const metadata = await metadataIn(world);
  const setLevel = (formatLevel) =>
    metadata.updateBroker(old.id, (found) => ({ ...found, formatLevel }));
  const heir = heirOf(world, old);
  await heir.start();

  await setLevel(undefined);
  await expect(takeover(world, heir)).rejects.toThrow("have no live copy");
  await setLevel(2);
  await takeover(world, heir);
  await expect(departure(world, old)).rejects.toThrow(`are still on ${old.id}`);

  await old.start();
  await departure(world, old);
  old.wipe();
  await expectWhole(world);
});

describe("a leaving broker that nobody can relieve", () => {
  const upload = (world: World, node) => uploadAndDepart(runtimeIn(world), gateOf(node));

  async function alone() {
    const world = await simulate();
    await world.createTopic("single", { replicas: 1 });
    await world.produce("single", [{ value: "kept", partition: 0 }]);
    const node = world.leaderOf("single");
    for (const other of world.brokers) if (other !== node) other.kill();
    await world.sleep(5000);
    return world;
  }

  test("closes its partitions, and goes once they are whole", async () => {
    await using world = await alone();
    const node = world.leaderOf("single");
    await expect(departure(world, node)).rejects.toThrow("are still on");

    await Promise.all([upload(world, node), finishClosing(world, [node])]);

    expect(world.brokerItem(node.id).closing).toBe(true);
  });

  test("stays, and goes on taking writes, while the bucket is away", async () => {
    await using world = await alone();
    const node = world.leaderOf("single");
    world.bucket.cutOff();

    await expect(upload(world, node)).rejects.toThrow(/bucket|S3/);

    expect(world.brokerItem(node.id)).not.toHaveProperty("closing");
    await world.produce("single", [{ value: "more", partition: 0 }]);
  });

  test("stays, and stops closing, if the upload does not finish", async () => {
    await using world = await alone();
    const node = world.leaderOf("single");
    node.kill();

    await expect(upload(world, node)).rejects.toThrow("not in the bucket");

    expect(world.brokerItem(node.id).closing).toBe(false);
  });

  test("closes nothing of which the others have copies", async () => {
    await using world = await simulate();
    await world.createTopic("triple");
    const node = world.leaderOf("triple");

    await expect(upload(world, node)).rejects.toThrow("are still on");

    expect(world.brokerItem(node.id)).not.toHaveProperty("closing");
  });
});

test("in a cluster that needs recovery, new brokers pass and no instance ends", async () => {
  await using world = await simulate();
  const [first] = world.brokers;
  await setNeedsRecovery(world);
  const unregistered = { ...gateOf(first), url: "http://new:80" };

  await awaitTakeover(runtimeIn(world), unregistered, async () => true);

  await expect(departure(world, first)).rejects.toThrow("millrace recover");
  await expect(uploadAndDepart(runtimeIn(world), gateOf(first))).rejects.toThrow(
    "millrace recover",
  );
});

test("the gate stays shut for an heir that cannot copy, though its predecessor is dead", async () => {
  await using world = await simulate();
  await world.createTopic("triple");
  await world.produce("triple", VALUES);
  const [old] = world.brokers;
  old.wipe();
  const heir = heirOf(world, old);
  heir.disk.fails = ({ kind }) => kind === "write";
  await heir.start();

  await expect(takeover(world, heir)).rejects.toThrow("have yet to be copied");

  heir.disk.heal();
  await takeover(world, heir);
});

test("the gate stays shut without the table, and for a broker that never serves", async () => {
  await using world = await simulate();
  const [first] = world.brokers;
  await expect(takeover(world, heirOf(world, first))).rejects.toThrow("not serving");

  world.table.cutOff();
  await expect(takeover(world, first)).rejects.toThrow("table did not answer");
});

test("in a rollback the new broker gives everything back before it ends", async () => {
  await using world = await simulate();
  await fill(world);
  const heir = heirOf(world, world.brokers[0]);
  await Promise.all([takeover(world, heir), heir.start()]);

  await departure(world, heir);
  heir.wipe();

  await expectWhole(world);
});

test("slots that a stack drops are emptied first, and come back into use in a rollback", async () => {
  await using world = await simulate({ brokers: 6 });
  await fill(world);
  const all = world.brokers.map(({ name }) => name);
  const kept = all.slice(0, 3);
  const change = (from, to) => changeSlots(runtimeIn(world), { from, to }, LIMIT_MS);
  const replicasOnDropped = async () => {
    const { brokers } = await world.call("GET", "/v1/cluster");
    return brokers.some(({ slot, replicas }) => !kept.includes(slot) && replicas > 0);
  };

  await change(all, kept);
  expect(await replicasOnDropped()).toBe(false);
  await change(kept, all);
  await world.until("they hold replicas again", replicasOnDropped);
  await change(all, kept);
  for (const node of world.brokers.slice(3)) node.wipe();

  await expectWhole(world);
});

test("slots are not dropped if a topic needs them", async () => {
  await using world = await simulate({ brokers: 4 });
  await world.createTopic("wide", { replicas: 4 });
  const from = world.brokers.map(({ name }) => name);

  const changing = changeSlots(runtimeIn(world), { from, to: from.slice(0, 3) }, LIMIT_MS);

  await expect(changing).rejects.toMatchObject({ code: "not_enough_brokers" });
  expect(world.brokerItem(world.brokers[3].id).draining).toBe(false);
});

test("a subscription that needs the slots is named as one", async () => {
  await using world = await simulate();
  await world.createTopic("orders");
  await world.call("POST", "/v1/subscriptions", { name: "emails", topic: "orders" });
  for (const name of ["orders", "emails.dead"]) await world.call("DELETE", `/v1/topics/${name}`);
  const from = world.brokers.map(({ name }) => name);

  const changing = changeSlots(runtimeIn(world), { from, to: from.slice(1) }, LIMIT_MS);

  await expect(changing).rejects.toThrow('The subscription "emails" has 3 replicas');
});
