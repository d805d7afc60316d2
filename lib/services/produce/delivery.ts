import type { CallDeadline, Router } from "#cluster/routing/router.ts";
import { failure } from "#core/protocol/errors.ts";
import type { Sender } from "#core/protocol/sender.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import type { RequestId } from "#core/protocol/tier-state.ts";
import { sealBatch } from "#core/records/batch-builder.ts";
import {
  attributesOf,
  HAS_DEDUPE_IDS,
  readBatchHeader,
  TRANSACTIONAL,
} from "#core/records/batch-header.ts";
import { compressBatch } from "#core/records/compression.ts";
import { withTraceHeader } from "#core/records/trace.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import { expectFailure, hasCode, MillraceError } from "#core/runtime/errors.ts";
import type { Admission } from "./admission.ts";
import type { Appended, Certainty, BatchResult } from "./outcomes.ts";
import type { Lease, ProducerPool } from "./producer-pool.ts";

export type ProduceRouter = Pick<Router, "cache" | "topic" | "refreshTopic" | "callLeader">;

/** What the batches of one request share. */
export interface Shipment {
  readonly router: ProduceRouter;
  readonly codecs: Codecs;
  readonly limits: CallDeadline;
  /** As it stood when the request was checked. */
  readonly topic: TopicItem;
  /** What its keys were routed by: the topic's count, or an earlier one. */
  readonly partitionCount: number;
  readonly admission: Admission;
  /** Absent when the batches carry the client's own ids. */
  readonly pool: ProducerPool | undefined;
  readonly requestId?: RequestId | undefined;
  readonly sender?: Sender | undefined;
  readonly traceHeader?: string | undefined;
}

const SEQUENCE_FAILURES = ["unknown_producer", "stale_sequence", "sequence_ahead"];

/** Gives an outcome for each batch, in order. Rejects only for a bug. */
export function deliverAll(
  shipment: Shipment,
  batches: Iterable<readonly [partition: number, batch: Uint8Array]>,
): Promise<BatchResult[]> {
  return Promise.all(Array.from(batches, (entry) => new Delivery(shipment, ...entry).run()));
}

/**
 * Takes one batch to its partition's leader. The router rides out failovers; this rides out
 * changes to the topic and a leader that has forgotten our id.
 */
class Delivery {
  private topic: TopicItem;
  private lease: Lease | undefined;
  /** Once in doubt, always in doubt: a later refusal says nothing of an earlier attempt. */
  private written: Certainty = "no";

  constructor(
    private readonly shipment: Shipment,
    private readonly partition: number,
    private batch: Uint8Array,
  ) {
    this.topic = shipment.topic;
  }

  /** Rejects only for a bug. */
  async run(): Promise<BatchResult> {
    const { partition } = this;
    const { pool, limits, traceHeader, codecs } = this.shipment;
    try {
      if (traceHeader) this.batch = await withTraceHeader(this.batch, traceHeader, codecs);
      this.lease = await pool?.lease({ topicId: this.topic.id, partition }, limits);
      const appended = await this.appendPatiently();
      this.lease?.keep(readBatchHeader(this.batch).recordCount);
      return { partition, ...appended };
    } catch (error) {
      expectFailure(error);
      // A leader has room for only so many ids, so a clean refusal must not use one up.
      if (this.written === "no" && !hasCode(error, ...SEQUENCE_FAILURES)) this.lease?.keep(0);
      return { partition, error: this.asCallerSeesIt(error), written: this.written };
    } finally {
      this.lease?.release();
    }
  }

  private async appendPatiently(): Promise<Appended> {
    const { router, limits, requestId, sender, partitionCount } = this.shipment;
    const { partition } = this;
    for (;;) {
      await this.pack();
      const { id: topicId, version: topicVersion } = this.topic;
      const batches = [this.batch];
      const request = {
        topicId,
        partition,
        topicVersion,
        partitionCount,
        requestId,
        sender,
        batches,
      };
      try {
        return await router.callLeader("append", request, limits);
      } catch (error) {
        expectFailure(error);
        if (error.details.written !== "no") this.written = "unknown";
        if (limits.deadline.passed || limits.signal?.aborted) throw error;
        if (error.code === "stale_topic") this.topic = await this.newerTopic(error);
        else if (this.needsNewId(error)) this.lease?.renew();
        else throw error;
      }
    }
  }

  private async pack(): Promise<void> {
    const { codecs, requestId } = this.shipment;
    const plain = this.batch;
    // A leader looks inside a batch with ids or of a transaction, and stores it as it finds it.
    const isPackable = !requestId && !(attributesOf(plain) & (TRANSACTIONAL | HAS_DEDUPE_IDS));
    if (isPackable)
      this.batch = await compressBatch(plain, codecs, this.topic.settings.compression);
    if (this.lease) sealBatch(this.batch, this.lease.stamp, codecs.crc32c);
    else if (this.batch !== plain) sealBatch(this.batch, readBatchHeader(plain), codecs.crc32c);
  }

  /** A new id would hide a copy written under the old one, so there must be none. */
  private needsNewId(error: MillraceError): boolean {
    const isUsedId = (this.lease?.stamp.baseSequence ?? 0) > 0;
    return hasCode(error, ...SEQUENCE_FAILURES) && isUsedId && this.written === "no";
  }

  /** The topic after the change that the leader spoke of, if it still takes this request. */
  private async newerTopic(stale: MillraceError): Promise<TopicItem> {
    const { router, admission } = this.shipment;
    const old = this.topic;
    const known = await router.topic(old.name);
    const topic = known.version > old.version ? known : await router.refreshTopic(old.name);
    if (topic.id !== old.id) throw new MillraceError("topic_deleted", "The topic was deleted.");
    if (topic.version === old.version) throw stale;
    const refusal = await admission.refusal(topic.settings);
    if (refusal) throw refusal;
    return topic;
  }

  /** Whoever sent JSON has no producer, and could do nothing about an error that names one. */
  private asCallerSeesIt(error: MillraceError): MillraceError {
    if (!this.lease || !hasCode(error, ...SEQUENCE_FAILURES)) return error;
    const message = `Partition ${this.partition} lost track of a write while it recovered. Retry the records that failed.`;
    return failure("unavailable", message);
  }
}
