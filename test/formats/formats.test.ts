// Opens what each release stored, and goes on working from it. The clock is simulated, so a sample
// never ages. If this fails, mend the code: a released sample is never written again.
import fs from "node:fs";
import { NEWEST_FORMAT_LEVEL, permitFormatLevel } from "#cluster/metadata/format-level.ts";
import {
  CONTROL,
  HAS_DEDUPE_IDS,
  readBatchHeader,
  TRANSACTIONAL,
} from "#core/records/batch-header.ts";
import { splitBatches } from "#core/records/batch-reader.ts";
import manifest from "../../package.json" with { type: "json" };
import { lose, recover, startAll, stopInOrder } from "../sim/cluster/disasters.ts";
import type { World } from "../sim/world.ts";
import { read, untilTiered, valuesOf } from "../storage/tiering/world.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { adminOn } from "../frontends/kafka/admin-support.ts";
import { Kafka } from "../frontends/kafka/support.ts";
import { preloadZstd } from "../sim/runtime/codecs.ts";
import { loadSample, restore, type Sample, SAMPLES } from "./sample.ts";
import { transactionOf } from "./story.ts";

const YEAR_MS = 365 * 86_400_000;
const GZIP = 1;
const RELEASES = fs.readdirSync(SAMPLES);

/** Each replica must open as it is. One that copied its log from a peer would hide a fault. */
async function open(sample: Sample, laterByMs?: number): Promise<World> {
  const world = await restore(sample, laterByMs);
  const suspects = [];
  world.table.written.on(({ row }) => suspects.push(...(row.value.suspects ?? [])));
  await Promise.all(world.brokers.map((broker) => broker.start()));
  await untilWhole(world);
  expect(suspects).toEqual([]);
  return world;
}

async function untilWhole(world: World): Promise<void> {
  await world.until("every partition is whole", async () => {
    const { body } = await world.request("GET", "/v1/cluster");
    return body.controller && body.offline.length + body.underReplicated.length === 0;
  });
}

/** Unlike one read, it goes on until nothing is left. */
async function readOn(world: World, topic: string, cursor: string, options = {}) {
  const all = { records: [], gaps: [] };
  for (let lag = 1; lag > 0;) {
    const page = await world.call("POST", `/v1/topics/${topic}/read`, {
      cursor,
      waitMs: 0,
      ...options,
    });
    all.records.push(...page.records);
    all.gaps.push(...(page.gaps ?? []));
    ({ cursor, lag } = page);
  }
  return all;
}

async function repeat(world: World, { target, headers, bodyBase64 }) {
  const { results } = await world.call("POST", target, Buffer.from(bodyBase64, "base64"), {
    headers,
  });
  return results.map(({ partition, offset }) => ({ partition, offset }));
}

const inOrder = (records) =>
  records.toSorted((one, other) => one.partition - other.partition || one.offset - other.offset);
const repeatable = (where) => ["id 1", "id 2", "request", "sequence"].map((it) => `${where} ${it}`);

beforeAll(preloadZstd);

test("this version has a sample", () => {
  expect(RELEASES).toContain(manifest.version);
});

test("a cluster of 0.1.0 stores nothing newer, and says why, until its level has risen", async () => {
  await using world = await open(await loadSample("0.1.0"));
  await world.createTopic("new");
  await world.sleep(60_000);

  const longName = "n".repeat(201);
  for (const [method, path, body] of [
    ["POST", "/v1/topics", { name: longName }],
    ["POST", "/v1/topics", { name: "other", compression: "lz4" }],
    ["PATCH", "/v1/topics/new", { compression: "zstd" }],
    ["PATCH", "/v1/topics/prices", { minCompactionLagMs: 1 }],
    ["PATCH", "/v1/topics/prices", { maxCompactionLagMs: 1 }],
    ["PATCH", "/v1/topics/new", { schema: {} }],
    ["PATCH", "/v1/topics/new", { replicas: 2 }],
    ["POST", "/v1/subscriptions", { name: "jobs", topic: "new" }],
    ["POST", `/v1/groups/${longName}/poll`, { topics: ["new"] }],
    ["POST", "/v1/groups/g/poll", { topics: ["new"], member: longName }],
  ] as const) {
    expect((await world.request(method, path, body)).body.error.code).toBe("needs_format_level");
  }
  expect(await world.call("GET", "/v1/topics/prices")).toMatchObject({ minCompactionLagMs: 0 });
  await expect(new Kafka(world).call("metadata", {})).rejects.toMatchObject({
    code: "connection_lost",
  });
  await expect(stopInOrder(world)).rejects.toMatchObject({ code: "needs_format_level" });
  expect(world.bucket.keys("catalog/")).toEqual([]);
  expect(world.table.allRows().filter(({ format }) => format > 1)).toEqual([]);
});

