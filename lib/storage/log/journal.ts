import { MIB } from "#core/protocol/limits.ts";
import { type PartitionId, partitionKey } from "#core/protocol/state.ts";
import { type Cancel, every, nextTurn } from "#core/runtime/clock.ts";
import type { DiskFile } from "#core/runtime/disk.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { Coalescer, mapConcurrently } from "#core/runtime/tasks.ts";
import { encodeEntries, type JournalEntry, type PlacedBatch } from "./journal-entries.ts";
import { JOURNAL_PATHS, JournalFile } from "./journal-file.ts";

/** A log, as the journal sees it. */
export interface JournalUser {
  readonly id: PartitionId;
  /** Told of each batch that it added. With a copy, the batch is durable. */
  journaled(batch: PlacedBatch, copy: Uint8Array | undefined): void;
  /** Makes all that it has added durable in its own files. */
  writeBack(): Promise<void>;
}

export interface JournalTerms {
  /** The release before would not know to recover from it. */
  isAllowed(): boolean;
  diskBytes(): number;
}

interface Addition extends JournalEntry {
  readonly user: JournalUser;
}

/** One use of one file, from its reset to the next. */
interface Generation {
  readonly file: JournalFile;
  /** By `partitionKey`. */
  readonly users: Map<string, JournalUser>;
  readonly wipedAtMs: number;
  firstUsedAtMs?: number;
}

const FILE_LIMIT_BYTES = 8 * MIB;
/** Both files together stay well within the disk's reserve. */
const FILE_SHARE_OF_DISK = 1 / 256;
const TICK_MS = 1000;
/** Each log costs a sync when a generation ends, so one with many lasts longer. */
const LIFETIME_PER_LOG_MS = 10;
/** A void record would otherwise stay until traffic overwrites it, and outlast its own erasure. */
const WIPE_INTERVAL_MS = 30_000;
/** They share the disk with the journal's own writes, which somebody is waiting for. */
const WRITE_BACKS_AT_ONCE = 2;

/**
 * Makes the small batches of all of a broker's logs durable with one write. Its two files take
 * turns: while one is written, the logs move the other's batches into their segments.
 */
export class Journal {
  /** The first is in use. With none, logs write to their segments. */
  private readonly ready: Generation[] = [];
  /** Oldest first. */
  private readonly ended: Generation[] = [];
  private readonly recyclings = new Coalescer(() => this.recycle());
  private additions: Addition[] = [];
  private writing: Promise<void> | undefined;
  private stopTicking: Cancel | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs" | "disk" | "logger">,
    private readonly terms: JournalTerms,
  ) {}

  /** `recoverJournal` must have run. */
  start(): Promise<void> {
    this.stopTicking = every(this.runtime.clock, TICK_MS, () => this.tick());
    return this.recycleQuietly();
  }

  /** The user must not be closed. Batches of one turn, or that come during a write, share a write. */
  add(user: JournalUser, batch: PlacedBatch): void {
    if (this.ready.length === 0) return user.journaled(batch, undefined);
    this.additions.push({ id: user.id, batch, user });
    this.writing ??= this.writeAll();
  }

  /**
   * ▲ Resolves once a closed log's segments hold all its batches, and the journal none. A recovery
   * would otherwise write them again, over whatever has taken their place.
   */
  async release(id: PartitionId): Promise<void> {
    const key = partitionKey(id);
    const holds = (generation?: Generation) => generation?.users.has(key);
    this.additions = this.additions.filter((addition) => partitionKey(addition.id) !== key);
    if (holds(this.ready[0])) this.endGeneration();
    if (this.ended.some(holds)) await this.recyclings.run();
  }

  /** Leaves the next start nothing to do, if it can. */
  async close(): Promise<void> {
    this.stopTicking?.();
    await this.writing;
    if (this.ready[0]?.users.size) this.endGeneration();
    await this.recycleQuietly();
    for (const { file } of [...this.ready, ...this.ended]) await file.close().catch(expectFailure);
  }

  private async writeAll(): Promise<void> {
    do {
      await nextTurn(this.runtime.clock);
      const { additions } = this;
      this.additions = [];
      const { record, copies } = encodeEntries(additions);
      const isDurable = await this.write(additions, record);
      additions.forEach(({ user, batch }, at) =>
        user.journaled(batch, isDurable ? copies[at] : undefined),
      );
    } while (this.additions.length > 0);
    this.writing = undefined;
  }

  private async write(additions: readonly Addition[], record: Uint8Array): Promise<boolean> {
    if (this.ready[0]?.users.size && !this.ready[0].file.fits(record)) this.endGeneration();
    const [generation] = this.ready;
    if (!generation?.file.fits(record)) return false;
    generation.firstUsedAtMs ??= this.runtime.clock.monotonicMs();
    for (const { id, user } of additions) generation.users.set(partitionKey(id), user);
    try {
      await generation.file.append(record);
      return true;
    } catch (error) {
      this.report(error);
      if (generation === this.ready[0]) this.endGeneration();
      return false;
    }
  }

  private tick(): void {
    const [current] = this.ready;
    const ageMs = this.runtime.clock.monotonicMs() - (current?.firstUsedAtMs ?? Infinity);
    // Without the other file, writes would have none until this one is recycled.
    const hasSpare = this.ready.length > 1;
    const isOld = current && ageMs >= current.users.size * LIFETIME_PER_LOG_MS;
    if (!hasSpare) void this.recycleQuietly();
    else if (isOld || this.ready.some((one) => this.isWipeDue(one))) this.endGeneration();
  }

  private isWipeDue({ file, wipedAtMs }: Generation): boolean {
    return !file.isBlank && this.runtime.clock.monotonicMs() - wipedAtMs >= WIPE_INTERVAL_MS;
  }

  private endGeneration(): void {
    this.ended.push(...this.ready.splice(0, 1));
    void this.recycleQuietly();
  }

  private async recycle(): Promise<void> {
    if (this.ready.length + this.ended.length === 0 && this.terms.isAllowed())
      await this.makeFiles();
    for (let generation; (generation = this.ended[0]);) {
      const { file, users } = generation;
      await file.idle();
      // ▲ Until then, the journal has the only durable copy.
      await mapConcurrently([...users.values()], WRITE_BACKS_AT_ONCE, (user) => user.writeBack());
      await file.reset();
      if (this.isWipeDue(generation)) await file.wipe();
      const wipedAtMs = file.isBlank ? this.runtime.clock.monotonicMs() : generation.wipedAtMs;
      this.ended.shift();
      this.ready.push({ file, users: new Map(), wipedAtMs });
    }
  }

  private async makeFiles(): Promise<void> {
    const { disk, codecs } = this.runtime;
    const limitBytes = () =>
      Math.min(FILE_LIMIT_BYTES, Math.floor(this.terms.diskBytes() * FILE_SHARE_OF_DISK));
    const files: DiskFile[] = [];
    try {
      for (const path of JOURNAL_PATHS) files.push(await disk.open(path, { syncsWrites: true }));
      await disk.syncDirectory(".");
    } catch (error) {
      for (const file of files) await file.close().catch(expectFailure);
      throw error;
    }
    for (const file of files) {
      const blank = new JournalFile(file, codecs.crc32c, limitBytes);
      this.ended.push({ file: blank, users: new Map(), wipedAtMs: 0 });
    }
  }

  /** The next tick tries again. */
  private recycleQuietly(): Promise<void> {
    return this.recyclings.run().catch((error: unknown) => this.report(error));
  }

  private report(error: unknown): void {
    expectFailure(error);
    this.runtime.logger.warn("the journal is held up", { reason: error.message });
  }
}
