import { nodeIdOf } from "#core/kafka/ids.ts";
import { settingsSchema } from "#core/protocol/request-schemas.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import { TOPIC_CONFIGS, whyRefused } from "#frontends/kafka/config-table.ts";
import { configsOf, settingsOf } from "#frontends/kafka/topic-configs.ts";
import { fuzz } from "../../fuzz/support.ts";
import { simulate } from "../../sim/world.ts";
import { EAGER, untilTiered } from "../../storage/tiering/world.ts";
import { adminOn, APPEND, DELETE, refusal, SET, SUBTRACT } from "./admin-support.ts";

const NEVER = "9223372036854775807";
const TEXTS = [
  ...["-2", "-1", "0", "1", " 2", "+1000", "1048588", "604800000", "2147483647", NEVER, "TRUE"],
  ...["", "delete", "compact", "delete, compact", "uncompressed", "zstd"],
];

fuzz("the configs that are shown always give the topic's settings", 150, ["kept"], (random) => {
  const given = new Map();
  for (const name of TOPIC_CONFIGS.keys()) {
    const fitting = TEXTS.filter((text) => !whyRefused(name, text));
    if (fitting.length > 0 && random.chance(0.6)) given.set(name, random.pick(fitting));
  }
  const replicas = random.pick([1, 3]);
  const settings = settingsSchema.parse(withDefaults({ ...settingsOf(given, replicas), replicas }));
  const topic = { ...settings, kafkaConfigs: Object.fromEntries(given) };
  expect(configsOf(topic)).toEqual(given);

  const patched = {
    ...topic,
    ...random.pick([{ retentionMs: null }, { retentionMs: 7 }, { retentionBytes: 9 }, {}]),
    ...random.pick([{ maxRecordBytes: 2 ** 20 }, { compression: "lz4" }, { localRetentionMs: 1 }]),
  };
  expect(patched).toMatchObject(settingsOf(configsOf(patched), replicas));
  return "kept";
});

describe("in one cluster", () => {
  let world, admin;
  beforeAll(async () => {
    world = await simulate();
    admin = adminOn(await world.kafka());
  });
  afterAll(() => world[Symbol.asyncDispose]());
  const overHttp = (name) => world.call("GET", `/v1/topics/${name}`);
  const create = (name, configs) => admin.create(name, { numPartitions: 1, configs });

  test.each([
    [
      "repartition",
      { "cleanup.policy": "delete", "retention.ms": "-1", "segment.bytes": "52428800" },
      { compact: false, retentionMs: null, segmentBytes: 52_428_800 },
    ],
    [
      "changelog",
      { "cleanup.policy": "compact", "retention.ms": "1000", "retention.bytes": "1" },
      { compact: true, retentionMs: null, retentionBytes: null },
    ],
    [
      "windowed",
      { "cleanup.policy": "compact,delete", "message.timestamp.type": "CreateTime" },
      { compact: true, retentionMs: 604_800_000 },
    ],
    [
      "versioned",
      { "cleanup.policy": "compact", "min.compaction.lag.ms": "86400000" },
      { minCompactionLagMs: 86_400_000 },
    ],
    [
      "tuned",
      { "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01", "min.insync.replicas": "5" },
      { segmentMs: 1000, minInSync: 3 },
    ],
  ])(
    "a %s topic has its settings, and shows its configs as given",
    async (name, configs, settings) => {
      expect((await create(name, configs)).errorCode).toBe(0);
      expect(await overHttp(name)).toMatchObject({ ...settings, kafkaConfigs: configs });
      expect(await admin.given(name)).toEqual(configs);
    },
  );

  test.each([
    ["message.timestamp.type", "LogAppendTime"],
    ["message.timestamp.before.max.ms", "1000"],
    ["max.message.bytes", "1048589"],
    ["retention.ms", "soon"],
    ["retention.ms", "0".repeat(300)],
    ["cleanup.policy", "shred"],
    ["constructor", "1"],
  ])("%s is refused by name", async (name, value) => {
    expect(await create("refused", { [name]: value })).toMatchObject(refusal(40, name));
  });

  test("every config is listed, and its default can be set", async () => {
    await create("plain", {});
    const all = await admin.describe("plain");
    expect(all.map((config) => config.configSource)).toEqual(Array(TOPIC_CONFIGS.size).fill(5));
    const before = world.topicItem("plain").settings;
    const edits = all.map(({ name, value }) => [SET, name, value]);
    expect((await admin.edit("plain", edits)).errorCode).toBe(0);
    expect(world.topicItem("plain").settings).toEqual(before);
    expect(await admin.describe("plain", ["segment.ms"])).toMatchObject([{ value: "600000" }]);

    const resources = [{ resourceType: 4, resourceName: String(nodeIdOf(world.brokers[0].id)) }];
    const { results } = await admin.client.call("describeConfigs", { resources });
    expect(results[0].configs).toContainEqual(
      expect.objectContaining({ name: "default.replication.factor", value: "3", readOnly: true }),
    );
  });

  test("an edit changes only what it names, whichever door set the rest", async () => {
    await world.createTopic("edited", { partitions: 1, compression: "gzip", retentionMs: 5000 });
    const edit = async (...edits) => {
      expect((await admin.edit("edited", edits)).errorCode).toBe(0);
      return admin.given("edited");
    };
    const rest = { "compression.type": "gzip", "retention.ms": "5000" };
    const withPolicy = (policy) => ({ ...rest, "cleanup.policy": policy });
    expect(await edit([APPEND, "cleanup.policy", "compact"])).toEqual(withPolicy("delete,compact"));
    expect(await edit([SUBTRACT, "cleanup.policy", "delete"])).toEqual(withPolicy("compact"));
    expect(await overHttp("edited")).toMatchObject({ compact: true, retentionMs: null });
    expect(await edit([DELETE, "cleanup.policy"], [DELETE, "no.such.config"])).toEqual(rest);
    expect(await overHttp("edited")).toMatchObject({ compact: false, retentionMs: 5000 });

    await world.call("PATCH", "/v1/topics/edited", { retentionMs: null, compression: "none" });
    expect(await edit([SET, "flush.ms", "1"])).toEqual({ "retention.ms": "-1", "flush.ms": "1" });

    const { version } = world.topicItem("edited");
    const twice = [SET, DELETE].map((operation) => [operation, "flush.ms", "2"]);
    expect(await admin.edit("edited", twice)).toMatchObject(refusal(42, "flush.ms"));
    expect(await admin.edit("edited", [[APPEND, "flush.ms", "2"]])).toMatchObject(refusal(40));
    expect((await admin.edit("edited", [[SET, "flush.ms", "2"]], true)).errorCode).toBe(0);
    await edit([SET, "flush.ms", "1"]);
    expect(world.topicItem("edited").version).toBe(version);
  });

  test("edits through two brokers at once are both kept", async () => {
    await create("shared", {});
    const other = adminOn(await world.kafka(world.brokers[1]));
    await Promise.all([
      admin.edit("shared", [[SET, "retention.ms", "9000"]]),
      other.edit("shared", [[SET, "segment.ms", "8000"]]),
    ]);
    expect(await admin.given("shared")).toEqual({ "retention.ms": "9000", "segment.ms": "8000" });
  });

  test("AlterConfigs resets the other configs, and nothing that Kafka cannot name", async () => {
    const ours = { partitions: 2, deletionProtection: true, dedupeWindowMs: 5 };
    await world.createTopic("reset", { ...ours, retentionMs: 5000 });
    await admin.replace("reset", { "segment.ms": "2000" });
    const expected = withDefaults({ ...ours, segmentMs: 2000 });
    expect(world.topicItem("reset").settings).toEqual(expected);
  });

  test("a topic that has grown cannot become compacted, and PATCH changes that of none", async () => {
    await create("grown", {});
    await admin.grow("grown", 2);
    const answer = await admin.edit("grown", [[SET, "cleanup.policy", "compact"]]);
    expect(answer).toMatchObject(refusal(40, "has grown"));
    await create("fixed", {});
    expect((await world.request("PATCH", "/v1/topics/fixed", { compact: true })).status).toBe(400);
  });
});