test.each(RELEASES.filter((release) => release !== "0.1.0"))(
  "the catalog of %s brings back what its table held",
  async (release) => {
    const sample = await loadSample(release);
    await using world = await restore({ ...sample, rows: [] });
    await startAll(world);

    await recover(world);
    await untilWhole(world);

    expect((await world.call("GET", "/v1/topics")).topics).toMatchObject(sample.clients.topics);
    expect(inOrder(await world.readAll("orders"))).toEqual(inOrder(sample.clients.records.orders));
    expect((await world.call("GET", "/v1/groups/billing")).offsets).toHaveLength(2);
  },
);

test.each(RELEASES.filter((release) => release !== "0.1.0"))(
  "Kafka's clients go on from the sample of %s",
  async (release) => {
    const sample = await loadSample(release);
    await using world = await open(sample);
    const kafka = new Kafka(world);
    const member = {
      groupId: "web clicks",
      memberId: sample.clients.cursors.classicMember,
      generationId: 1,
    };

    expect(decodeText((await kafka.group("syncGroup", member)).assignment)).toBe("opaque");
    expect(await kafka.committed("web clicks", "clicks")).toMatchObject({
      committedOffset: 5,
      metadata: "local",
    });
    expect(
      (await kafka.group("consumerGroupDescribe", { groupIds: ["modern"] })).groups,
    ).toMatchObject([
      {
        members: [
          {
            memberId: "one",
            subscribedTopicRegex: "cl.*",
            assignment: { topicPartitions: [{ partitions: [0] }] },
          },
        ],
      },
    ]);
    expect(await adminOn(await kafka.on()).given("clicks")).toMatchObject({
      "flush.messages": "1",
    });
    expect((await kafka.initProducer("tracker")).producerEpoch).toBeGreaterThan(4);
    expect(
      (await kafka.fetchAll("clicks", { isolationLevel: 1 })).map(({ offset }) => offset),
    ).toEqual([4, 5, 6, 12, 13, 14]);
  },
);

test.each(RELEASES.filter((release) => release !== "0.1.0"))(
  "the schema, the push and the role of %s still hold",
  async (release) => {
    await using world = await open(await loadSample(release));

    await expect(world.produce("customers", [{ key: "c-2", value: {} }])).rejects.toThrow("/name");
    expect(await world.call("GET", "/v1/subscriptions/welcome")).toMatchObject({
      push: { lambda: "welcome", concurrency: 7 },
      backlog: 1,
    });
    expect((await world.call("GET", "/v1/keys")).keys).toContainEqual(
      expect.objectContaining({ role: expect.any(String), quota: { requestsPerSecond: 5 } }),
    );
  },
);

