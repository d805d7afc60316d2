import { MIB } from "#core/protocol/limits.ts";
import { BATCH_HEADER_BYTES } from "#core/records/batch-header.ts";
import { RecordReader } from "#core/records/batch-reader.ts";
import type { Clock } from "#core/runtime/clock.ts";
import type { Body } from "../state/model.ts";

const LIMIT_BYTES = 24 * MIB;
/** By then nearly every batch is settled, and would only wait to be pushed out. */
const KEEP_MS = 120_000;
/** What a batch costs beside its records. */
const OVERHEAD_BYTES = 1024;

export class CachedBatch {
  constructor(
    public reader: RecordReader | undefined,
    readonly sizeBytes: number,
    readonly addedAtMs: number,
  ) {}
}

export class CachedBody implements Body {
  constructor(
    private readonly batch: CachedBatch,
    private readonly position: number,
  ) {}

  /** The reader is shared, and moves on with the next call for any record of the batch. */
  read(): RecordReader | undefined {
    return this.batch.reader?.readAt(this.position);
  }
}

/** The batches that a broker's subscriptions have read last. Any other is read again when needed. */
export class BatchCache {
  private readonly oldestFirst = new Set<CachedBatch>();
  private sizeBytes = 0;

  constructor(private readonly clock: Pick<Clock, "monotonicMs">) {}

  /** It keeps a copy, since a view could hold on to a far larger buffer. */
  add(batch: Uint8Array, records: Uint8Array): CachedBatch {
    const header = new Uint8Array(batch.subarray(0, BATCH_HEADER_BYTES));
    const reader = new RecordReader(header, new Uint8Array(records));
    const nowMs = this.clock.monotonicMs();
    const cached = new CachedBatch(reader, records.length + OVERHEAD_BYTES, nowMs);
    this.sizeBytes += cached.sizeBytes;
    for (const old of this.oldestFirst) {
      if (this.sizeBytes <= LIMIT_BYTES && nowMs - old.addedAtMs < KEEP_MS) break;
      this.oldestFirst.delete(old);
      this.sizeBytes -= old.sizeBytes;
      old.reader = undefined;
    }
    this.oldestFirst.add(cached);
    return cached;
  }
}
