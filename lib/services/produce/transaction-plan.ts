import type { CallDeadline } from "#cluster/routing/router.ts";
import type { PartitionId, TopicItem } from "#core/protocol/state.ts";
import type { Attempt } from "#core/protocol/transaction-state.ts";
import type { SortedRecords } from "#core/records/sorter.ts";
import { asTransactional } from "#core/records/transactional.ts";
import { invariant } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { Admission, nthIndexOf } from "./admission.ts";
import { deliverAll, type ProduceRouter } from "./delivery.ts";
import { gravestError, type Produced, resultsByRecord } from "./outcomes.ts";
import { type Consumed, scanTransaction } from "./transaction-body.ts";

export interface TransactionPlan {
  readonly id?: string;
  readonly consumed?: Consumed;
  readonly topics: readonly TopicItem[];
  readonly partitions: readonly PartitionId[];
  /** Writes every batch under the attempt's name. Rejects only for a bug. */
  deliver(attempt: Attempt, limits: CallDeadline): Promise<Produced>;
  /** The same request for its topics as the table has them, if one has grown or been replaced. */
  redo(): Promise<TransactionPlan | undefined>;
}

/** Throws to refuse. It is asked before any topic is looked up, so it gives away no name. */
export type Authorize = (topics: readonly string[], consumed: Consumed | undefined) => void;

type PlanRuntime = Pick<Runtime, "clock" | "random" | "codecs">;

interface Write extends SortedRecords {
  readonly topic: TopicItem;
  readonly admission: Admission;
}

/** Checks the decompressed body of a transaction and splits it by partition. Writes nothing. */
export async function planTransaction(
  runtime: PlanRuntime,
  router: ProduceRouter,
  body: Uint8Array,
  { authorize, traceHeader }: { authorize?: Authorize; traceHeader?: string | undefined } = {},
): Promise<TransactionPlan> {
  const { id, consumed, writes, topicNames } = await admit(runtime, router, body, authorize);
  const topics = writes.map(({ topic }) => topic);
  const { codecs } = runtime;

  async function deliver(attempt: Attempt, limits: CallDeadline): Promise<Produced> {
    const producer = { producerId: BigInt(attempt.producerId), producerEpoch: attempt.epoch };
    const deliverTopic = async ({ topic, admission, batches, partitions }: Write) => {
      const partitionCount = topic.settings.partitions;
      const shipment = {
        router,
        codecs,
        limits,
        topic,
        partitionCount,
        admission,
        pool: undefined,
      };
      const named = Array.from(batches, ([partition, plain]) => {
        return [partition, asTransactional(plain, attempt.key, producer, codecs.crc32c)] as const;
      });
      const outcomes = await deliverAll({ traceHeader, ...shipment }, named);
      return { topic, outcomes, results: resultsByRecord(outcomes, partitions).results };
    };
    const delivered = await Promise.all(writes.map(deliverTopic));
    const sources = new Map(delivered.map(({ topic, results }) => [topic.name, results.values()]));
    const results = topicNames.map((name) => {
      const result = sources.get(name)?.next().value;
      invariant(result, "every record has a result");
      return result;
    });
    return { results, error: gravestError(delivered.flatMap(({ outcomes }) => outcomes)) };
  }

  const partitions = writes.flatMap(({ topic, batches }) =>
    Array.from(batches.keys(), (partition) => ({ topicId: topic.id, partition })),
  );
  const redo = async () => {
    const changes = await Promise.all(topics.map((topic) => hasOtherPartitions(router, topic)));
    if (!changes.includes(true)) return undefined;
    return planTransaction(runtime, router, body, { traceHeader });
  };
  return { id, consumed, topics, partitions, deliver, redo };
}

/** Sorts the records by topic and partition. It throws unless every topic takes its own. */
async function admit(
  { clock, random, codecs }: PlanRuntime,
  router: ProduceRouter,
  body: Uint8Array,
  authorize: Authorize | undefined,
) {
  // Only the scan finds the topics, so it guesses at their sizes, and is repeated if it was wrong.
  const sizes = new Map<string, number>();
  const scan = () =>
    scanTransaction(body, Math.floor(clock.nowMs()), (name) => {
      const partitionCount = sizes.get(name) ?? router.cache.topic(name)?.settings.partitions ?? 1;
      sizes.set(name, partitionCount);
      return {
        partitionCount,
        keylessPartition: () => Math.floor(random.fraction() * partitionCount),
      };
    });

  const guess = scan();
  authorize?.([...guess.writes.keys()], guess.consumed);
  const admissionOf = (name: string, records: SortedRecords) => {
    const indexOf = (partition: number, nth: number) =>
      nthIndexOf(guess.topicNames, name, nthIndexOf(records.partitions, partition, nth));
    return new Admission({ clock, codecs }, { ...records, indexOf });
  };
  const admissions = new Map<SortedRecords, Admission>();
  const topics = await Promise.all(
    Array.from(guess.writes, ([name, records]) => {
      const admission = admissionOf(name, records);
      admissions.set(records, admission);
      return topicFor(router, name, admission);
    }),
  );
  const wasRight = topics.every(({ name, settings }) => sizes.get(name) === settings.partitions);
  for (const { name, settings } of topics) sizes.set(name, settings.partitions);
  const { id, consumed, writes: sorted, topicNames } = wasRight ? guess : scan();
  const writes: Write[] = [];
  for (const topic of topics) {
    const records = sorted.get(topic.name);
    invariant(records, "both scans find the same topics");
    const admission = admissions.get(records) ?? admissionOf(topic.name, records);
    const refusal = await admission.refusal(topic.settings);
    if (refusal) throw refusal;
    writes.push({ ...records, topic, admission });
  }
  return { id, consumed, writes, topicNames };
}

async function hasOtherPartitions(router: ProduceRouter, old: TopicItem): Promise<boolean> {
  const { id, settings } = await router.refreshTopic(old.name);
  return id !== old.id || settings.partitions !== old.settings.partitions;
}

/** The copy at hand may be outdated, so it refuses nothing until it has been read anew. */
async function topicFor(router: ProduceRouter, name: string, admission: Admission) {
  const topic = await router.topic(name);
  return (await admission.refusal(topic.settings)) ? router.refreshTopic(name) : topic;
}
