import { KIB, MAX_REQUEST_RECORDS } from "#core/protocol/limits.ts";
import { BATCH_HEADER_BYTES } from "#core/records/batch-header.ts";
import type { RecordFields } from "#core/records/record.ts";
import type { Deadline } from "#core/runtime/clock.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import type { Platform } from "../options.ts";
import type { BufferPool } from "./buffer-pool.ts";
import type { Amount } from "./linger.ts";
import { OpenBatch, splitAmong } from "./open-batch.ts";
import type { RecordRange, Position, Receipt } from "./receipt.ts";
import { type Outgoing, type BatchOffsets, Sequencer } from "./sequencer.ts";

const BATCH_BYTES = 512 * KIB;
const BATCH_RECORDS = MAX_REQUEST_RECORDS / 2;
/** About what a batch adds to each record. */
const FRAMING_BYTES = 16;
/** A batch that is not full waits while this many of its partition's are unanswered. */
const EARLY_BATCHES = 2;
const NOTHING: Amount = { sizeBytes: 0, recordCount: 0 };

export interface QueueOwner {
  readonly platform: Platform;
  readonly buffers: BufferPool;
  /** The serial of the newest call. */
  readonly latestSerial: number;
  /** Gives nothing if the batch goes as it is. */
  pack(plain: Uint8Array): Promise<Uint8Array> | undefined;
  /** For the retries of a batch that is finished now. */
  newDeadline(): Deadline;
  /** The queue holds this many bytes more, or fewer. */
  held(changeBytes: number): void;
  /** The queue may have something to send. */
  wake(queue: PartitionQueue): void;
}

/**
 * One partition's records, from being taken to having an outcome. When the topic grows, new queues
 * succeed it. They send nothing until each of its batches is stored, or has been passed on to them.
 */
export class PartitionQueue {
  readonly sequencer: Sequencer;
  /** Nothing is sent before this moment. */
  pausedUntilMs = 0;
  private draft: OpenBatch | undefined;
  private heirs: PartitionQueue[] = [];
  private expectedBytes = 256;
  /** Calls made before a failure was reported cannot know of it, and must not overtake it. */
  private lastFailure: { readonly error: MillraceError; readonly serial: number } | undefined;

  constructor(
    readonly partition: number,
    /** What its records were routed by. */
    readonly partitionCount: number,
    private readonly owner: QueueOwner,
    private predecessor?: PartitionQueue | undefined,
  ) {
    predecessor?.heirs.push(this);
    this.lastFailure = predecessor?.lastFailure;
    this.sequencer = new Sequencer(owner.platform, {
      acknowledged: (batch, placement) => {
        owner.held(-batch.sizeBytes);
        owner.buffers.give(batch.plain);
        this.acknowledge(batch.claims, placement);
      },
      failed: (batch, error, written) => {
        owner.held(-batch.sizeBytes);
        for (const { receipt, count, firstIndex } of batch.claims) {
          receipt.fail(count, firstIndex, error, written);
        }
      },
      gaveUp: (error) => this.refuseUnsent(error),
    });
  }

  get idle(): boolean {
    return !this.draft && this.sequencer.length === 0;
  }

  get gathered(): Amount {
    return this.draft?.builder ?? NOTHING;
  }

  /** Whether a record of this size would join the batch that is gathering. */
  private fits(sizeBytes: number): boolean {
    const builder = this.draft?.builder;
    if (!builder || builder.recordCount === BATCH_RECORDS) return false;
    return builder.sizeBytes + sizeBytes + FRAMING_BYTES <= BATCH_BYTES;
  }

  append(fields: RecordFields, sizeBytes: number, receipt: Receipt, pin?: number): void {
    const { lastFailure, owner } = this;
    if (lastFailure && receipt.serial <= lastFailure.serial) throw lastFailure.error;
    const draft = this.draft && this.fits(sizeBytes) ? this.draft : this.startBatch();
    const bytesBefore = draft.builder.sizeBytes;
    draft.add(fields, receipt, receipt.count++, pin);
    owner.held(draft.builder.sizeBytes - bytesBefore);
  }