describe("compaction", () => {
  async function start(settings) {
    const world = await simulate();
    await world.createTopic("orders", { ...EAGER, ...settings });
    const admin = adminOn(await world.kafka());
    return {
      world,
      turn: (policy) => admin.edit("orders", [[SET, "cleanup.policy", policy]]),
      async write(...values) {
        const records = values.map((value) => ({
          value,
          ...(value[0] !== "-" && { key: value[0] }),
        }));
        await world.produce("orders", records);
        await untilTiered(world, "orders");
      },
      values: async () => (await world.readAll("orders")).map(({ value }) => value),
      [Symbol.asyncDispose]: () => world[Symbol.asyncDispose](),
    };
  }

  test("can be turned on, off and on again", async () => {
    await using topic = await start({});
    const maintained = async () => {
      expect((await topic.world.maintain()).failures).toEqual([]);
      await topic.world.sleep(2000);
      return topic.values();
    };
    await topic.write("a1", "-keyless", "a2", "b1");
    await topic.turn("compact");
    expect(await maintained()).toEqual(["-keyless", "a2", "b1"]);

    await topic.turn("delete");
    for (const value of ["a3", "a4", "b2", "c1"]) await topic.write(value);
    expect(await maintained()).toEqual(["-keyless", "a2", "b1", "a3", "a4", "b2", "c1"]);

    await topic.turn("compact");
    await topic.write("c2");
    expect(await maintained()).toEqual(["-keyless", "a4", "b2", "c2"]);
  });

  test("that was turned off during a run of maintenance takes nothing written since", async () => {
    await using topic = await start({ compact: true });
    const { world } = topic;
    await topic.write("b1");
    await world.maintain();
    await topic.write("a1");
    // It has never had a turn, so it comes first.
    await world.createTopic("other", { ...EAGER, compact: true });
    await world.produce("other", [{ key: "k", value: 1 }]);
    await untilTiered(world, "other");
    const host = world.addLambdaHost();
    // Its first write follows its reading of the settings.
    const stopWatching = world.table.written.on((write) => {
      if (write.host !== host) return;
      stopWatching();
      host.process.pause();
    });
    const run = world.maintain({}, host);
    await world.until("the run has read the settings", () => host.process?.paused);
    await topic.turn("delete");
    await topic.write("a2", "a3");
    host.process.resume();
    await run;
    await world.maintain();
    await world.sleep(2000);
    expect(await topic.values()).toEqual(["b1", "a1", "a2", "a3"]);
  });
});
