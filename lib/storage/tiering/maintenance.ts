import { ChangeFeed } from "#cluster/metadata/change-feed.ts";
import { ClusterStore, needsRecovery, type RecoveryNeed } from "#cluster/metadata/cluster-store.ts";
import { ItemStore } from "#cluster/metadata/item-store.ts";
import { TABLE_KEYS, TOPICS } from "#cluster/metadata/table-keys.ts";
import { type PartitionId, partitionKey, type TopicState } from "#core/protocol/state.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { expectFailure, hasCode, type MillraceError } from "#core/runtime/errors.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import { maintenanceClock } from "./maintenance-clock.ts";
import type { TierRuntime } from "./objects.ts";
import { whyOlderThanBucket } from "./old-table.ts";
import { listPointers, type Pointer, shardOf, shardScope } from "./pointer.ts";
import { expire, isExpiryDue } from "./retention.ts";
import { KEY_MAP_BYTES } from "./rewriter.ts";
import { deleteDropped, erase, isErasureDue, isGraceOver, isSweepDue, sweep } from "./sweep.ts";
import { TierWriter } from "./tier-writer.ts";
import { takeTurn, wantsTurn } from "./turn.ts";

export interface MaintenanceOptions {
  /** It starts no work after this. The step under way, some 64 MiB of rewriting, is finished. */
  readonly budgetMs: number;
  /** The memory for one pass of compaction. More keys than fit take more passes. */
  readonly keyMapBytes?: number;
}

export interface MaintenanceFailure extends PartitionId {
  readonly code: string;
  readonly message: string;
}

export interface MaintenanceReport {
  /** How many have anything in the bucket. */
  readonly partitions: number;
  readonly failures: readonly MaintenanceFailure[];
  /** Work was left for the next run. */
  readonly unfinished: boolean;
}

/** A partition, and its topic's name and settings unless that is deleted. */
interface Subject {
  pointer: Pointer;
  readonly name: string | undefined;
  readonly settings: TopicSettings | undefined;
}

const CLEANUPS_AT_ONCE = 8;
/** Of the budget: for the cleanups of one round, and for one partition's turn. */
const SLICE_SHARE = 1 / 4;

/** One run of the maintenance Lambda. It fails only for a silent table or a slow clock. */
export async function runMaintenance(runtime: TierRuntime, options: MaintenanceOptions) {
  return new Run({ ...runtime, clock: await maintenanceClock(runtime) }, options).run();
}

/**
 * A round does the quick cleanups of every partition, and then gives turns at rewriting, first to
 * the partition that has waited longest. Rounds are repeated while work and time are left.
 */
class Run {
  private readonly deadline: Deadline;
  private readonly sliceMs: number;
  private readonly topics: ItemStore<TopicState>;
  private readonly failures = new Map<string, MaintenanceFailure>();
  private readonly unannounced = new Set<string>();

  constructor(
    private readonly runtime: TierRuntime,
    private readonly options: MaintenanceOptions,
  ) {
    this.deadline = new Deadline(runtime.clock, options.budgetMs);
    this.topics = new ItemStore(runtime, ({ name }) => TABLE_KEYS.topic(name));
    this.sliceMs = options.budgetMs * SLICE_SHARE;
  }

  async run(): Promise<MaintenanceReport> {
    for (;;) {
      // ▲ Under an old table, the only copy of a record can look expired, deleted or orphaned.
      const need = await this.findRecoveryNeed();
      if (need) throw needsRecovery(need);
      const subjects = await this.listSubjects();
      const cleanupsDone = await this.doCleanups(subjects);
      const unfinished = !(await this.giveTurns(subjects)) || !cleanupsDone;
      if (unfinished && this.hasSlice) continue;
      return { partitions: subjects.length, failures: [...this.failures.values()], unfinished };
    }
  }

  /** It may run before any broker has noticed, and leaves it to them to flag the cluster. */
  private async findRecoveryNeed(): Promise<RecoveryNeed | undefined> {
    const reason = await whyOlderThanBucket(this.runtime);
    return reason ? { reason } : (await new ClusterStore(this.runtime).load()).needsRecovery;
  }

  private get hasSlice(): boolean {
    return this.deadline.remainingMs > this.sliceMs;
  }