test.each(RELEASES.filter((release) => release !== "0.1.0"))(
  "a subscription of %s goes on with all that it had",
  async (release) => {
    const sample = await loadSample(release);
    await using world = await open(sample);
    const { receipt, staleReceipt } = sample.clients.cursors;
    const call = (action, body) => world.call("POST", `/v1/subscriptions/jobs/${action}`, body);

    expect(await world.call("GET", "/v1/subscriptions/jobs")).toMatchObject({
      ...{ inFlight: 1, delayed: 1, dead: 1 },
      blockedKeys: [{ key: "c-1", error: "not yet", waiting: 1 }],
    });
    expect(await call("settle", { ack: [receipt, staleReceipt] })).toEqual({
      stale: [staleReceipt],
    });
    expect(await call("redrive", {})).toEqual({ count: 1 });
    const values = [];
    for (let ack = []; values.length < 5;) {
      const { records } = await call("receive", { settle: { ack } });
      values.push(...records.map(({ value, attempt }) => `${value} ${attempt}`));
      ack = records.map((record) => record.receipt);
    }
    expect(values.toSorted()).toEqual([
      "behind 1",
      "dead 1",
      "delayed 1",
      "failed 2",
      "redriven 1",
    ]);
    expect(values.indexOf("failed 2")).toBeLessThan(values.indexOf("behind 1"));
  },
);