  /** Deals with what the latest answers, or the passing of time, have decided. */
  advance(): void {
    if (this.heirs.length > 0 && this.sequencer.isOutgrown) this.bequeath();
    this.sequencer.advance();
  }

  mayFinishEarly(nowMs: number): boolean {
    return this.draft !== undefined && this.sequencer.length < EARLY_BATCHES && this.maySend(nowMs);
  }

  finishEarly(): void {
    const batch = this.finishBatch();
    if (batch) batch.isEarly = true;
  }

  /** The batch to send next, if any may go now. */
  peek(nowMs: number): Outgoing | undefined {
    return this.maySend(nowMs) ? this.sequencer.peek() : undefined;
  }

  /** Fails every record that has no outcome yet, the oldest first. */
  abandon(error: MillraceError): void {
    if (this.predecessor && this.isHeldBack()) this.predecessor.abandon(error);
    else this.sequencer.giveUp(error);
  }

  private maySend(nowMs: number): boolean {
    return nowMs >= this.pausedUntilMs && !this.isHeldBack();
  }

  private isHeldBack(): boolean {
    if (this.predecessor?.idle && !this.predecessor.isHeldBack()) this.predecessor = undefined;
    return this.predecessor !== undefined;
  }

  private bequeath(): void {
    const { heirs, owner } = this;
    this.finishBatch();
    const shares = heirs.map((): Outgoing[] => []);
    for (const batch of this.sequencer.surrender()) {
      owner.held(-batch.sizeBytes);
      // Only an unclean election can keep a batch and lose the one before it.
      if (batch.placement) this.acknowledge(batch.claims, batch.placement);
      else for (const [index, part] of splitAmong(heirs, batch)) shares[index]?.push(part);
    }
    for (const [index, heir] of heirs.entries()) heir.inherit(shares[index] ?? []);
  }

  private inherit(batches: readonly Outgoing[]): void {
    this.sequencer.prepend(batches);
    for (const batch of batches) {
      this.owner.held(batch.sizeBytes);
      this.pack(batch);
    }
    this.owner.wake(this);
  }

  private acknowledge(
    claims: readonly RecordRange[],
    { offset, duplicates = [] }: BatchOffsets,
  ): void {
    const { partition } = this;
    let [index, passed] = [0, 0];
    for (const { receipt, count } of claims) {
      const [firstIndex, original = 0, home = partition] = duplicates[passed] ?? [];
      const position: Position =
        firstIndex === index
          ? { partition: home, offset: original, duplicate: true }
          : { partition, offset: offset + index };
      const passedBefore = passed;
      index += count;
      while ((duplicates[passed]?.[0] ?? Infinity) < index) passed++;
      receipt.acknowledge(count, passed - passedBefore, position);
    }
  }

  private startBatch(): OpenBatch {
    const { owner } = this;
    this.finishBatch();
    const draft = (this.draft = new OpenBatch(this.expectedBytes, owner.buffers));
    owner.held(draft.builder.sizeBytes);
    owner.wake(this);
    return draft;
  }

  private finishBatch(): Outgoing | undefined {
    const { draft, owner } = this;
    if (!draft) return undefined;
    const batch = draft.finish(owner.newDeadline());
    this.draft = undefined;
    this.expectedBytes = Math.min(BATCH_BYTES - BATCH_HEADER_BYTES, batch.sizeBytes);
    this.sequencer.push(batch);
    this.pack(batch);
    return batch;
  }

  private pack(batch: Outgoing): void {
    const { owner } = this;
    const packing = owner.pack(batch.plain);
    if (!packing) batch.bytes = batch.plain;
    void packing?.then((compressed) => {
      batch.bytes = compressed;
      owner.wake(this);
    });
  }

  private refuseUnsent(error: MillraceError): void {
    const { draft, owner } = this;
    this.lastFailure = { error, serial: owner.latestSerial };
    owner.held(-(draft?.builder.sizeBytes ?? 0));
    this.draft = undefined;
    for (const { receipt, count, firstIndex } of draft?.claims ?? [])
      receipt.fail(count, firstIndex, error, "no");
    for (const heir of this.heirs) heir.sequencer.giveUp(error);
  }
}
