import { LRUCache } from "lru-cache";
import { decodeProduceEnvelope, type ProduceEnvelope } from "#core/protocol/envelope.ts";
import { failure } from "#core/protocol/errors.ts";
import {
  FAILOVER_WAIT_MS,
  MAX_DECOMPRESSED_BYTES,
  MAX_REQUEST_RECORDS,
} from "#core/protocol/limits.ts";
import { countsOf } from "#core/protocol/lineage.ts";
import type { Sender } from "#core/protocol/sender.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import type { RequestId } from "#core/protocol/tier-state.ts";
import { BatchValidator } from "#core/records/batch-validator.ts";
import { scanJsonBody } from "#core/records/json-body.ts";
import { type RecordFields, recordSizeBytes } from "#core/records/record.ts";
import { Sorter } from "#core/records/sorter.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { sumBy } from "#core/runtime/collections.ts";
import { expectFailure, type MillraceError } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { earlierTime } from "#core/runtime/time-reading.ts";
import { Admission, nthIndexOf, type Verdict } from "./admission.ts";
import { deliverAll, type ProduceRouter, type Shipment } from "./delivery.ts";
import {
  gravestError,
  hasFailed,
  type BatchResult,
  type Produced,
  resultsByBatch,
  resultsByRecord,
  wroteNothing,
} from "./outcomes.ts";
import { ProducerPool } from "./producer-pool.ts";
import { type Idempotency, partitionOfRequest, requestIdOf } from "./request-id.ts";
import { countsInWindow, deliverAcrossSeams, type Sort } from "./rerouting.ts";

const MAX_REMEMBERED_TOPICS = 1024;
const REQUEST_LIMITS = {
  maxRecords: MAX_REQUEST_RECORDS,
  maxUnpackedBytes: MAX_DECOMPRESSED_BYTES,
};

/** What a request takes along, whatever its topic turns out to be. */
type Journey = Pick<
  Shipment,
  "router" | "codecs" | "limits" | "requestId" | "sender" | "traceHeader"
>;

interface Delivered {
  readonly outcomes: readonly BatchResult[];
  readonly produced: Produced;
}

/** A well-formed request, split for one state of its topic. */
interface Plan {
  readonly topic: TopicItem;
  /** Why the topic, in that state, refuses it. */
  readonly refusal: Verdict | Promise<Verdict>;
  deliver(journey: Journey): Promise<Delivered>;
}

export interface ProduceOptions {
  readonly signal?: CancelSignal | undefined;
  readonly idempotency?: Idempotency | undefined;
  readonly sender?: Sender | undefined;
  readonly traceHeader?: string | undefined;
}

interface Identified extends ProduceOptions {
  readonly requestId: RequestId | undefined;
  /** No schema holds for a dead letter, since its subscription could not go on without it. */
  readonly isOwn?: boolean;
}

type Planner = (topic: TopicItem) => Plan;

/**
 * Checks a produce request, splits it by partition and sees each part committed.
 * Both ways in take a decompressed body, and throw only if nothing was written.
 */
