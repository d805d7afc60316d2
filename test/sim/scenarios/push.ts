import type { PushEvent } from "#core/protocol/push-event.ts";
import { stateTopicOf } from "#core/protocol/subscriptions.ts";
import { range } from "#core/runtime/collections.ts";
import { demand } from "../checks/violation.ts";
import type { Trial } from "../trial.ts";
import { type Scenario, TOPIC, write } from "./stage.ts";

const NAME = "billing";
const PATH = `/v1/subscriptions/${NAME}`;
const STATE = stateTopicOf(NAME);
const TIMEOUT_MS = 4000;
const REFUSALS = ["function_throttled", "function_forbidden", "lambda_unavailable"];

/** A function that judges what it is given. Records are known by their offsets. */
class Billing {
  readonly handled = new Set<number>();
  /** An event with one of these fails, in one of the ways in which a function can. */
  readonly poison = new Set<number>();
  workMs = () => this.trial.random.spread(1, TIMEOUT_MS - 100);
  private readonly busyKeys = new Set<string>();
  private readonly lastOffsets = new Map<string, number>();

  static async subscribe(trial: Trial, push: { concurrency: number; maxRecords?: number }) {
    const billing = new Billing(trial, push.concurrency);
    const handler = (event) => {
      trial.detach((async () => billing.judge(event))());
      return billing.handle(event);
    };
    trial.world.lambda.functions.set(NAME, { handler, timeoutMs: TIMEOUT_MS });
    await trial.createTopic(TOPIC, { partitions: 1 });
    const settings = { leaseMs: 1000, maxAttempts: 1, backoff: { firstMs: 10, mostMs: 10 } };
    const request = { name: NAME, topic: TOPIC, push: { lambda: NAME, ...push }, ...settings };
    await trial.insist(["POST", "/v1/subscriptions", request]);
    return billing;
  }

  private constructor(
    private readonly trial: Trial,
    private readonly concurrency: number,
  ) {}

  /** Waits until all are settled. Each was then handled, or else is poison and a dead letter. */
  async finish(): Promise<void> {
    const { trial, handled, poison } = this;
    const isDone = async () => (await trial.insist(["GET", PATH])).body.backlog === 0;
    await trial.world.until("all are settled", isDone, 600_000);
    const offsets = (await trial.world.readAll(TOPIC)).map(({ offset }) => offset);
    const dead = (await trial.world.readAll(`${NAME}.dead`)).map(({ headers }) =>
      Number(Object.fromEntries(headers)["dead-letter.offset"]),
    );
    const innocent = dead.filter((offset) => !poison.has(offset));
    demand(innocent.length === 0, "a record dies only alone", () => `[${innocent}] died`);
    const missed = offsets.filter((offset) => !handled.has(offset) && !dead.includes(offset));
    demand(missed.length === 0, "every record is handled", () => `[${missed}] were not`);
    trial.count("records pushed", offsets.length);
  }

  private judge({ Records }: PushEvent): void {
    const { openCount } = this.trial.world.lambda;
    demand(openCount <= this.concurrency, "concurrency is bounded", () => `${openCount} are open`);
    for (const { attributes, millrace } of Records) {
      const key = attributes.MessageGroupId;
      demand(!this.busyKeys.has(key), "a lease holds", () => `${key} is in two invocations`);
      const last = this.lastOffsets.get(key) ?? 0;
      demand(
        last <= millrace.offset,
        "a key keeps its order",
        () => `${millrace.offset} of ${key}`,
      );
      this.busyKeys.add(key);
      this.lastOffsets.set(key, millrace.offset);
    }
  }