describe.each(RELEASES)("the sample of %s", (release) => {
  let sample: Sample;
  let clients: Sample["clients"];
  beforeAll(async () => ({ clients } = sample = await loadSample(release)));

  /** Every record is as it was, and the transaction that was decided has joined them. */
  async function expectEveryRecord(world: World, topics = Object.keys(clients.records)) {
    for (const topic of topics) {
      const added = topic === "ledger" ? [expect.objectContaining({ value: "last decided" })] : [];
      const records = await world.readAll(topic, { onGap: "skip" });
      expect(inOrder(records)).toEqual([...inOrder(clients.records[topic]), ...added]);
    }
  }

  test("holds every kind of file, object, item and batch", () => {
    const files = sample.disks.flatMap((disk) => [...disk]);
    const kindsOf = (entries) => entries.map(([path]) => /[a-z]+$/.exec(path)?.[0]);
    const logsOf = (entries) => entries.filter(([path]) => path.endsWith(".log"));
    const having = expect.arrayContaining;

    expect(kindsOf(files)).toEqual(having(["log", "index", "checkpoint", "base", "commit", "ids"]));
    expect(kindsOf([...sample.objects])).toEqual(
      having(["log", "index", "state", "ids", "manifest"]),
    );
    expect(new Set(sample.rows.map(({ partitionKey }) => partitionKey.split("#")[0]))).toEqual(
      new Set([
        ..."topics partitions brokers pulse keys cluster transaction groups offsets tier".split(
          " ",
        ),
        ...(release === "0.1.0" ? [] : ["transactional-ids"]),
      ]),
    );
    expect(sample.rows.map(({ value }) => value.state)).toEqual(
      having(["open", "committing", "committed", "aborted"]),
    );
    for (const logs of [logsOf(files), logsOf([...sample.objects])]) {
      const batches = logs.flatMap(([, bytes]) => [...splitBatches(bytes)]);
      const bits = batches.reduce((all, batch) => all | readBatchHeader(batch).attributes, 0);
      const wanted = GZIP | TRANSACTIONAL | CONTROL | HAS_DEDUPE_IDS;
      expect(bits & wanted).toBe(wanted);
    }
  });

  test("gives back its topics and records", async () => {
    await using world = await open(sample);

    expect((await world.call("GET", "/v1/topics")).topics).toMatchObject(clients.topics);
    await expectEveryRecord(world);
    const values = async (topic) => valuesOf(await world.readAll(topic, { onGap: "skip" }));
    expect(await values("events")).toEqual(["kept", "after the loss"]);
    expect(await values("prices")).toEqual([3, 4, 5]);
    expect(await values("ledger")).toEqual([
      ...repeatable("tiered"),
      ...["tiered committed", "local committed", "last decided"],
    ]);
    const { text, body } = await read(world, "orders", { maxRecords: 4 });
    expect(text).toContain('{"id": 9007199254740993, "total": 1.10}');
    expect(body.records).toMatchObject([
      { key: "c-1", timestamp: 86_400_000 },
      {
        key: "c-2",
        value: "é".repeat(200),
        headers: [
          ["a", "1"],
          ["a", null],
        ],
      },
      { keyBase64: "/wA=", valueBase64: "AAH/", headers: [["b", { base64: "/w==" }]] },
      { key: "c-1", value: null },
    ]);
  });

  test("gives Kafka's clients the same records, and finds them by their timestamps", async () => {
    await using world = await open(sample);
    await world.simulation.guard(
      permitFormatLevel(world.addLambdaHost().start().runtime, NEWEST_FORMAT_LEVEL),
    );
    await world.sleep(3000);
    const kafka = new Kafka(world);
    for (const [topic, all] of Object.entries(clients.records)) {
      const wanted = all.filter(({ partition }) => partition === 0);
      const fetched = (await kafka.fetchAll(topic, { isolationLevel: 1 })).filter(
        ({ value }) => value !== "last decided",
      );
      expect(fetched).toMatchObject(
        wanted.map(({ offset, timestamp: timestampMs, key, value, headers }) => ({
          ...{
            offset,
            timestampMs,
            attributes: 0,
            headers: headers.map(([name]) => expect.arrayContaining([name])),
          },
          ...(key !== undefined && { key }),
          ...(typeof value === "string" && { value }),
        })),
      );
      const { timestamp } = wanted.at(-1);
      const { offset } = await kafka.listOffset(topic, timestamp, { isolationLevel: 1 });
      expect(offset).toBe(wanted.find((record) => record.timestamp >= timestamp).offset);
    }
  });

  test("stores no repeat of an id, a request, a batch or a transaction", async () => {
    await using world = await open(sample);

    for (const [name, sent] of Object.entries(clients.repeats)) {
      expect([name, await repeat(world, sent)]).toEqual([name, sent.positions]);
    }
    const again = await world.call("POST", "/v1/transactions", transactionOf("tiered committed"));

    expect(again).toMatchObject({ duplicate: true });
    await expectEveryRecord(world);
  });

  test("takes the cursors of reads", async () => {
    await using world = await open(sample);
    const { cursors } = clients;
    const orders = inOrder(clients.records.orders);
    const rest = async (cursor) => inOrder((await readOn(world, "orders", cursor)).records);
    const skipping = { onGap: "skip" };

    expect(await rest(cursors.beforeGrowth)).toEqual(orders.slice(2));
    expect(await rest(cursors.toAnEnd)).toEqual(orders.slice(1, -1));
    expect(await rest(cursors.ofOnePartition)).toEqual(
      orders.filter(({ partition }) => partition === 1).slice(1),
    );
    expect(valuesOf((await readOn(world, "prices", cursors.afterCompaction)).records)).toEqual([
      4, 5,
    ]);
    expect((await readOn(world, "prices", cursors.beforeDelete, skipping)).gaps).toMatchObject([
      { reason: "missed_deletes" },
    ]);
    expect((await readOn(world, "events", cursors.beforeLosses, skipping)).gaps).toMatchObject([
      { from: 0, to: 1, reason: "retention" },
      { from: 2, to: 2 ** 32, reason: "unclean_election" },
    ]);
    await world.createTopic("drafts");
    const { body } = await read(world, "drafts", { cursor: cursors.ofDeletedTopic });
    expect(body.error.code).toBe("topic_recreated");
  });

  test("lets its groups go on", async () => {
    await using world = await open(sample);
    const { cursors } = clients;
    const poll = async (group, body) =>
      (await world.request("POST", `/v1/groups/${group}/poll`, { maxRecords: 1, ...body })).body;
    const offsetsOf = async (group) => (await world.call("GET", `/v1/groups/${group}`)).offsets;
    const commitsIn = (offsets) => offsets.map((it) => [it.committed, it.committedAt, it.member]);

    expect(commitsIn(await offsetsOf("billing"))).toEqual(commitsIn(clients.billing.offsets));
    expect(await poll("billing", { session: cursors.billingSession })).toMatchObject({
      member: "worker-1",
      records: [{ partition: 0, offset: 1 }],
    });
    expect(await poll("billing", { cursor: cursors.billing })).toMatchObject({
      records: [{ partition: 0, offset: 2 }],
      notCommitted: [],
    });
    expect(await offsetsOf("billing")).toMatchObject([{ committed: 2 }, { committed: 0 }]);
    expect((await poll("retired", { cursor: cursors.ofDeletedGroup })).error.code).toBe(
      "group_not_found",
    );
    // The transaction that was decided had consumed the first price. The next is at offset 4.
    await world.until(
      "its offset is applied",
      async () => (await offsetsOf("mover"))[0].committed === 4,
    );
  });

  test("honours its keys", async () => {
    await using world = await open(sample);
    const statusOf = async (key, topic) => {
      const headers = { authorization: `Bearer ${key}` };
      const target = `/v1/topics/${topic}/records`;
      return (await world.request("POST", target, { value: 1 }, { headers })).status;
    };

    expect(await statusOf(clients.keys.scoped, "orders")).toBe(200);
    expect(await statusOf(clients.keys.scoped, "ledger")).toBe(403);
    expect(await statusOf(clients.keys.revoked, "orders")).toBe(401);
  });

  test("is served by each broker's disk, and fills a new one", async () => {
    await using world = await open(sample);
    const [first, ...others] = world.brokers;

    for (const via of world.brokers) {
      expect(await world.readAll("orders", { via })).toHaveLength(clients.records.orders.length);
    }
    for (const broker of others) {
      broker.wipe();
      await broker.start();
      const names = Object.keys(clients.records);
      const holds = (name) => world.partitionItem(name).isr.includes(broker.id);
      await world.until("the new broker is in sync", () => names.every(holds));
      await untilWhole(world);
    }
    first.kill();

    await expectEveryRecord(world);
    for (const sent of Object.values(clients.repeats)) {
      expect(await repeat(world, sent)).toEqual(sent.positions);
    }
  });

  test("gives what was tiered from the table and the bucket alone", async () => {
    await using world = await restore({ ...sample, disks: sample.disks.map(() => new Map()) });
    await Promise.all(world.brokers.map((broker) => broker.start()));

    await world.until("the election is accepted", async () => {
      const target = "/v1/topics/ledger/partitions/0/elect";
      return (await world.request("POST", target, { unclean: true })).status === 200;
    });

    for (const how of ["id", "request"]) {
      const sent = clients.repeats[`ledger tiered ${how}`];
      expect(await repeat(world, sent)).toEqual(sent.positions);
    }
    expect(valuesOf(await world.readAll("ledger", { onGap: "skip" }))).toEqual([
      ...repeatable("tiered"),
      "tiered committed",
    ]);
  });

  test("once its level has risen, stops in order and comes back from the bucket alone", async () => {
    await using world = await open(sample);
    const { runtime } = world.addLambdaHost().start();
    await world.simulation.guard(permitFormatLevel(runtime, NEWEST_FORMAT_LEVEL));
    await world.sleep(3000);

    await stopInOrder(world);
    await lose(world, { table: [], disks: world.brokers });
    await startAll(world);
    await recover(world);
    await untilWhole(world);

    await expectEveryRecord(world);
  });

  test("ten years on, has expired what was due, and is written, tiered and compacted", async () => {
    await using world = await open(sample, 10 * YEAR_MS);
    const headers = { authorization: `Bearer ${clients.keys.scoped}` };

    await world.call("PATCH", "/v1/topics/prices", { segmentMs: 1000 });
    await world.produce("prices", [{ key: "apple", value: 6 }]);
    for (const topic of ["prices", "events", "orders"]) await untilTiered(world, topic);
    await world.maintain();
    await world.sleep(2000);

    expect(valuesOf(await world.readAll("prices"))).toEqual([5, 6]);
    expect(await world.readAll("events")).toEqual([]);
    expect(await world.produce("events", ["new"])).toEqual([{ partition: 0, offset: 2 ** 32 + 1 }]);
    await expectEveryRecord(world, ["orders", "ledger"]);
    expect((await world.request("GET", "/v1/topics", undefined, { headers })).status).toBe(401);
  });
});
