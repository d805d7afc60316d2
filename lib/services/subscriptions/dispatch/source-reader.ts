import type { Run } from "#core/protocol/envelope.ts";
import { MAX_READ_RECORDS, MIB } from "#core/protocol/limits.ts";
import type { Gap } from "#core/protocol/reads.ts";
import type { OffsetRange } from "#core/protocol/state.ts";
import { RecordReader } from "#core/records/batch-reader.ts";
import { CODEC_NAMES, unpackRecords } from "#core/records/compression.ts";
import { letterIdOf } from "#core/records/dead-letter.ts";
import { dueTimeMs } from "#core/records/due.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { Deadline, nextTurn } from "#core/runtime/clock.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { IdHasher } from "#storage/log/id-hash.ts";
import { BatchPage } from "../../reads/pages.ts";
import type { FetchRequest, FetchResult } from "../../reads/poll.ts";
import type { PositionReader } from "../../reads/position-reader.ts";
import type { TopicPosition } from "../../reads/track.ts";
import type { Entry, Source } from "../state/model.ts";
import { type BatchCache, type CachedBatch, CachedBody } from "./batch-cache.ts";
import { moved } from "./obstacles.ts";

export const PAGE_BYTES = MIB;
/** A walk waits only for a transaction that holds its range back. */
const IDLE_WAIT_MS = 1000;

export type Origin = Pick<Source, "topic" | "topicId" | "partition">;

/** Steps through a batch. The entry of its current record keeps the batch in memory. */
export class BatchWalk extends RecordReader {
  private cached: CachedBatch | undefined;

  constructor(
    private readonly cache: BatchCache,
    private readonly batch: Uint8Array,
    private readonly records: Uint8Array,
    private readonly range: OffsetRange,
  ) {
    super(batch, records, range.from);
  }

  get dueMs(): number {
    return dueTimeMs(this, this.header.appendedAtMs);
  }

  override next(): boolean {
    return super.next() && this.offset < this.range.to;
  }

  entry(key: number): Entry {
    this.cached ??= this.cache.add(this.batch, this.records);
    const { offset, dueMs, header, cached, startPosition } = this;
    const body = new CachedBody(cached, startPosition);
    return { offset, dueMs, appendedAtMs: header.appendedAtMs, key, body };
  }
}

/** How far a walk through a range has come. */
export interface WalkProgress {
  readonly offset: number;
  /** No record beyond was appended earlier. */
  readonly appendedAtMs: number;
  /** Where records that may have been wanted are gone. */
  readonly gaps: readonly Gap[];
}

export interface SourceReaderParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs">;
  readonly positions: Pick<PositionReader, "read">;
  readonly batchCache: BatchCache;
}

/** Reads the logs that a subscription's records come from, and its own. */
export class SourceReader {
  private readonly hasher = new IdHasher();
  private readonly salt: Uint8Array;

  constructor(
    private readonly parts: SourceReaderParts,
    private readonly subscriptionId: string,
    private readonly isOrdered: boolean,
    private readonly signal: CancelSignal,
  ) {
    this.salt = encodeText(subscriptionId);
  }

  /** 52 bits of a hash. Two keys that collide share a line, which costs only parallelism. */
  keyOf({ key }: RecordReader): number {
    if (!this.isOrdered || key.isNull) return 0;
    const hash = this.hasher.record(key, this.salt);
    return ((hash[0] ?? 0) >>> 0) * 2 ** 20 + ((hash[1] ?? 0) >>> 12) + 1;
  }

  /** Whether the record is one that the source gives. */
  isGiven({ redrive }: Source, record: RecordReader): boolean {
    if (!redrive) return true;
    const { only, except } = redrive;
    const isChosen = only?.includes(record.offset) ?? !except?.includes(record.offset);
    return isChosen && this.isOwnLetter(record);
  }

  isOwnLetter(record: RecordReader): boolean {
    return letterIdOf(record.headers)?.startsWith(`${this.subscriptionId}-`) === true;
  }

  /** One page, in which gaps are stepped over and listed. */
  async read(
    request: Pick<FetchRequest, "positions" | "turn" | "wholeTopic" | "signal">,
    waitMs: number,
  ): Promise<FetchResult & { runs: readonly Run[] }> {
    const { runtime, positions } = this.parts;
    const page = new BatchPage(runtime.codecs, PAGE_BYTES, CODEC_NAMES);
    const rules = { deadline: new Deadline(runtime.clock, waitMs), maxRecords: MAX_READ_RECORDS };
    const result = await positions.read({ onGap: "skip", ...rules, ...request }, page);
    return { runs: page.runs, ...result };
  }

  async open(batch: Uint8Array, range: OffsetRange): Promise<BatchWalk> {
    const { batchCache, runtime } = this.parts;
    return new BatchWalk(batchCache, batch, await unpackRecords(batch, runtime.codecs), range);
  }

  /** Visits every record of a range, or as many pages of it as it takes for `isEnough` to hold. */
  async walk(
    { topic, topicId, partition }: Origin,
    { from, to }: OffsetRange,
    visit: (record: BatchWalk) => void,
    isEnough: (progress: WalkProgress) => boolean = () => false,
  ): Promise<WalkProgress> {
    const { signal } = this;
    const progress = { offset: from, appendedAtMs: 0, gaps: [] as Gap[] };
    let position: TopicPosition = { topic, topicId, partition, offset: from, end: to };
    while (progress.offset < to) {
      if (signal.aborted) throw moved();
      const page = await this.read({ positions: [position], turn: 0, signal }, IDLE_WAIT_MS);
      for (const run of page.runs) {
        for (const batch of run.batches) {
          const record = await this.open(batch, run);
          while (record.next()) visit(record);
          progress.appendedAtMs = record.header.appendedAtMs;
        }
      }
      // A tombstone that compaction has since removed is no more missed than any replaced value.
      progress.gaps.push(...page.skipped.filter(({ reason }) => reason !== "missed_deletes"));
      position = page.positions[0] ?? position;
      progress.offset = position.offset;
      if (isEnough(progress)) break;
      await nextTurn(this.parts.runtime.clock);
    }
    return progress;
  }
}