  private async handle({ Records }: PushEvent): Promise<unknown> {
    const { world, random } = this.trial;
    await world.simulation.scheduler.sleep(this.workMs());
    for (const { attributes } of Records) this.busyKeys.delete(attributes.MessageGroupId);
    const offsets = Records.map(({ millrace }) => millrace.offset);
    if (!offsets.some((offset) => this.poison.has(offset))) {
      return offsets.forEach((offset) => this.handled.add(offset));
    }
    return random.pick<() => unknown>([
      () => Promise.reject(new Error("poison")),
      () => new Promise(() => undefined),
      () => "<html>",
      () => ({ batchItemFailures: [{ itemIdentifier: "nobody" }] }),
      () => ({
        batchItemFailures: Records.map(({ messageId }) => ({ itemIdentifier: messageId })),
      }),
    ])();
  }
}

const keysOf = (count: number) => range(count).map((index) => `key-${index}`);

export const PUSH = {
  /** Brokers die and stop, Lambda refuses and loses invocations, and some records are poison. */
  async "push-under-faults"(trial) {
    const { world, random } = trial;
    const billing = await Billing.subscribe(trial, { concurrency: random.integer(1, 8) });
    for (const offset of range(40)) if (random.chance(0.15)) billing.poison.add(offset);
    for (let round = 0; round < 4; round++) {
      await write(
        trial,
        range(10).map(() => `key-${random.integer(1, 8)}`),
      );
      await world.sleep(random.spread(1, 2000));
      const node = random.chance(0.7) ? world.leaderOf(STATE)! : random.pick(world.brokers);
      world.lambda.failure = random.pick([undefined, "invocation_lost", ...REFUSALS]);
      await random.pick([() => node.kill(), () => node.cutPower(), () => node.terminate()])();
      await world.sleep(random.spread(100, 3000));
      world.lambda.failure = undefined;
      await trial.revive(node);
      await world.until("all are in sync", () => world.partitionItem(STATE).isr.length === 3);
    }
    await billing.finish();
  },

  /** Its successor finds leases, and records of other keys that wait for a place. */
  async "dispatcher-dies-during-invocations"(trial) {
    const { world } = trial;
    const billing = await Billing.subscribe(trial, { concurrency: 2, maxRecords: 2 });
    billing.workMs = () => TIMEOUT_MS - 100;
    await write(trial, keysOf(8));
    await world.until("both are open", () => world.lambda.openCount === 2);

    world.leaderOf(STATE)!.kill();
    await billing.finish();
  },

  /** Nothing that it writes reaches its followers. */
  async "dispatcher-dies-before-a-push-is-saved"(trial) {
    const { world } = trial;
    const billing = await Billing.subscribe(trial, { concurrency: 2 });
    billing.workMs = () => TIMEOUT_MS - 100;
    await write(trial, ["first"]);
    await world.sleep(TIMEOUT_MS);
    await trial.insist(["PATCH", PATH, { paused: true }]);
    await write(trial, ["a"]);
    await world.sleep(500);
    const dispatcher = world.leaderOf(STATE)!;
    const repair = world.isolate(dispatcher);
    trial.detach(trial.attempt("PATCH", PATH, { paused: false }, { via: dispatcher }));
    await world.sleep(400);

    dispatcher.kill();
    // What it sent before it died would still bring the lease to its successor.
    await world.until("it has a successor", () => {
      return ![undefined, dispatcher].includes(world.leaderOf(STATE));
    });
    repair();
    await billing.finish();
  },

  async "invocation-is-lost"(trial) {
    const { world } = trial;
    const billing = await Billing.subscribe(trial, { concurrency: 2 });
    billing.workMs = () => TIMEOUT_MS - 100;
    world.lambda.failure = "invocation_lost";
    await write(trial, ["a"]);
    await world.until("it runs", () => world.lambda.openCount === 1);

    world.lambda.failure = undefined;
    await billing.finish();
  },

  async "poison-among-good-records"(trial) {
    const billing = await Billing.subscribe(trial, { concurrency: 1 });
    for (const offset of range(8)) billing.poison.add(10 * offset + 3);
    await write(trial, keysOf(80));

    await billing.finish();
  },
} satisfies Record<string, Scenario>;
