import { failure } from "#core/protocol/errors.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import { deadLetterHeaders, letterIdOf, originField } from "#core/records/dead-letter.ts";
import { RecordFields } from "#core/records/record.ts";
import { BackgroundTask } from "#core/runtime/background-task.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import { firstOf, range } from "#core/runtime/collections.ts";
import { ignoring, MillraceError } from "#core/runtime/errors.ts";
import { Serial } from "#core/runtime/tasks.ts";
import { backOff, finishDelivered, type LeaseTerms, receiptOf } from "../state/leases.ts";
import type { DeadLetterLedger, Pending } from "../state/model.ts";
import type { DispatchContext } from "./context.ts";
import type { Rereader } from "./rereader.ts";

const LETTERS_AT_ONCE = 100;

export interface DeadLetterParts {
  readonly rereader: Rereader;
  readonly save: () => Promise<unknown>;
  readonly terms: () => LeaseTerms;
}

export type Ledger = DeadLetterLedger & { readonly id: 0 };

/** Writes each dying record to the dead-letter topic, once, and then frees its key. */
export class DeadLetters {
  private readonly steps = new Serial();
  private readonly rounds: BackgroundTask;

  constructor(
    private readonly context: DispatchContext,
    private readonly parts: DeadLetterParts,
  ) {
    this.rounds = new BackgroundTask(context.runtime, () => this.steps.run(() => this.round()), {
      onFailure({ code, message, retryable }) {
        const cause = `Dead letters cannot be written, and their keys wait. ${message}`;
        context.obstacles.failures.set(
          "deadLetters",
          new MillraceError(code, cause, { retryable }),
        );
      },
    });
  }

  review(): void {
    const { queue, obstacles } = this.context;
    if (queue.dying.size > 0 && !obstacles.hasGaps) this.rounds.request();
  }

  stop(): Promise<void> {
    return this.rounds.stop();
  }

  /** Runs the work while no letter is on its way, and the ledger counts all that were written. */
  whileSettled<T>(work: (topic: TopicItem, ledger: Ledger) => Promise<T>): Promise<T> {
    return this.steps.run(async () => {
      const { name } = this.context;
      const { deadLetter } = this.context.definition().settings;
      if (deadLetter === null) {
        const message = `The subscription "${name}" has no dead-letter topic. PATCH it with the one that it had.`;
        throw failure("invalid_request", message);
      }
      await this.resolveDoubt();
      const topic = await this.context.router.refreshTopic(deadLetter);
      return work(topic, this.ledgerOf(topic));
    });
  }

  private async round(): Promise<void> {
    const { queue, router, obstacles, signal } = this.context;
    if (signal.aborted) return;
    await this.resolveDoubt();
    const { deadLetter } = this.context.definition().settings;
    const dying = firstOf(queue.dying, LETTERS_AT_ONCE);
    if (deadLetter === null) for (const record of dying) backOff(queue, record, this.parts.terms());
    else if (dying.length > 0) await this.write(await router.topic(deadLetter), dying);
    obstacles.failures.delete("deadLetters");
    this.context.stir();
  }

  private async write(topic: TopicItem, dying: readonly Pending[]): Promise<void> {
    const { queue, produce } = this.context;
    const loaded = await this.parts.rereader.load(dying);
    const letters = loaded.flatMap((record) => this.letterOf(record) ?? []);
    if (letters.length === 0) return;
    const ledger = this.ledgerOf(topic);
    ledger.inDoubtFrom = await endOffsetsOf(this.context, topic);
    queue.ledgers.touch(ledger);
    // A successor must know that these are dying, and where to look for their letters.
    await this.parts.save();
    const { error } = await produce.records(
      topic.name,
      letters.map(({ fields }) => fields),
    );
    if (error) throw error;
    this.record(
      ledger,
      letters.map(({ record }) => record),
    );
  }

  /** ▲ Finds the letters that an earlier attempt wrote. Their dedupe ids may have run out since. */
  private async resolveDoubt(): Promise<void> {
    const { queue, reader, router, id } = this.context;
    const ledger = queue.ledgers.get(0);
    if (!ledger?.inDoubtFrom) return;
    const topic = await router.refreshTopic(ledger.topic).catch(ignoring("topic_not_found"));
    const ends = topic?.id === ledger.topicId ? await endOffsetsOf(this.context, topic) : [];
    const dying = new Map(Array.from(queue.dying, (record) => [receiptOf(id, record), record]));
    const written = new Set<Pending>();
    for (const [partition, to] of ends.entries()) {
      const from = ledger.inDoubtFrom[partition] ?? 0;
      await reader.walk({ ...ledger, partition }, { from, to }, ({ headers }) => {
        const record = dying.get(letterIdOf(headers) ?? "");
        if (record) written.add(record);
      });
    }
    this.record(ledger, [...written]);
  }

  private record(ledger: Ledger, written: readonly Pending[]): void {
    const { queue } = this.context;
    ledger.inDoubtFrom = undefined;
    ledger.count += written.length;
    queue.ledgers.touch(ledger);
    for (const record of written) if (queue.dying.has(record)) finishDelivered(queue, record);
  }

  /** It starts anew with another topic, whose letters are the only ones that can be redriven. */
  private ledgerOf({ name: topic, id: topicId }: TopicItem): Ledger {
    const { ledgers } = this.context.queue;
    const ledger = ledgers.get(0);
    if (ledger?.topicId === topicId) return ledger;
    return ledgers.add({ id: 0, topic, topicId, count: 0, redriven: {} });
  }

  private letterOf(record: Pending): { record: Pending; fields: RecordFields } | undefined {
    const found = record.body?.read();
    if (!found) return undefined;
    const { name: subscription, id: subscriptionId } = this.context;
    const id = receiptOf(subscriptionId, record);
    const { attempts, error = "" } = record;
    const origin = { topic: this.context.definition().topic, ...placeOfOrigin(record, found) };
    const fields = new RecordFields();
    Object.assign(fields.key, found.key);
    Object.assign(fields.value, found.value);
    fields.timestampMs = found.timestampMs;
    fields.headers = deadLetterHeaders(found.headers, {
      ...origin,
      subscription,
      attempts,
      error,
      id,
    });
    // A dispatcher that has been replaced may still be writing the same letter.
    fields.dedupeId = encodeText(id);
    return { record, fields };
  }
}

export interface RecordPlace {
  readonly partition: number;
  readonly offset: number;
}

/** Where the record lies in the subscription's topic, also if it has come back as a letter. */
export function placeOfOrigin({ source, offset }: Pending, { headers }: RecordFields): RecordPlace {
  if (!source.redrive) return { partition: source.partition, offset };
  const numberIn = (field: string) => Math.abs(parseInt(originField(headers, field) ?? "")) || 0;
  return { partition: numberIn("partition"), offset: numberIn("offset") };
}

/** By partition. An open transaction may lie below. */
export async function endOffsetsOf(
  { positions }: DispatchContext,
  topic: TopicItem,
): Promise<number[]> {
  const partitions = range(topic.settings.partitions);
  const ends = await positions.start({ topic, partitions, committedOnly: false }, "latest");
  return ends.map(({ offset }) => offset);
}
