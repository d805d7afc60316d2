import type { TopicPartition } from "../protocol/cluster.ts";
import type { PartitionOffset } from "../protocol/groups.ts";
import { backoffMs } from "../runtime/backoff.ts";
import { hasCode } from "../runtime/errors.ts";
import { keyOf } from "./assignment.ts";
import type { Chunk } from "./chunk.ts";
import { deadLetterOf, reportFailure } from "./failures.ts";
import type { GroupSettings } from "./group-options.ts";
import type { Platform } from "./options.ts";
import type { StoredRecord } from "./stored-record.ts";
import type { Transaction, TransactionDraft } from "./transaction.ts";

/** Each partition's records are in order. It may be called again with the same ones. */
export type TransformHandler<T = unknown> = (
  records: readonly StoredRecord<T>[],
  transaction: Transaction,
) => unknown;

/** A record that has failed on its own. */
interface Setback extends PartitionOffset {
  readonly attempts: number;
  readonly retryAtMs: number;
}

/** What goes into one transaction. */
interface Round {
  readonly draft: TransactionDraft;
  /** The first offset of each partition that is left for later. */
  readonly stops: Map<string, number>;
  isFull: boolean;
}

/**
 * Turns a poll's records into a transaction's. A batch that fails is halved until the record at
 * fault stands alone, so that only its partition waits.
 */
export class Transformer {
  private readonly setbacks = new Map<string, Setback>();

  constructor(
    private readonly platform: Platform,
    private readonly settings: GroupSettings,
    private readonly handler: TransformHandler,
  ) {}

  /** The partitions that are backing off, and how long the first still has to. */
  waiting(assigned: readonly TopicPartition[]): { pause: TopicPartition[]; forMs: number } {
    const nowMs = this.platform.clock.monotonicMs();
    const leftMs = (id: TopicPartition) => (this.setbacks.get(keyOf(id))?.retryAtMs ?? 0) - nowMs;
    const pause = assigned.filter((id) => this.setbacks.has(keyOf(id)) && leftMs(id) > 0);
    return { pause, forMs: Math.ceil(Math.min(...pause.map(leftMs))) };
  }

  /** Gives the offsets that the draft covers, or `undefined` if it covers all of the chunks. */
  async fill(draft: TransactionDraft, chunks: readonly Chunk[]) {
    const round: Round = { draft, stops: new Map(), isFull: false };
    const decoded = chunks.map((chunk) => chunk.decode());
    await this.take(decoded.flat(), round);
    if (round.stops.size === 0) return undefined;
    const offsets = new Map<string, PartitionOffset>();
    for (const [index, { topic, partition, nextOffset }] of chunks.entries()) {
      const key = keyOf({ topic, partition });
      const stop = round.stops.get(key) ?? Infinity;
      if ((decoded[index]?.[0]?.offset ?? nextOffset) >= stop) continue;
      offsets.set(key, { topic, partition, offset: Math.min(stop, nextOffset) });
    }
    return [...offsets.values()];
  }

  private async take(offered: readonly StoredRecord[], round: Round): Promise<void> {
    const { draft, stops } = round;
    const records = stops.size > 0 ? offered.filter((it) => !stops.has(keyOf(it))) : offered;
    const [first] = records;
    if (!first) return;
    if (round.isFull) return records.toReversed().forEach((it) => stops.set(keyOf(it), it.offset));
    try {
      await draft.gather((transaction) => this.handler([...records], transaction));
    } catch (error) {
      if (hasCode(error, "too_large") && !draft.isEmpty) {
        round.isFull = true;
        return this.take(records, round);
      }
      if (records.length === 1) return this.failed(first, error, round);
      const half = records.length >> 1;
      await this.take(records.slice(0, half), round);
      await this.take(records.slice(half), round);
    }
  }

  private async failed(record: StoredRecord, error: unknown, { draft, stops }: Round) {
    const { platform, settings } = this;
    const { topic, partition, offset } = record;
    const key = keyOf(record);
    const before = this.setbacks.get(key);
    const attempt = before?.offset === offset ? before.attempts + 1 : 1;
    const report = (cause: unknown) =>
      reportFailure(platform, settings, cause, { records: [record], attempt });
    report(error);
    const { deadLetter, maxAttempts, group } = settings;
    if (deadLetter !== undefined && attempt >= maxAttempts) {
      try {
        const letter = deadLetterOf(record, group, attempt, error);
        return await draft.gather((transaction) => transaction.send(deadLetter, letter));
      } catch (refusal) {
        report(refusal);
      }
    }
    const retryAtMs =
      platform.clock.monotonicMs() + backoffMs(platform.random, settings.backoff, attempt);
    this.setbacks.set(key, { topic, partition, offset, attempts: attempt, retryAtMs });
    stops.set(key, offset);
  }
}
