// The life of a cluster that uses everything that is stored. Later releases add to it, and change
// nothing that formats.test.ts expects of the earlier samples.
import { Millrace } from "#client/millrace.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import type { HttpHeaders, HttpTransport } from "#core/runtime/http.ts";
import { adminOn } from "../frontends/kafka/admin-support.ts";
import { Kafka } from "../frontends/kafka/support.ts";
import type { IngestNode } from "../sim/cluster/front.ts";
import type { World } from "../sim/world.ts";

const DAY_MS = 86_400_000;
const SEALS_AT_ONCE = { segmentMs: 1000 };
const STAYS_LOCAL = { segmentMs: DAY_MS };
const LASTING = { partitions: 1, retentionMs: null, dedupeWindowMs: DAY_MS, ...SEALS_AT_ONCE };

/** A write that is safe to send again, and where its records went. */
interface Repeat {
  readonly target: string;
  readonly headers: HttpHeaders;
  readonly bodyBase64: string;
  readonly positions: readonly { partition: number; offset: number }[];
}

export type Clients = Awaited<ReturnType<Story["play"]>>;

export class Story {
  private readonly cursors: Record<string, string> = {};
  private readonly repeats: Record<string, Repeat> = {};

  constructor(private readonly world: World) {}

  /** It ends with a transaction that is decided and one that is not. Nothing may run after it. */
  async play() {
    const { world, cursors, repeats } = this;
    await this.loseEvents();
    await this.growOrders();
    await this.compactPrices();
    await this.keepLedger();
    await this.deleteDrafts();
    const producer = await this.useKafka();
    const keys = await this.makeKeys();
    await this.joinGroups();
    await this.workOffJobs();
    await this.pushCustomers();

    const { topics } = await world.call("GET", "/v1/topics");
    const records = {};
    for (const { name } of topics) records[name] = await world.readAll(name, { onGap: "skip" });
    const billing = await world.call("GET", "/v1/groups/billing");
    await new Kafka(world).produce("clicks", ["undecided"], { producer });
    await this.strandTransactions();
    const endedAtMs = world.simulation.nowMs;
    return { endedAtMs, keys, cursors, repeats, topics, records, billing };
  }

  /** One record expires, and one is lost in an unclean election. */
  private async loseEvents(): Promise<void> {
    const { world } = this;
    const settings = { partitions: 1, minInSync: 1, uncleanElection: true, retentionMs: 1000 };
    await world.createTopic("events", { ...settings, ...SEALS_AT_ONCE });
    this.cursors.beforeLosses = await this.cursorOf("events");
    await world.produce("events", ["expired"]);
    await this.tier("events");
    await world.sleep(1000);
    await world.maintain();
    await this.patch("events", { retentionMs: 7 * DAY_MS, ...STAYS_LOCAL });

    await world.produce("events", ["kept"]);
    await world.sleep(500);
    const [leader, followers] = [world.leaderOf("events"), world.followersOf("events")];
    const item = () => world.partitionItem("events");
    for (const follower of followers) follower.kill();
    await world.produce("events", ["lost"]);
    leader.kill();
    await Promise.all(followers.map((follower) => follower.start()));
    await world.until("the loss is recorded", () => item().gaps.length > 0);
    await leader.start();
    await world.until("all are in sync", () => item().isr.length === 3);
    await world.produce("events", ["after the loss"]);
  }

