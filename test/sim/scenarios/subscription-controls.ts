import { stateTopicOf } from "#core/protocol/subscriptions.ts";
import { range } from "#core/runtime/collections.ts";
import { demand, type Rule } from "../checks/violation.ts";
import type { Trial } from "../trial.ts";
import { type Scenario, TOPIC, write } from "./stage.ts";

const NAME = "jobs";

/** A subscription of one partition, whose records are known by their offsets. */
class Queue {
  private readonly path: string;

  static async create(trial: Trial, name: string): Promise<Queue> {
    const request = { name, topic: TOPIC, leaseMs: 600_000, deadLetter: "letters" };
    await trial.insist(["POST", "/v1/subscriptions", request]);
    return new Queue(trial, name);
  }

  private constructor(
    private readonly trial: Trial,
    private readonly name: string,
  ) {
    this.path = `/v1/subscriptions/${name}`;
  }

  /** Takes all that comes, which must be these records, each once and as a first attempt. */
  async expect(
    offsets: number[],
    rule: Rule,
    outcomeOf: (offset: number) => string | undefined = () => "ack",
  ) {
    const received = [];
    for (
      let records;
      (records = (await this.call("receive", { maxRecords: 1000, waitMs: 200 })).records).length;
    ) {
      received.push(...records);
      const having = (outcome) => records.filter(({ offset }) => outcomeOf(offset) === outcome);
      const ack = having("ack").map(({ receipt }) => receipt);
      await this.call("settle", {
        ack,
        reject: having("reject").map(({ receipt }) => ({ receipt })),
      });
    }
    received.sort((one, other) => one.offset - other.offset);
    const got = received
      .map(({ offset, attempt }) => (attempt === 1 ? offset : `${offset} again`))
      .join();
    demand(
      got === offsets.join(),
      rule,
      () => `${this.name} gave [${got}], and not [${offsets.join()}]`,
    );
  }

  /** The dispatcher's machine fails during the call or just after it. Only a call that fails is repeated. */
  async callAndLoseDispatcher(action: string, request: object): Promise<void> {
    const { trial } = this;
    const { world, random } = trial;
    const topic = stateTopicOf(this.name);
    const dispatcher = world.leaderOf(topic)!;
    const calling = trial.attempt("POST", `${this.path}/${action}`, request);
    await Promise.race([
      calling,
      world.sleep(random.chance(0.25) ? random.spread(0.5, 100) : 2000),
    ]);
    if (random.chance(0.5)) dispatcher.kill();
    else dispatcher.cutPower();
    const answer = await calling;
    if (typeof answer === "string" || answer.status !== 200) await this.call(action, request);
    await trial.revive(dispatcher);
    await world.until("all are in sync", () => world.partitionItem(topic).isr.length === 3);
  }

  private async call(action: string, request: object) {
    return (await this.trial.insist(["POST", `${this.path}/${action}`, request])).body;
  }
}

export const SUBSCRIPTION_CONTROLS = {
  /** Two subscriptions share a dead-letter topic. One redrives and seeks while its dispatchers die. */
  async "redrive-and-seek"(trial) {
    const { random } = trial;
    await trial.createTopic(TOPIC, { partitions: 1 });
    const [jobs, other] = [await Queue.create(trial, NAME), await Queue.create(trial, "other")];
    const all = range(random.integer(2, 12));
    const dead = all.filter((offset) => offset === 0 || random.chance(0.5));
    await write(
      trial,
      all.map(() => `key-${random.integer(1, 4)}`),
    );
    await jobs.expect(all, "every record is handled", (offset) =>
      dead.includes(offset) ? "reject" : "ack",
    );
    await other.expect(all, "every record is handled", () => "reject");

    await jobs.callAndLoseDispatcher("redrive", {});
    await jobs.expect(dead, "a redrive gives back its own letters, once");
    await other.expect([], "a redrive gives back its own letters, once");

    const offset = random.pick(all);
    await jobs.callAndLoseDispatcher("seek", { partition: 0, to: { offset } });
    await jobs.expect(all.slice(offset), "a seek holds");
  },

  /** More records wait behind one key than are kept in memory, also after a failover. */
  async "stuck-key"(trial) {
    await trial.createTopic(TOPIC, { partitions: 1 });
    const jobs = await Queue.create(trial, NAME);
    const count = trial.random.integer(2, 400);
    await write(
      trial,
      range(count).map(() => "stuck"),
    );
    await jobs.expect([0], "a key keeps its order", () => undefined);

    await write(trial, ["a", "a", "b"]);
    await jobs.callAndLoseDispatcher("settle", {});
    await jobs.expect([count, count + 1, count + 2], "a blocked key holds up no other");
  },
} satisfies Record<string, Scenario>;
