// Drives Millrace with its client library, as built for users. The arguments are the brokers' URLs.
import { setTimeout as sleep } from "node:timers/promises";
import { Millrace } from "millrace";
import { waitFor } from "../../../processes/processes.ts";
import type { Order, Outcome } from "../load-protocol.ts";
import { checkStored, OrderedCheck, UnorderedCheck, Values } from "../records.ts";
import { serveOrders, Stopwatch } from "../serve-orders.ts";
import { post } from "./post.ts";

const RECORDS_PER_CLOCK_READ = 256;
const POLL_RECORDS = 10_000;
const url = process.argv.slice(2);

class Sender {
  sent = 0;
  private readonly values: Values;
  private readonly topic;

  constructor(
    queue: Millrace,
    private readonly order: Order,
  ) {
    this.values = Values.of(order.sizeBytes);
    this.topic = queue.topic(order.topic);
  }

  send(count: number): Promise<unknown> {
    return this.topic.sendAll(this.records(this.sent, (this.sent += count)));
  }

  toEveryPartition(): Promise<unknown> {
    return this.send(this.order.partitions);
  }

  async flatOut(watch: Stopwatch): Promise<void> {
    const { count } = await this.topic.sendAll(this.records(this.sent, Infinity, watch));
    this.sent += count;
  }

  async atRate(watch: Stopwatch, rate: number, total: number): Promise<void> {
    const first = this.sent;
    let failure: unknown;
    while (this.sent - first < total && !failure) {
      const due = Math.min(total, Math.floor(watch.seconds * rate) + 1) - (this.sent - first);
      if (due > 0) this.send(due).catch((error) => (failure = error));
      await sleep(1);
    }
    await this.topic.flush();
    if (failure) throw failure;
  }

  private *records(from: number, to: number, watch?: Stopwatch) {
    const { partitions, seconds } = this.order;
    for (let number = from; number < to; number++) {
      if (watch && number % RECORDS_PER_CLOCK_READ === 0 && watch.seconds >= seconds!) return;
      yield { partition: number % partitions, value: this.values.bytes(number) };
    }
  }
}

/** A group's only member. */
class Member {
  firstAtMs = 0;
  onRecord: ((number: number, nowMs: number) => void) | undefined;
  private readonly check: OrderedCheck | UnorderedCheck;
  private readonly running: Promise<void>;
  private awaited: { count: number; reached: () => void } | undefined;

  constructor(queue: Millrace, order: Order) {
    this.check = order.posted ? new UnorderedCheck(order) : new OrderedCheck(order);
    this.running = queue.group(order.group!).runBatches([order.topic], this.handle, {
      maxRecords: POLL_RECORDS,
      onError: (error) => {
        throw error;
      },
    });
    // `reach` throws it.
    this.running.catch(() => undefined);
  }

  async reach(count: number): Promise<void> {
    if (this.check.count >= count) return;
    const reaching = new Promise<void>((reached) => (this.awaited = { count, reached }));
    await Promise.race([reaching, this.running]);
    checkStored(this.check.count, count);
  }

  private readonly handle = (records) => {
    const nowMs = performance.now();
    const { check, onRecord } = this;
    this.firstAtMs ||= nowMs;
    for (const { partition, value } of records) {
      const number = check.accept(partition, value);
      onRecord?.(number, nowMs);
    }
    if (this.awaited && check.count >= this.awaited.count) this.awaited.reached();
  };
}

async function produce(queue: Millrace, order: Order): Promise<Outcome> {
  const sender = new Sender(queue, order);
  await sender.toEveryPartition();
  const watch = new Stopwatch();
  await sender.flatOut(watch);
  return { seconds: watch.stop(), records: sender.sent - order.partitions, stored: sender.sent };
}

