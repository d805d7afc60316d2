import { stateTopicOf, type SubscriptionOptions } from "#core/protocol/subscriptions.ts";
import { range } from "#core/runtime/collections.ts";
import type { Trial } from "../trial.ts";
import { JsonWorker } from "../workloads/json-worker.ts";
import { truncate } from "../workloads/truncation.ts";
import { type Scenario, TOPIC, write } from "./stage.ts";

const NAME = "jobs";
const STATE = stateTopicOf(NAME);

async function subscribe(trial: Trial, options: SubscriptionOptions = {}): Promise<JsonWorker> {
  await trial.createTopic(TOPIC, { partitions: 1 });
  return (await JsonWorker.subscribe(trial, NAME, TOPIC, options))!;
}

const receiptsOf = (records) => records.map(({ receipt }) => receipt);

/** Makes a call of the dispatcher while nothing that it writes can reach its followers, and kills it. */
async function loseDispatcherDuring({ world }: Trial, call: (attempt: object) => Promise<unknown>) {
  const dispatcher = world.leaderOf(STATE)!;
  const repair = world.isolate(dispatcher);
  await call({ via: dispatcher, timeoutMs: 200 });
  dispatcher.kill();
  repair();
}

export const SUBSCRIPTIONS = {
  /** A key's first record is out while the topic grows and its later ones go to a new partition. */
  async "blocked-key-across-a-growth"(trial) {
    const worker = await subscribe(trial);
    const keys = range(6).map((index) => `key-${index}`);
    await write(trial, [...keys, ...keys]);
    const first = await worker.receive({ maxRecords: 6 });
    await worker.receive({ maxRecords: 100 });
    await trial.insist(["PATCH", `/v1/topics/${TOPIC}`, { partitions: 4 }]);
    await write(trial, keys);
    await worker.receive({ waitMs: 1000 });

    await worker.settle({ ack: receiptsOf(first) });
    await worker.finish();
  },

  /** A worker sleeps through its lease, and acknowledges a record that another has by then. */
  async "zombie-worker"(trial) {
    const worker = await subscribe(trial, { leaseMs: 1000 });
    await write(trial, ["a"]);
    await write(trial, ["b"], { delayMs: 5000 });
    const stale = await worker.receive();
    await worker.receive({ waitMs: 3000 });

    await worker.settle({ ack: receiptsOf(stale) });
    await worker.finish();
  },

  async "dispatcher-dies-after-a-lease"(trial) {
    const worker = await subscribe(trial);
    await write(trial, ["a"]);
    await trial.world.sleep(2000);

    await loseDispatcherDuring(trial, (attempt) => worker.receive({ maxRecords: 1 }, attempt));
    await worker.finish();
  },

  async "dispatcher-dies-after-an-acknowledgement"(trial) {
    const worker = await subscribe(trial, { leaseMs: 3000 });
    await write(trial, ["a"]);
    const ack = receiptsOf(await worker.receive());

    await loseDispatcherDuring(trial, (attempt) => worker.settle({ ack }, attempt));
    await worker.finish();
  },

  /** A dispatcher wakes without having heard of its successor, and is given one of that one's receipts. */
  async "deposed-dispatcher"(trial) {
    const { world } = trial;
    const worker = await subscribe(trial);
    await worker.receive();
    await world.sleep(2000);
    const old = world.leaderOf(STATE)!;
    const [other] = world.followersOf(STATE);
    const repairs = [world.isolate(old), world.table.cutOff(old.host)];
    old.pause();
    await world.until("another dispatches", () => world.leaderOf(STATE) !== old);
    await write(trial, ["a"]);
    const ack = receiptsOf(
      await world.until("it is received", async () => {
        const records = await worker.receive({}, { via: other });
        return records.length > 0 && records;
      }),
    );

    const settling = worker.settle({ ack }, { via: old, timeoutMs: 3000 });
    await world.sleep(50);
    old.resume();
    await settling;
    for (const repair of repairs) repair();
    await worker.finish();
  },

  /** A dispatcher dies once it has written a letter, whose dedupe id is forgotten at once. */
  async "dispatcher-dies-after-a-dead-letter"(trial) {
    const { world } = trial;
    const worker = await subscribe(trial);
    await trial.insist(["PATCH", `/v1/topics/${NAME}.dead`, { dedupeWindowMs: 1 }]);
    await write(trial, ["a"]);
    const [{ receipt }] = await worker.receive();
    await worker.settle({ reject: [{ receipt }] });
    await world.until(
      "the letter is written",
      async () => (await world.readAll(`${NAME}.dead`)).length > 0,
    );

    world.leaderOf(STATE)!.kill();
    await worker.finish();
  },

  /** Records are truncated away before any worker has had them, and no worker offers to skip. */
  async "truncated-before-received"(trial) {
    const worker = await subscribe(trial);
    await write(trial, ["a", "a", "b"]);
    await truncate(trial, trial.checker.history(TOPIC), 2);

    await worker.finish({ skipsGaps: false });
  },
} satisfies Record<string, Scenario>;
