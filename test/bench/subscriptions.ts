// What a subscription does with many workers, a stuck key, and records that are due later.
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "#core/runtime/collections.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { withCluster } from "../chaos/with-cluster.ts";
import { type Cluster, waitFor } from "../processes/harness.ts";
import { residentBytes } from "./peers/usage.ts";
import { none, percentile, type Scenario } from "./scenario.ts";

const KEY_COUNT = 10_000;
const VALUE = "v".repeat(100);
const DAY_MS = 86_400_000;

function withQueue<T>(work: (queue: Millrace, cluster: Cluster) => Promise<T>): Promise<T> {
  return withCluster({}, async (cluster) => {
    await using queue = new Millrace({
      url: cluster.brokers.map(({ url }) => url),
      compression: "none",
    });
    await cluster.createTopic("jobs", { partitions: 1 });
    await queue.subscriptions.create("jobs", { topic: "jobs" });
    return await work(queue, cluster);
  });
}

function* generate(count: number, recordAt: (index: number) => object) {
  for (let index = 0; index < count; index++) yield { value: VALUE, ...recordAt(index) };
}

const overKeys = (count: number) => generate(count, (index) => ({ key: index % KEY_COUNT }));

/** Records a second, over the time after the first second. */
async function rateOf(queue: Millrace, concurrency: number, seconds: number, handlerMs: number) {
  let count = 0;
  const handle = async () => {
    if (handlerMs > 0) await sleep(handlerMs);
    count++;
  };
  const stopping = new AbortController();
  const running = queue.subscription("jobs").run(handle, { concurrency, signal: stopping.signal });
  await sleep(1000);
  const [before, startMs] = [count, performance.now()];
  await sleep(1000 * seconds);
  const rate = (1000 * (count - before)) / (performance.now() - startMs);
  stopping.abort();
  await running;
  return rate;
}

export const manyWorkers: Scenario = ({ seconds = 10 }) =>
  withQueue(async (queue) => {
    await queue.topic("jobs").sendAll(overKeys(12_000 * (2 * seconds + 3)));
    await rateOf(queue, 500, seconds, 50);
    const one = await rateOf(queue, 1, seconds, 50);
    const many = await rateOf(queue, 500, seconds, 50);
    return [
      { what: "one worker", value: one, unit: "records/s" },
      { what: "500 workers", value: many, unit: "records/s" },
      { what: "their work", value: many / one, unit: "times that of one", atLeast: 400 },
    ];
  });

/** Sends these, and times how long the workers take over the records that are not held back. */
async function drainRate(queue: Millrace, records: Iterable<object>, freeCount: number) {
  await queue.topic("jobs").sendAll(records);
  const stopping = new AbortController();
  let count = 0;
  const handle = ({ key }) => {
    if (key === "stuck") throw new Error("It never works.");
    if (++count === freeCount) stopping.abort();
  };
  const startMs = performance.now();
  const options = { concurrency: 1000, signal: stopping.signal, onError: () => undefined };
  await queue.subscription("jobs").run(handle, options);
  return (1000 * freeCount) / (performance.now() - startMs);
}

/** So many records behind one key, and as many again that are due at random in the next days. */
async function burden(queue: Millrace, count: number): Promise<void> {
  const jobs = queue.subscription("jobs");
  await jobs.update({ deadLetter: null });
  const topic = queue.topic("jobs");
  await topic.sendAll(generate(count, () => ({ key: "stuck" })));
  await topic.sendAll(
    generate(count, (key) => ({ key, delayMs: Math.ceil((1 + Math.random()) * DAY_MS) })),
  );
  const isScanned = async () => (await jobs.describe()).delayed === count;
  await waitFor("the subscription has seen them all", isScanned, 600_000);
}

export function stuckKey(count: number): Scenario {
  const freeCount = 300_000;
  return () =>
    withQueue(async (queue, cluster) => {
      const rates = async () => {
        const all = [];
        for (let round = 0; round < 3; round++)
          all.push(await drainRate(queue, overKeys(freeCount), freeCount));
        return percentile(all, 50);
      };
      const resident = () => cluster.brokers.map(({ pid }) => residentBytes(pid));
      await drainRate(queue, overKeys(freeCount), freeCount);
      const [rateBefore, residentBefore] = [await rates(), resident()];
      await burden(queue, count);
      const [rateAfter, residentAfter] = [await rates(), resident()];
      const growth = Math.max(...residentAfter.map((bytes, at) => bytes - residentBefore[at]));
      const { backlog } = await queue.subscription("jobs").describe();
      return [
        { what: "other keys, before", value: rateBefore, unit: "records/s" },
        {
          what: "other keys, after",
          value: (100 * rateAfter) / rateBefore,
          unit: "% of that",
          atLeast: 80,
        },
        {
          what: "the most that a broker grew",
          value: growth / 1e6,
          unit: "MB resident",
          under: 100,
        },
        none("records missing behind the key", Math.abs(backlog - count)),
      ];
    });
}

/** With `count` records due much later, 1,000 a second fall due, after delays of up to 10 s. */
export function dueRecords(count: number): Scenario {
  return ({ seconds = 20 }) =>
    withQueue(async (queue) => {
      await burden(queue, count);
      const latesMs: number[] = [];
      const handle = ({ key, value }) => {
        if (key === "stuck") throw new Error("It never works.");
        latesMs.push(Date.now() - value);
      };
      const running = queue
        .subscription("jobs")
        .run(handle, { concurrency: 100, onError: () => undefined });
      for (let round = 0; round < 100 * seconds; round++) {
        const dueTimes = range(10).map(() => Date.now() + Math.ceil(100 + Math.random() * 9900));
        await Promise.all([
          queue.topic("jobs").sendAll(dueTimes.map((value) => ({ value, deliverAt: value }))),
          sleep(10),
        ]);
      }
      await waitFor("all have come", () => latesMs.length >= 1000 * seconds);
      await queue.close();
      await running;
      return [
        { what: "from due to the handler, p50", value: percentile(latesMs, 50), unit: "ms" },
        { what: "p99", value: percentile(latesMs, 99), unit: "ms", under: 250 },
        none("records that came early", latesMs.filter((lateMs) => lateMs < 0).length),
      ];
    });
}