async function stream(queue: Millrace, order: Order): Promise<Outcome> {
  const { partitions, rate = 0, seconds } = order;
  const sender = new Sender(queue, order);
  const member = new Member(queue, order);
  await sender.toEveryPartition();
  await member.reach(partitions);
  const latenciesMs = new Float64Array(Math.floor(rate * seconds!));
  const watch = new Stopwatch();
  if (rate > 0) {
    member.onRecord = (number, nowMs) => {
      const index = number - partitions;
      latenciesMs[index] = nowMs - watch.startedAtMs - (index * 1000) / rate;
    };
  }
  await (rate > 0 ? sender.atRate(watch, rate, latenciesMs.length) : sender.flatOut(watch));
  await member.reach(sender.sent);
  const outcome = { seconds: watch.stop(), records: sender.sent - partitions, stored: sender.sent };
  await checkEnd(queue, order, sender.sent);
  latenciesMs.sort();
  const at = (share: number) => latenciesMs[Math.ceil(latenciesMs.length * share) - 1];
  return { ...outcome, p50Ms: at(0.5), p99Ms: at(0.99) };
}

async function read(queue: Millrace, order: Order): Promise<Outcome> {
  const count = order.count!;
  await checkEnd(queue, order, count);
  const watch = new Stopwatch();
  const member = new Member(queue, order);
  await member.reach(count);
  const seconds = (performance.now() - member.firstAtMs) / 1000;
  watch.stop();
  return { seconds, records: count, stored: count };
}

/** The worker keeps four receives of 200 records open, as the peers' do. */
async function work(queue: Millrace, order: Order): Promise<Outcome> {
  const { group: name, topic, count } = order;
  await queue.subscriptions.create(name!, { topic, deadLetter: null });
  const check = new UnorderedCheck(order);
  const stopping = new AbortController();
  let firstAtMs = 0;
  const handle = ({ partition, value }) => {
    firstAtMs ||= performance.now();
    check.accept(partition, value);
    if (check.count === count) stopping.abort();
  };
  const onError = (error) => Promise.reject(error);
  const watch = new Stopwatch();
  await queue
    .subscription(name!)
    .run(handle, { concurrency: 800, signal: stopping.signal, onError });
  const seconds = (performance.now() - firstAtMs) / 1000;
  watch.stop();
  checkStored(count! - (await queue.subscription(name!).describe()).backlog, count!);
  await queue.subscription(name!).delete();
  return { seconds, records: count!, stored: count! };
}

async function failover(queue: Millrace, order: Order): Promise<Outcome> {
  const sender = new Sender(queue, order);
  for (let round = 0; round < 20; round++) await sender.toEveryPartition();
  const watch = new Stopwatch();
  process.kill(order.victimPid!, "SIGKILL");
  await sender.toEveryPartition();
  return { seconds: watch.stop(), records: order.partitions, stored: sender.sent };
}

async function restart(queue: Millrace, order: Order): Promise<Outcome> {
  const sender = new Sender(queue, order);
  sender.sent = order.first!;
  await sender.send(order.count!);
  const watch = new Stopwatch();
  process.kill(order.victimPid!, "SIGKILL");
  // The client's backoff would round the time up to its next attempt.
  await waitFor("the broker", async () => (await fetch(`${url[0]}/v1/health`)).ok, 120_000);
  await sender.toEveryPartition();
  return { seconds: watch.stop(), records: order.partitions, stored: sender.sent };
}

async function checkEnd(queue: Millrace, order: Order, acknowledged: number): Promise<void> {
  const { status } = await queue.topics.describe(order.topic);
  const stored = status.reduce((sum, { endOffset }) => sum + endOffset, 0);
  checkStored(stored, acknowledged);
}

function withClient(action: (queue: Millrace, order: Order) => Promise<Outcome>) {
  return async (order: Order) => {
    // Both clients hold 32 MiB by default. Where Kafka's is given more, so is this one.
    const bufferBytes = Number(order.settings?.["buffer.memory"]) || undefined;
    const queue = new Millrace({ url, direct: true, bufferBytes, compression: "none" });
    const outcome = await action(queue, order);
    await queue.close();
    return outcome;
  };
}

await serveOrders({
  produce: withClient(produce),
  stream: withClient(stream),
  read: withClient(read),
  work: withClient(work),
  failover: withClient(failover),
  restart: withClient(restart),
  post,
});
