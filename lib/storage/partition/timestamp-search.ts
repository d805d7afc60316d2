import pLimit from "p-limit";
import { LRUCache } from "lru-cache";
import { rpcFailure } from "#cluster/rpc/errors.ts";
import type { InEpoch, RequestOf } from "#cluster/rpc/messages.ts";
import { failure } from "#core/protocol/errors.ts";
import { KIB } from "#core/protocol/limits.ts";
import { partitionKey, type OffsetRange } from "#core/protocol/state.ts";
import { readBatchHeader } from "#core/records/batch-header.ts";
import { readRecords } from "#core/records/batch-reader.ts";
import { Deadline, nextTurn } from "#core/runtime/clock.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { Replicas } from "../replication/replicas.ts";
import type { Tier } from "../tiering/tier.ts";
import type { Leaders } from "./leaders.ts";
import type { OffsetLookup } from "./offset-lookup.ts";

export interface TimestampSearchParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs">;
  readonly leaders: Leaders;
  readonly offsetLookup: Pick<OffsetLookup, "boundsIn">;
  readonly replicas: Pick<Replicas, "get">;
  readonly tier: Pick<Tier, "boundsOf" | "read" | "skipOlder">;
}

/** The offsets to look through. They are all committed. */
export interface SearchRange extends InEpoch, OffsetRange {
  readonly committedOnly: boolean;
  readonly deadline: Deadline;
}

export interface FoundRecord {
  readonly offset: number;
  readonly timestampMs: number;
  readonly leaderEpoch: number;
}

interface Progress {
  readonly timestampMs: number;
  /** No record below has that timestamp or a later one. */
  readonly offset: number;
}

const READ_BYTES = 256 * KIB;
/** Below the timeout of the call. A search that is retried goes on where it stopped. */
const SEEK_TIMEOUT_MS = 3000;
const SEARCHES_AT_ONCE = 4;
const SEARCHES_REMEMBERED = 1024;

/**
 * Finds records by their own timestamps, which come in any order, in the partitions that this
 * broker leads. Segments, blocks and batches each have a bound, so nearly all are passed unread.
 */
export class TimestampSearch {
  private readonly limit = pLimit(SEARCHES_AT_ONCE);
  /** What release 0.1.0 stored has no bounds. A search of much of that goes on when it is retried. */
  private readonly unfinished = new LRUCache<string, Progress>({ max: SEARCHES_REMEMBERED });

  constructor(private readonly parts: TimestampSearchParts) {}

  async seek({ timeMs, ...term }: RequestOf<"seekTimestamp">) {
    const { runtime, offsetLookup } = this.parts;
    const deadline = new Deadline(runtime.clock, SEEK_TIMEOUT_MS);
    const bounds = await offsetLookup.boundsIn(term, { confirm: true });
    if (!bounds.settled) {
      throw failure("leader_unavailable", "Its new leader cannot tell yet where the log ends.");
    }
    const [from, to] = [bounds.startOffset, Math.max(bounds.startOffset, bounds.stableOffset)];
    const found = await this.first({ ...term, from, to, committedOnly: true, deadline }, timeMs);
    return { offset: found?.offset ?? to };
  }

  /** The first record with this timestamp or a later one. */
  first(range: SearchRange, timestampMs: number): Promise<FoundRecord | undefined> {
    return this.limit(async () => {
      const key = `${partitionKey(range)} ${range.committedOnly}`;
      const known = this.unfinished.get(key);
      let offset = known && known.timestampMs <= timestampMs ? known.offset : 0;
      try {
        for await (const step of this.scan(
          { ...range, from: Math.max(offset, range.from) },
          () => timestampMs,
        )) {
          if (step.found) return step.found;
          offset = step.nextOffset;
        }
        return undefined;
      } catch (error) {
        this.unfinished.set(key, { timestampMs, offset });
        throw error;
      }
    });
  }

  /** The first of the records with the largest timestamp. */
  largest(range: SearchRange): Promise<FoundRecord | undefined> {
    return this.limit(async () => {
      // The last record is nearly always close to it, and then rules out all the older segments.
      let leastMs = 0;
      let best: FoundRecord | undefined;
      for (let reach = 1; leastMs === 0 && reach < range.to - range.from; reach *= 16) {
        for await (const { found } of this.scan(
          { ...range, from: range.to - reach },
          () => leastMs,
        )) {
          leastMs = found?.timestampMs ?? leastMs;
        }
      }
      for await (const { found } of this.scan(range, () => leastMs)) {
        best = found ?? best;
        if (found) leastMs = found.timestampMs + 1;
      }
      return best;
    });
  }

  /** Yields each record that is late enough when it is reached, and its progress in between. */
  private async *scan(
    range: SearchRange,
    leastMs: () => number,
  ): AsyncGenerator<{ found?: FoundRecord; nextOffset: number }> {
    const { clock, codecs } = this.parts.runtime;
    for (let offset = range.from; offset < range.to; await nextTurn(clock)) {
      if (range.deadline.passed) throw failure("unavailable", "The search is taking long. Retry.");
      const { batches, nextOffset } = await this.candidates(range, offset, leastMs());
      for (const batch of batches) {
        const { timestampBoundMs, leaderEpoch } = readBatchHeader(batch);
        if (timestampBoundMs < leastMs()) continue;
        const record = await readRecords(batch, codecs, offset);
        while (record.next()) {
          const { offset, timestampMs } = record;
          if (timestampMs < leastMs()) continue;
          yield { found: { offset, timestampMs, leaderEpoch }, nextOffset: offset + 1 };
        }
      }
      offset = nextOffset;
      yield { nextOffset };
    }
  }

  /** The next batches that may hold so late a record. It always gets further. */
  private async candidates(range: SearchRange, offset: number, timestampMs: number) {
    const { leaders, replicas, tier } = this.parts;
    const { topicId, partition, epoch, to: endOffset, committedOnly } = range;
    const { log } = await leaders.require(range);
    const { startOffset, compactedOffset } = tier.boundsOf(range);
    if (offset < startOffset) return { batches: [], nextOffset: startOffset };
    const isTiered = offset < Math.max(log.evictedOffset, compactedOffset);
    const nextOffset = await (isTiered
      ? tier.skipOlder(range, offset, timestampMs)
      : log.skipOlder(offset, timestampMs));
    if (nextOffset > offset) return { batches: [], nextOffset };
    // Only a gap can lie behind the log's end.
    if (!isTiered && offset >= log.endOffset) return { batches: [], nextOffset: endOffset };
    const request = {
      topicId,
      partition,
      epoch,
      offset,
      endOffset,
      committedOnly,
      maxBytes: READ_BYTES,
    };
    const slice = await (isTiered ? tier.read(request) : replicas.get(range)?.fetch(request));
    if (slice) return slice;
    throw rpcFailure("not_leader", "Its replica has moved.");
  }
}