  /** Compressed. What came before the growth is in the bucket alone, and the rest on disk alone. */
  private async growOrders(): Promise<void> {
    const { world } = this;
    await world.createTopic("orders", { ...LASTING, compression: "gzip", localRetentionMs: 0 });
    const forms = `[
      {"key": "c-1", "value": {"id": 9007199254740993, "total": 1.10}, "timestamp": 86400000},
      {"key": "c-2", "value": "${"é".repeat(200)}", "headers": [["a", "1"], ["a", null]]},
      {"keyBase64": "/wA=", "valueBase64": "AAH/", "headers": {"b": {"base64": "/w=="}}},
      {"key": "c-1", "value": null}
    ]`;
    await world.call("POST", "/v1/topics/orders/records", forms);
    this.cursors.beforeGrowth = await this.cursorOf("orders", { maxRecords: 2 });
    await this.writeRepeatably("orders", "tiered");
    await this.tier("orders");
    await this.patch("orders", { partitions: 2, ...STAYS_LOCAL });
    const values = [0, 1].map((partition) => ({ partition, value: `${partition}`.repeat(200) }));
    await world.produce("orders", values);
    await this.writeRepeatably("orders", "local");
    this.cursors.toAnEnd = await this.cursorOf("orders", { until: "end", maxRecords: 1 });
    this.cursors.ofOnePartition = await this.cursorOf("orders", { partition: 1, maxRecords: 1 });
    await world.produce("orders", [{ partition: 1, value: "past the end" }]);
  }

  private async compactPrices(): Promise<void> {
    const { world } = this;
    const settings = { compact: true, tombstoneRetentionMs: 0, localRetentionMs: 0 };
    await world.createTopic("prices", { ...LASTING, ...settings });
    const set = (...pairs) =>
      world.produce(
        "prices",
        pairs.map(([key, value]) => ({ key, value })),
      );
    await set(["apple", 1], ["pear", 2], ["fig", 3]);
    this.cursors.beforeDelete = await this.cursorOf("prices");
    await set(["pear", null], ["apple", 4]);
    await this.tier("prices");
    // A tombstone outlives the pass that removes its key's values.
    await world.maintain();
    await world.sleep(10);
    await world.maintain();
    await this.patch("prices", STAYS_LOCAL);
    await set(["fig", 5]);
    this.cursors.afterCompaction = await this.cursorOf("prices", { maxRecords: 1 });
  }

  /** What is in the bucket is still on disk too. */
  private async keepLedger(): Promise<void> {
    const { world } = this;
    await world.createTopic("ledger", LASTING);
    await this.writeRepeatably("ledger", "tiered");
    for (const where of ["tiered", "local"]) {
      await this.strand(world.ingests[0], `${where} aborted`, "undecided");
      world.ingests[0].start();
      await world.call("POST", "/v1/transactions", transactionOf(`${where} committed`));
      // This waits for the abort.
      await world.readAll("ledger");
      if (where === "local") break;
      await this.tier("ledger");
      await this.patch("ledger", STAYS_LOCAL);
    }
  }

  /** Every codec, and transactions, in the bucket and on disk. Gives a producer between two. */
  private async useKafka() {
    const { world } = this;
    const kafka = new Kafka(world);
    const configs = { "retention.ms": "-1", "segment.ms": "1000", "flush.messages": "1" };
    await adminOn(await kafka.on()).create("clicks", { numPartitions: 1, configs });
    let producer = await kafka.initProducer("tracker", { transactionTimeoutMs: 30_000 });
    for (const where of ["tiered", "local"]) {
      for (const isCommitted of [false, true]) {
        for (const [sequence, codec] of (["snappy", "lz4", "zstd"] as const).entries()) {
          const record = { value: `${where} ${codec} `.repeat(20), timestampMs: 1000 + sequence };
          await kafka.produce("clicks", [record], { producer, sequence, codec });
        }
        await kafka.commit("web clicks", "clicks", 5, { ...producer, metadata: where });
        producer = await kafka.endTransaction(producer, isCommitted);
      }
      if (where === "local") break;
      await this.tier("clicks");
      await this.patch("clicks", STAYS_LOCAL);
    }
    const terms = { groupId: "web clicks", sessionTimeoutMs: 600_000, protocolType: "consumer" };
    const { memberId } = await kafka.group(
      "joinGroup",
      { ...terms, protocols: [{ name: "range" }] },
      3,
    );
    const assignments = [{ memberId, assignment: encodeText("opaque") }];
    await kafka.group("syncGroup", { ...terms, memberId, generationId: 1, assignments });
    this.cursors.classicMember = memberId;
    const subscription = {
      subscribedTopicRegex: "cl.*",
      rebalanceTimeoutMs: 600_000,
      topicPartitions: [],
    };
    await kafka.group("consumerGroupHeartbeat", {
      groupId: "modern",
      memberId: "one",
      ...subscription,
    });
    return producer;
  }

