import type { TopicPartition } from "#core/protocol/cluster.ts";
import { backoffMs } from "#core/runtime/backoff.ts";
import { Deadline, within } from "#core/runtime/clock.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { expectFailure, hasCode, type MillraceError } from "#core/runtime/errors.ts";
import { copiesOf, type RecordData, type StoredRecord } from "../consumer/stored-record.ts";
import type { Links } from "../links.ts";
import { keyOf } from "./assignment.ts";
import { deadLetterOf } from "./dead-letter.ts";
import { processingTimeout, type Reporter } from "./failures.ts";
import type { GroupSettings } from "./group-options.ts";
import type { Transaction, TransactionDraft } from "./transaction.ts";
import type { TransformInput } from "./transform-input.ts";

/** Each partition's records are in order. It may be called again with the same ones. */
export type TransformHandler<T = unknown> = (
  records: readonly StoredRecord<T>[],
  transaction: Transaction,
) => unknown;

/** The server's refusals that one record's output can bring about. */
const OUTPUT_REFUSALS = [
  ...["invalid_record", "invalid_json", "invalid_request", "too_large"],
  ...["topic_not_found", "forbidden"],
];

/** A record that has failed on its own. */
interface Setback {
  readonly offset: number;
  readonly attempts: number;
  readonly retryAtMs: number;
}

/** The records failed, or else the group has decided: with no conflict, they are committed. */
type Ending = { readonly error: unknown } | { readonly conflict: MillraceError | undefined };

/**
 * Turns a poll's records, or the first of them, into one transaction. A batch that fails is halved
 * until it passes or the record at fault stands alone, so that only its partition waits.
 *
 * A transaction holds the output of one call of the handler and never of two, since the second
 * could not see what the first had sent.
 */
export class Transformer {
  private readonly setbacks = new Map<string, Setback>();
  /** The first and last offsets of a batch that was too slow to halve. Its records go singly. */
  private readonly suspects = new Map<string, readonly [first: number, last: number]>();

  constructor(
    private readonly links: Links,
    private readonly settings: GroupSettings,
    private readonly reporter: Reporter,
    private readonly handler: TransformHandler,
  ) {}

  /** The partitions that are backing off, and how long the first still has to. */
  waiting(assigned: readonly TopicPartition[]): { pause: TopicPartition[]; forMs: number } {
    const nowMs = this.links.api.platform.clock.monotonicMs();
    const leftMs = (id: TopicPartition) => (this.setbacks.get(keyOf(id))?.retryAtMs ?? 0) - nowMs;
    const pause = assigned.filter((id) => this.setbacks.has(keyOf(id)) && leftMs(id) > 0);
    return { pause, forMs: Math.ceil(Math.min(...pause.map(leftMs))) };
  }

  /** Commits at most once. Gives the group's refusal, if a partition has moved or was sought. */
  async take(input: TransformInput, stopping: AbortSignal): Promise<MillraceError | undefined> {
    const { api, maps } = this.links;
    if (input.records.length === 0) return this.commit(input, [], input.newDraft());
    // A poll does not tell whether another member has had a partition since the last.
    maps.doubt();
    await maps.catchUp(stopping);
    const halving = new Deadline(api.platform.clock, this.settings.processingTimeoutMs);
    const suspect = input.heads.find((record) => this.isSuspect(record));
    let batch = suspect ? [suspect] : input.records;
    for (; !stopping.aborted; batch = batch.slice(0, batch.length >> 1)) {
      const records = copiesOf(batch);
      const ending = await this.attempt(input, batch, (tx) => this.handler(records, tx));
      if ("conflict" in ending) return ending.conflict;
      if (batch.length === 1) return this.setBack(input, batch[0] as RecordData, ending.error);
      if (halving.passed || hasCode(ending.error, "processing_timeout")) {
        this.suspect(batch);
        break;
      }
    }
    return undefined;
  }

  /** Without a dead-letter topic, it throws if the work hangs or its output is refused. */
  private async attempt(
    input: TransformInput,
    batch: readonly RecordData[],
    work: (transaction: Transaction) => unknown,
  ): Promise<Ending> {
    const { links, settings } = this;
    const draft = input.newDraft();
    const gathering = Promise.allSettled([draft.gather(work, () => links.tracing?.stamp())]);
    const { clock } = links.api.platform;
    const [gathered] = (await within(clock, settings.processingTimeoutMs, gathering)) ?? [];
    if (gathered?.status === "rejected") return { error: gathered.reason };
    try {
      if (!gathered) throw processingTimeout("A batch", settings);
      return { conflict: await this.commit(input, batch, draft) };
    } catch (error) {
      const isRecordsFault = hasCode(error, "processing_timeout", ...OUTPUT_REFUSALS);
      if (isRecordsFault && settings.deadLetter !== undefined) return { error };
      throw error;
    }
  }

  private async commit(
    input: TransformInput,
    batch: readonly RecordData[],
    draft: TransactionDraft,
  ) {
    try {
      await draft.commit(this.links, { consumed: input.consumedBy(batch) });
    } catch (error) {
      expectFailure(error);
      if (error.details.status === 409 && error.code !== "member_fenced") return error;
      throw error;
    }
    // A record that has been set back goes alone.
    if (batch[0]) this.setbacks.delete(keyOf(batch[0]));
    return undefined;
  }

  private async setBack(input: TransformInput, record: RecordData, error: unknown) {
    const { clock, random } = this.links.api.platform;
    const { deadLetter, maxAttempts, group, backoff } = this.settings;
    const { offset } = record;
    const before = this.setbacks.get(keyOf(record));
    const attempts = before?.offset === offset ? before.attempts + 1 : 1;
    const retryAtMs = clock.monotonicMs() + backoffMs(random, backoff, attempts);
    this.setbacks.set(keyOf(record), { offset, attempts, retryAtMs });
    await this.reporter.failure(error, [record], attempts);
    if (deadLetter === undefined || attempts < maxAttempts) return undefined;
    const letter = deadLetterOf(record, group, attempts, error);
    const ending = await this.attempt(input, [record], (tx) => tx.send(deadLetter, letter));
    if ("conflict" in ending) return ending.conflict;
    await this.reporter.failure(ending.error, [record], attempts);
    return undefined;
  }

  private suspect(batch: readonly RecordData[]): void {
    for (const [key, records] of groupBy(batch, keyOf)) {
      this.suspects.set(key, [records[0]?.offset ?? 0, records.at(-1)?.offset ?? 0]);
    }
  }

  private isSuspect(record: RecordData): boolean {
    const { offset } = record;
    const [first, last] = this.suspects.get(keyOf(record)) ?? [0, -1];
    return (
      (first <= offset && offset <= last) || this.setbacks.get(keyOf(record))?.offset === offset
    );
  }
}