  /** Topics are read last. Each was stored before its pointers, so one not found is deleted. */
  private async listSubjects(): Promise<Subject[]> {
    const pointers = await listPointers(this.runtime);
    const live = (await this.topics.list(TOPICS)).filter(({ phase }) => phase !== "deleted");
    const topics = new Map(live.map((topic) => [topic.id, topic]));
    return pointers.map((pointer) => {
      const { name, settings } = topics.get(pointer.topicId) ?? {};
      return { pointer, name, settings: settings && withDefaults(settings) };
    });
  }

  private async doCleanups(subjects: readonly Subject[]): Promise<boolean> {
    const { clock, random } = this.runtime;
    const deadline = new Deadline(clock, Math.min(this.sliceMs, this.deadline.remainingMs));
    // From a random start, so that no partition is always the one for which time runs out.
    const start = Math.floor(random.fraction() * subjects.length);
    const rotated = [...subjects.slice(start), ...subjects.slice(0, start)];
    await mapConcurrently(rotated, CLEANUPS_AT_ONCE, async (subject) => {
      if (deadline.passed) return;
      await this.attempt(subject, (writer) => this.doCleanupsOf(writer, subject, deadline));
    });
    await this.announce();
    return !deadline.passed;
  }

  private async doCleanupsOf(writer: TierWriter, { settings }: Subject, deadline: Deadline) {
    const { runtime } = this;
    const nowMs = runtime.clock.nowMs();
    if (!settings) {
      if (isErasureDue(writer.pointer, nowMs)) await erase(writer, runtime.table, nowMs, deadline);
      return true;
    }
    if (isGraceOver(writer.pointer, nowMs)) await deleteDropped(writer, nowMs);
    if (isSweepDue(writer.pointer, settings, nowMs)) await sweep(runtime, writer, nowMs, deadline);
    if (isExpiryDue(writer.pointer.summary, settings, nowMs)) {
      await expire(runtime, writer, settings, nowMs);
    }
    return true;
  }

  private async giveTurns(subjects: readonly Subject[]): Promise<boolean> {
    const { runtime, options } = this;
    const queue = subjects.toSorted(
      (one, other) => one.pointer.turn.atMs - other.pointer.turn.atMs,
    );
    let allDone = true;
    for (const subject of queue) {
      const { pointer, name, settings } = subject;
      if (!name || !settings || this.failures.has(partitionKey(pointer))) continue;
      if (!wantsTurn(pointer, settings, runtime.clock.nowMs())) continue;
      if (!this.hasSlice) return false;
      const deadline = new Deadline(runtime.clock, this.sliceMs);
      const limits = {
        deadline,
        keyMapBytes: options.keyMapBytes ?? KEY_MAP_BYTES,
        isStillCompacted: async () =>
          (await this.topics.get(TABLE_KEYS.topic(name)))?.settings.compact === true,
      };
      const work = (writer: TierWriter) => takeTurn(runtime, writer, settings, limits);
      if (!(await this.attempt(subject, work))) allDone = false;
      await this.announce();
    }
    return allDone;
  }

  /** One partition's failure stops no other's work. Says whether this run is done with it. */
  private async attempt(subject: Subject, work: (writer: TierWriter) => Promise<boolean>) {
    const writer = new TierWriter(this.runtime, subject.pointer);
    try {
      return await work(writer);
    } catch (error) {
      expectFailure(error);
      if (hasCode(error, "superseded") || (await writer.hasDropped(error))) return false;
      if (!hasCode(error, "topic_deleted")) this.fail(subject.pointer, error);
      return true;
    } finally {
      if (readersMustHear(subject.pointer, writer.pointer)) {
        this.unannounced.add(shardScope(shardOf(subject.pointer)));
      }
      subject.pointer = writer.pointer;
    }
  }

  private fail({ topicId, partition }: PartitionId, { code, message }: MillraceError): void {
    const id = { topicId, partition };
    this.failures.set(partitionKey(id), { ...id, code, message });
    this.runtime.logger.error("maintenance of a partition failed", {
      ...id,
      code,
      reason: message,
    });
  }

  /** Brokers that never hear of a change find it within a minute by themselves. */
  private async announce(): Promise<void> {
    const scopes = [...this.unannounced];
    this.unannounced.clear();
    await new ChangeFeed(this.runtime).announce(scopes).catch(expectFailure);
  }
}

function readersMustHear({ summary: before }: Pointer, { summary: after }: Pointer): boolean {
  const bounds = ["startOffset", "compactedOffset", "deleteHorizon"] as const;
  return bounds.some((bound) => after[bound] !== before[bound]);
}