  private async deleteDrafts(): Promise<void> {
    await this.world.createTopic("drafts", { partitions: 1 });
    this.cursors.ofDeletedTopic = await this.cursorOf("drafts");
    await this.world.call("DELETE", "/v1/topics/drafts");
  }

  private async makeKeys() {
    const { world } = this;
    const grants = [{ action: "produce", topics: ["ord*"] }];
    const expiresAt = world.simulation.nowMs + 365 * DAY_MS;
    const scoped = await world.call("POST", "/v1/keys", { name: "checkout", grants, expiresAt });
    const revoked = await world.call("POST", "/v1/keys", { name: "leaked", grants });
    await world.call("DELETE", `/v1/keys/${revoked.id}`);
    return { admin: world.adminKey, scoped: scoped.key, revoked: revoked.key };
  }

  private async joinGroups(): Promise<void> {
    const { world, cursors } = this;
    const poll = (group: string, body: object) =>
      world.call("POST", `/v1/groups/${group}/poll`, { maxRecords: 1, ...body });

    // It has committed one record, and holds the cursor that commits a second.
    const first = await poll("billing", { member: "worker-1", topics: ["orders"] });
    const second = await poll("billing", { cursor: first.cursor });
    Object.assign(cursors, { billing: second.cursor, billingSession: second.session });

    cursors.mover = (await poll("mover", { topics: ["prices"], transactional: true })).cursor;
    cursors.ofDeletedGroup = (await poll("retired", { topics: ["prices"] })).cursor;
    await world.call("DELETE", "/v1/groups/retired");
  }

  /** It ends with a record of each kind: settled, leased, failed, behind a key, delayed and dead. */
  private async workOffJobs(): Promise<void> {
    const { world, cursors } = this;
    const call = (action: string, body: object) =>
      world.call("POST", `/v1/subscriptions/jobs/${action}`, body);
    await world.createTopic("jobs", { ...LASTING, ...STAYS_LOCAL });
    await world.call("POST", "/v1/subscriptions", {
      name: "jobs",
      topic: "jobs",
      leaseMs: 600_000,
    });
    const ofOneKey = ["failed", "behind"].map((value) => ({ key: "c-1", value }));
    await world.produce("jobs", [
      "done",
      "dead",
      "redriven",
      "leased",
      ...ofOneKey,
      { value: "delayed", delayMs: 120_000 },
    ]);
    const [done, dead, redriven, leased, failed] = (await call("receive", {})).records;
    await call("settle", {
      reject: [dead, redriven].map(({ receipt }) => ({ receipt })),
      retry: [
        { receipt: done.receipt, delayMs: 0 },
        { receipt: failed.receipt, delayMs: 60_000, error: "not yet" },
      ],
    });
    await call("settle", { ack: [(await call("receive", {})).records[0].receipt] });
    await world.sleep(1000);
    await call("redrive", { letters: [{ partition: 0, offset: 1 }] });
    Object.assign(cursors, { staleReceipt: done.receipt, receipt: leased.receipt });
  }

  /** The settings, the trace header, the push and the role's key that 0.2.0 added. */
  private async pushCustomers(): Promise<void> {
    const { world } = this;
    const rules = {
      compact: true,
      maxCompactionLagMs: 30 * DAY_MS,
      schema: { required: ["name"] },
    };
    await world.createTopic("customers", { ...LASTING, ...STAYS_LOCAL, ...rules, minInSync: 2 });
    const headers = { "x-amzn-trace-id": "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1" };
    await world.produce("customers", [{ key: "c-1", value: { name: "Ada" } }], { headers });
    const pushing = { push: { lambda: "welcome", concurrency: 7 }, paused: true, deadLetter: null };
    await world.call("POST", "/v1/subscriptions", {
      name: "welcome",
      topic: "customers",
      ...pushing,
    });
    await world.call("POST", "/v1/keys", {
      ...{ name: "signup", role: "arn:aws:iam::123456789012:role/signup" },
      ...{
        grants: [{ action: "produce", topics: ["customers"] }],
        quota: { requestsPerSecond: 5 },
      },
    });
  }

