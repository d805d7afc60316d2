import assert from "node:assert/strict";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Kafka, logLevel } from "kafkajs";
import { range } from "#core/runtime/collections.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { type Cluster, waitFor } from "../processes/harness.ts";

const TOPIC = "orders";
const SETTINGS = { segmentMs: 10_000, localRetentionMs: 0, schema: { required: ["number"] } };
const RATE = { records: 10, everyMs: 200 };
const KEYS = 101;
const PUSHED_FILE = join(tmpdir(), `millrace-pushed-${process.pid}`);

/** What the cluster must be started with. */
export const PUSHING = {
  flags: [`--function=billing=${join(import.meta.dirname, "pushed.js")}`],
  env: { SOAK_PUSHED_FILE: PUSHED_FILE },
};

/** Counts the orders that one reader has seen, each key's in order. A repeat does no harm. */
class Sequence {
  count = 0;
  private readonly next = range(KEYS);

  constructor(private readonly reader: string) {}

  see(json: string): void {
    const { number } = JSON.parse(json);
    const expected = this.next[number % KEYS];
    assert(number <= expected, `${this.reader} got order ${number} before ${expected}`);
    if (number < expected) return;
    this.next[number % KEYS] += KEYS;
    this.count++;
  }
}

/** A Kafka producer's topic, read by a Kafka group, a subscription's worker and a pushed function. */
export class Orders {
  private sentCount = 0;
  private readonly seen = { kafka: new Sequence("Kafka"), worker: new Sequence("the worker") };
  private readonly client: Millrace;
  private readonly producer;
  private readonly consumer;

  constructor({ url, key, file }: Cluster) {
    this.client = new Millrace({ url, key });
    const kafka = new Kafka({
      brokers: file.kafkaBootstrap.split(","),
      sasl: { mechanism: "plain", username: "soak", password: key },
      logLevel: logLevel.NOTHING,
    });
    this.producer = kafka.producer();
    this.consumer = kafka.consumer({ groupId: TOPIC });
  }

  async create(): Promise<void> {
    const { topics, subscriptions } = this.client;
    await topics.create(TOPIC, SETTINGS);
    await subscriptions.create("emails", { topic: TOPIC });
    await subscriptions.create("billing", { topic: TOPIC, push: { lambda: "billing" } });
    await Promise.all([this.producer.connect(), this.consumer.connect()]);
  }

  async write(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await sleep(RATE.everyMs)) {
      const messages = range(RATE.records)
        .map((index) => this.sentCount + index)
        .map((number) => ({ key: String(number % KEYS), value: JSON.stringify({ number }) }));
      await this.producer.send({ topic: TOPIC, messages });
      this.sentCount += RATE.records;
    }
  }

  async read(signal: AbortSignal): Promise<void> {
    const { consumer, seen } = this;
    await consumer.subscribe({ topic: TOPIC, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => seen.kafka.see(`${message.value}`) });
    const options = { signal, onError: assert.ifError };
    await this.client.subscription("emails").run(({ value }) => seen.worker.see(value), options);
    await Promise.all([consumer.disconnect(), this.producer.disconnect(), this.client.close()]);
  }

  async audit(): Promise<string> {
    const { sentCount, seen } = this;
    const billing = this.client.subscription("billing");
    await waitFor("the pushes", async () => (await billing.describe()).backlog === 0);
    await waitFor("the readers", () =>
      Object.values(seen).every(({ count }) => count === sentCount),
    );
    const pushed = new Sequence("the function");
    for (const line of fs.readFileSync(PUSHED_FILE, "utf8").trim().split("\n")) pushed.see(line);
    fs.rmSync(PUSHED_FILE);
    assert.equal(pushed.count, sentCount);
    return `${TOPIC}: Kafka, the worker and the function each got all ${sentCount}.`;
  }
}
