import { partitionsKey } from "#cluster/metadata/table-keys.ts";
import type { PartitionItem } from "#core/protocol/state.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { deferred } from "#core/runtime/tasks.ts";
import type { Terms, Write } from "../checks/write.ts";
import type { BrokerNode } from "../cluster/broker-node.ts";
import type { TableWrite } from "../runtime/table.ts";
import type { Trial } from "../trial.ts";
import { JsonReader } from "../workloads/readers.ts";
import { post } from "../workloads/writers.ts";
import type { World, WorldOptions } from "../world.ts";

export const TOPIC = "orders";
export const TOO_LARGE_FOR_THE_JOURNAL = "v".repeat(40_000);

/**
 * Sets up, step by step, what random faults would take long to hit on. A scenario asserts nothing
 * itself, beyond reaching each state that it waits for: the checker judges it, as it does any run.
 */
export type Scenario = ((trial: Trial) => Promise<void>) & { readonly options?: WorldOptions };

/** One request, with a record for each key. */
export function write(trial: Trial, keys: readonly string[], terms: Terms = {}): Promise<void> {
  const stream = `request ${trial.checker.writes.length}`;
  return post(
    trial,
    keys.map((key) => trial.checker.send(TOPIC, stream, { key, value: "v", ...terms })),
  );
}

/** One partition on three brokers, named by the roles that they have at the start. */
export class Stage {
  readonly world: World;
  readonly leader: BrokerNode;
  readonly first: BrokerNode;
  readonly second: BrokerNode;

  static async set(trial: Trial, settings: Partial<TopicSettings> = {}): Promise<Stage> {
    await trial.createTopic(TOPIC, { partitions: 1, ...settings });
    const stage = new Stage(trial);
    await stage.write();
    await stage.until("all are in sync", ({ isr }) => isr.length === 3);
    // Long enough for every replica to have saved the high watermark.
    await trial.world.sleep(300);
    return stage;
  }

  private constructor(private readonly trial: Trial) {
    this.world = trial.world;
    this.leader = this.world.leaderOf(TOPIC)!;
    [this.first, this.second] = this.world.followersOf(TOPIC);
  }

  /** Sends one record, whatever may come of it. */
  async write(via?: { url: string }, timeoutMs?: number, value = "a value"): Promise<Write> {
    const { checker } = this.trial;
    const content = { key: `key-${checker.writes.length}`, value };
    const write = checker.send(TOPIC, `request ${checker.writes.length}`, content);
    await post(this.trial, [write], { via, timeoutMs });
    return write;
  }

  async commit(via?: BrokerNode): Promise<void> {
    await this.world.until("a write is acknowledged", async () => {
      return (await this.write(via)).outcome === "acknowledged";
    });
  }

  /** Has a record acknowledged, and cuts the leader off before it can push the high watermark. */
  async commitUnannounced(): Promise<void> {
    const { world } = this;
    const leader = world.leaderOf(TOPIC)!;
    // The leader's own sync comes last, and it is what commits the record.
    leader.disk.syncLatencyMs = [100, 101];
    const writing = this.write(leader);
    await world.sleep(50);
    for (const follower of world.followersOf(TOPIC)) world.cut(leader, follower);
    const { outcome } = await writing;
    if (outcome !== "acknowledged") throw new Error(`the write's outcome is ${outcome}`);
  }

  async read(via?: BrokerNode): Promise<void> {
    await new JsonReader(this.trial, TOPIC, {}).step({ waitMs: 0, onGap: "skip" }, { via });
  }

  async askLatest(via: BrokerNode): Promise<void> {
    const reader = new JsonReader(this.trial, TOPIC, { from: "latest" });
    await reader.step({ waitMs: 0 }, { via, timeoutMs: 2000 });
  }

  async until(what: string, holds: (item: PartitionItem) => unknown): Promise<void> {
    await this.world.until(what, () => holds(this.world.partitionItem(TOPIC)));
  }

  /** Until every batch is in its segments and in no journal, where a second copy would undo rot. */
  untilWrittenBack(): Promise<void> {
    return this.world.sleep(1500);
  }

  async untilTiered(): Promise<void> {
    const history = this.trial.checker.history(TOPIC);
    await this.world.until("all is tiered", () => history.tier.tieredOffset >= history.floor);
  }

  /** Kills a follower, and waits until the others go on without it. */
  async dropFromIsr(node: BrokerNode): Promise<void> {
    node.kill();
    await this.until(`${node.name} is out of sync`, ({ isr }) => !isr.includes(node.id));
  }

  /** Holds a broker's writes to the partition item in flight, until they are released. */
  holdWritesOf({ host }: BrokerNode): { sent: Promise<unknown>; release: () => void } {
    const [sent, released] = [deferred(), deferred()];
    this.world.table.interceptors.add((write: TableWrite) => {
      const isHeld = write.host === host && write.row.partitionKey.startsWith(partitionsKey(""));
      if (isHeld) sent.resolve();
      return isHeld ? released.promise : undefined;
    });
    return { sent: this.world.simulation.guard(sent.promise), release: released.resolve };
  }

  /** Flips a bit in the last record of a broker's log. */
  rotLastRecord({ disk }: BrokerNode): void {
    const [path, file] = [...disk.files()].findLast(([name]) => name.endsWith(".log"))!;
    disk.rot(path, file.sizeBytes - 2);
  }
}