  private async strandTransactions(): Promise<void> {
    const [one, other] = this.world.ingests;
    const consumed = { group: "mover", cursor: this.cursors.mover };
    await Promise.all([
      this.strand(one, "last undecided", "undecided"),
      this.strand(other, "last decided", "decided", consumed),
    ]);
  }

  /** Kills a transaction's server just before, or just after, it stores the decision to commit. */
  private async strand(via: IngestNode, id: string, when: "decided" | "undecided", consumed?) {
    const { world } = this;
    const { process } = via.host;
    const dieAtDecision = ({ host, row }) => {
      if (host.process !== process || row.value.state !== "committing") return undefined;
      host.kill();
      return new Promise<void>(() => {});
    };
    if (when === "decided") world.table.written.on(dieAtDecision);
    else world.table.interceptors.add(dieAtDecision);
    const body = { ...transactionOf(id), consumed };
    world.request("POST", "/v1/transactions", body, { via }).catch(() => {});
    await world.until("the transaction's server has died", () => !process.alive);
  }

  /** In each of the three ways, and so that some batches lose duplicates. */
  private async writeRepeatably(topic: string, where: string): Promise<void> {
    const { world } = this;
    const target = `/v1/topics/${topic}/records`;
    const remember = (how: string, headers: HttpHeaders, body: Uint8Array, results) => {
      const bodyBase64 = Buffer.from(body).toString("base64");
      const positions = results.map(({ partition, offset }) => ({ partition, offset }));
      this.repeats[`${topic} ${where} ${how}`] = { target, headers, bodyBase64, positions };
    };
    const send = async (how: string, records: object[], headers = {}) => {
      const body = encodeText(JSON.stringify(records));
      remember(how, headers, body, (await world.call("POST", target, body, { headers })).results);
    };
    const [first, second] = [1, 2].map((number) => {
      return { key: "c-3", value: `${where} id ${number}`, dedupeId: `${where}-${number}` };
    });
    await send("id", [first]);
    await send("ids, one of them known", [first, second], { "idempotency-key": `${where}-some` });
    await send("ids, all of them known", [first, second], { "idempotency-key": `${where}-all` });
    await send("request", [{ key: "c-4", value: `${where} request` }], {
      "idempotency-key": where,
    });

    const { runtime, transport } = world.addClientHost().start();
    let latest: Parameters<HttpTransport>[1];
    const watched: HttpTransport = (url, request) => transport(url, (latest = request));
    const options = { url: world.url, key: world.adminKey };
    const client = new Millrace(options, { ...runtime, transport: watched });
    const position = await client.topic(topic).send({ key: "c-5", value: `${where} sequence` });
    remember("sequence", latest.headers, latest.body, [position]);
    await client.close();
  }

  private async cursorOf(topic: string, read = {}): Promise<string> {
    const body = { waitMs: 0, ...read };
    return (await this.world.call("POST", `/v1/topics/${topic}/read`, body)).cursor;
  }

  private async patch(topic: string, settings: object): Promise<void> {
    await this.world.call("PATCH", `/v1/topics/${topic}`, settings);
    await this.world.sleep(1500);
  }

  private async tier(topic: string): Promise<void> {
    await this.world.until(`${topic} is tiered`, async () => {
      const { status } = await this.world.call("GET", `/v1/topics/${topic}`);
      return status.every(({ tieredOffset, endOffset }) => tieredOffset === endOffset);
    });
  }
}

export function transactionOf(id: string) {
  return { id, records: [{ topic: "ledger", value: id }] };
}