export class Produce {
  private readonly pool: ProducerPool;
  /** No peer outvotes a Lambda's clock, and one that is ahead would end a dedupe window early. */
  private readonly windowTimeMs: () => number;
  private readonly keylessTurns = new LRUCache<string, number>({ max: MAX_REMEMBERED_TOPICS });

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "random" | "codecs" | "table">,
    private readonly router: ProduceRouter,
  ) {
    this.pool = new ProducerPool(runtime);
    this.windowTimeMs = earlierTime(runtime.clock, runtime.table);
  }

  json(topicName: string, body: Uint8Array, options: ProduceOptions): Promise<Produced> {
    const requestId = requestIdOf(this.runtime.codecs, options.idempotency, body);
    const sorter = (topic: TopicItem) => this.sorter(topic, body, requestId);
    return this.sorted(topicName, { requestId, ...options }, sorter);
  }

  /** For a broker's own records. Each has a dedupe id, by which one without a key is routed. */
  records(topicName: string, records: readonly RecordFields[]): Promise<Produced> {
    const sort = (partitionCount: number) => {
      const options = { partitionCount, nowMs: this.nowMs(), keylessPartition: () => 0 };
      const sorter = new Sorter(options, sumBy(records, recordSizeBytes));
      records.forEach((record, index) =>
        sorter.add(Object.assign(record, { partition: -1, index })),
      );
      return sorter.finish();
    };
    return this.sorted(topicName, { requestId: undefined, isOwn: true }, () => sort);
  }

  async batches(topicName: string, body: Uint8Array, options: ProduceOptions): Promise<Produced> {
    const envelope = decodeProduceEnvelope(body);
    const batches = new Map(envelope.batches.map(({ partition, batch }) => [partition, batch]));
    const { partitionCount } = envelope;
    const validator = new BatchValidator(
      this.runtime.codecs,
      REQUEST_LIMITS,
      partitionCount,
      this.nowMs(),
    );
    for (const [partition, batch] of batches) await validator.validate(partition, batch);
    const admission = new Admission(this.runtime, { census: validator.census, batches });
    const requestId = requestIdOf(this.runtime.codecs, options.idempotency, body);
    return this.produce(topicName, { requestId, ...options }, (topic) => {
      const refusal = misaddressed(envelope, topic) ?? admission.refusal(topic.settings);
      const deliver = async (journey: Journey) => {
        const shipment = { topic, partitionCount, admission, pool: undefined, ...journey };
        const outcomes = await deliverAll(shipment, batches);
        return { outcomes, produced: resultsByBatch(outcomes) };
      };
      return { topic, refusal, deliver };
    });
  }

  private sorted(name: string, options: Identified, sorter: (topic: TopicItem) => Sort) {
    return this.produce(name, options, (topic) => {
      const sort = sorter(topic);
      const { partitions: presentCount } = topic.settings;
      const { census, batches, partitions: routes } = sort(presentCount);
      const admission = new Admission(this.runtime, {
        census,
        batches: options.isOwn ? new Map() : batches,
        indexOf: (partition, nth) => nthIndexOf(routes, partition, nth),
      });
      const deliver = async (journey: Journey) => {
        const partitionCount = options.requestId ? this.firstCount(topic, sort) : presentCount;
        const shipment = { topic, partitionCount, admission, pool: this.pool, ...journey };
        const { outcomes, partitions } = await deliverAcrossSeams(shipment, sort);
        return { outcomes, produced: resultsByRecord(outcomes, partitions) };
      };
      return { topic, refusal: admission.refusal(topic.settings), deliver };
    });
  }

  private nowMs(): number {
    return Math.floor(this.runtime.clock.nowMs());
  }

  private async produce(
    name: string,
    { signal, requestId, sender, traceHeader }: Identified,
    planner: Planner,
  ): Promise<Produced> {
    const { router, runtime } = this;
    const limits = { deadline: new Deadline(runtime.clock, FAILOVER_WAIT_MS), signal };
    const journey = { router, codecs: runtime.codecs, limits, requestId, sender, traceHeader };

    let plan = planner(await router.topic(name));
    // The topic may be an outdated copy, so it refuses nothing until it has been read anew.
    if (plan.refusal && (await plan.refusal)) plan = await this.replan(plan, planner);
    let delivered = await plan.deliver(journey);

    // The name may belong to a new topic by now. Whatever reached the old one went with it.
    if (foundTopicDeleted(delivered.outcomes)) {
      try {
        delivered = await (await this.replan(plan, planner)).deliver(journey);
      } catch (error) {
        expectFailure(error);
        if (wroteNothing(delivered.outcomes)) throw error;
      }
    }
    return answer(delivered);
  }

  /** Scans the body at once for the topic's count, and for any other when it is asked for. */
  private sorter(topic: TopicItem, body: Uint8Array, requestId: RequestId | undefined): Sort {
    const nowMs = this.nowMs();
    let turn: number | undefined;
    const scan = (partitionCount: number) =>
      scanJsonBody(body, {
        partitionCount,
        maxRecords: MAX_REQUEST_RECORDS,
        nowMs,
        keylessPartition: () =>
          requestId
            ? partitionOfRequest(requestId, partitionCount)
            : (turn ??= this.nextKeylessPartition(topic)),
      });
    const { partitions } = topic.settings;
    let last = { count: partitions, sorted: scan(partitions) };
    return (count) =>
      (last.count === count ? last : (last = { count, sorted: scan(count) })).sorted;
  }

  /** The oldest count under which this request may have been stored. */
  private firstCount(topic: TopicItem, sort: Sort): number {
    const { settings } = topic;
    const counts = countsInWindow(this.router.cache, topic, this.windowTimeMs());
    const fits = (partitions: number) =>
      !sort(partitions).census.refusal({ ...settings, partitions });
    return counts.find(fits) ?? settings.partitions;
  }

  /** A plan that the topic, as the table has it now, accepts. */
  private async replan(old: Plan, planner: Planner): Promise<Plan> {
    const topic = await this.router.refreshTopic(old.topic.name);
    const plan = topic.version === old.topic.version ? old : planner(topic);
    const refusal = await plan.refusal;
    if (refusal) throw refusal;
    return plan;
  }

  /** Each server starts somewhere else, so that new Lambdas do not all pick partition 0. */
  private nextKeylessPartition({ id, settings: { partitions } }: TopicItem): number {
    const turn =
      this.keylessTurns.get(id) ?? Math.floor(this.runtime.random.fraction() * partitions);
    this.keylessTurns.set(id, (turn + 1) % partitions);
    return turn;
  }
}

function misaddressed(envelope: ProduceEnvelope, topic: TopicItem): MillraceError | undefined {
  if (envelope.topicId !== topic.id) {
    const message = `The batches are for an earlier topic named "${topic.name}", which was deleted. Look the topic up again.`;
    return failure("topic_recreated", message);
  }
  const { partitions } = topic.settings;
  // Under an earlier count, a batch may be the retry of one that was stored.
  if (countsOf(topic).includes(envelope.partitionCount)) return undefined;
  const message = `The batches were routed over ${envelope.partitionCount} partitions, and the topic has ${partitions}. Look the topic up again.`;
  return failure("invalid_batch", message);
}

function foundTopicDeleted(outcomes: readonly BatchResult[]): boolean {
  return outcomes.every(hasFailed) && outcomes.some(({ error }) => error.code === "topic_deleted");
}

/** Errors that are about the request or its topic, where others are about one partition. */
const WHOLE_REFUSALS = [
  ...["too_large", "invalid_record", "idempotency_conflict"],
  ...["topic_not_found", "table_unavailable"],
];

function answer({ outcomes, produced }: Delivered): Produced {
  const error = wroteNothing(outcomes) ? gravestError(outcomes) : undefined;
  if (error && WHOLE_REFUSALS.includes(error.code)) throw error;
  return produced;
}
