import type { PartitionBatch } from "#core/protocol/envelope.ts";
import { KIB, MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS } from "#core/protocol/limits.ts";
import type { TopicDescription } from "#core/protocol/topics.ts";
import { sealBatch } from "#core/records/batch-builder.ts";
import type { Cancel } from "#core/runtime/clock.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { hasCode, invariant, type MillraceError } from "#core/runtime/errors.ts";
import { type ApiClient, topicPath } from "../connection/api-client.ts";
import type { Endpoint } from "../connection/endpoint.ts";
import type { BufferPool } from "./buffer-pool.ts";
import { type Amount, Linger } from "./linger.ts";
import type { PartitionQueue } from "./partition-queue.ts";
import { ship } from "./produce-request.ts";
import type { Answer, Outgoing } from "./sequencer.ts";

/** The rest is for the envelope's head, which may list every partition. */
const REQUEST_BATCH_BYTES = MAX_REQUEST_BYTES - 32 * KIB;

interface Load {
  readonly endpoint: Endpoint;
  /** Repeats travel apart, since a request is as slow as its slowest partition. */
  readonly isRepeat: boolean;
  readonly partitionCount: number;
  readonly parcels: (PartitionBatch & {
    readonly queue: PartitionQueue;
    readonly outgoing: Outgoing;
  })[];
  readonly sentAtMs: number;
  sizeBytes: number;
  recordCount: number;
  isEarly: boolean;
}

export interface DispatcherEvents {
  /** Batches may have reached an outcome, which makes room for more records. */
  progressed(): void;
  /** What the client believes about the topic may be out of date. */
  doubted(): void;
  /** It certainly is: the topic has more partitions. */
  outgrown(): void;
  /** The topic of this id is gone, though its name may be another's. */
  outlived(topicId: string, error: MillraceError): void;
}

/** Packs the batches that are ready into as few requests as it can, each to the right server. */
export class Dispatcher {
  /** Those that hold records, the one that has waited longest first. */
  private readonly busy = new Set<PartitionQueue>();
  private readonly linger = new Linger();
  private pumpDue = false;
  private cancelTimer: Cancel | undefined;
  private stopWatching: Cancel | undefined;
  private knownFrozenMs = 0;

  constructor(
    private readonly api: ApiClient,
    /** Replaced as it is refreshed, but always of one topic id. */
    public topic: TopicDescription,
    private readonly events: DispatcherEvents,
    private readonly buffers: BufferPool,
  ) {}

  add(queue: PartitionQueue): void {
    this.busy.add(queue);
    this.stopWatching ??= this.api.awake.watch();
    this.wake();
  }

  /** If the process has been frozen, fails the batches that can no longer be repeated. */
  failExpired(): void {
    if (this.busy.size === 0) return;
    const frozenMs = this.api.awake.frozenMs();
    if (frozenMs === this.knownFrozenMs) return;
    this.knownFrozenMs = frozenMs;
    for (const queue of this.busy) queue.sequencer.failIfExpired();
    this.wake();
  }

  expectMore(): void {
    this.linger.expectMore(this.api.platform.clock.monotonicMs());
    this.wake();
  }

  wake(): void {
    if (this.pumpDue) return;
    this.pumpDue = true;
    this.api.platform.clock.soon(() => {
      this.pumpDue = false;
      this.pump();
    });
  }

  private pump(): void {
    const { clock } = this.api.platform;
    const nowMs = clock.monotonicMs();
    const isFilling = this.linger.isStillFilling(nowMs);
    let wakeAtMs = Infinity;
    let loads: Load[];
    do {
      for (const queue of this.busy) queue.advance();
      if (!isFilling) wakeAtMs = this.finishDueBatches(nowMs);
      loads = this.pack(nowMs);
      for (const load of loads) void this.send(load);
    } while (loads.length > 0);
    for (const queue of this.busy) {
      if (queue.idle) this.busy.delete(queue);
      else if (queue.pausedUntilMs > nowMs) wakeAtMs = Math.min(wakeAtMs, queue.pausedUntilMs);
    }
    this.cancelTimer?.();
    if (wakeAtMs < Infinity) this.cancelTimer = clock.after(wakeAtMs - nowMs, () => this.pump());
    this.events.progressed();
    if (isFilling) this.wake();
    else if (this.busy.size === 0) this.rest();
  }

  private rest(): void {
    this.buffers.clear();
    this.stopWatching?.();
    this.stopWatching = undefined;
  }

  /** Finishes a request's worth for each server that is due one. Gives the time when the next is. */
  private finishDueBatches(nowMs: number): number {
    const waiting = [...this.busy].filter((queue) => queue.mayFinishEarly(nowMs));
    let nextAtMs = Infinity;
    for (const [endpoint, queues] of groupBy(waiting, (queue) => this.endpointFor(queue))) {
      const gathered = queues.map((queue) => queue.gathered);
      const dueAtMs = this.linger.dueAtMs(endpoint, gathered);
      if (dueAtMs > nowMs) nextAtMs = Math.min(nextAtMs, dueAtMs);
      else for (const queue of queues.slice(0, countThatFit(gathered))) queue.finishEarly();
    }
    return nextAtMs;
  }

  /** Takes at most one batch from each queue, as a request may hold no more. */
  private pack(nowMs: number): Load[] {
    const loads: Load[] = [];
    for (const queue of [...this.busy]) {
      const outgoing = queue.peek(nowMs);
      const load = outgoing && this.loadFor(loads, queue, outgoing, nowMs);
      if (!load) continue;
      const batch = outgoing.bytes;
      invariant(batch, "a batch that is ready has its bytes");
      const stamp = queue.sequencer.start(outgoing);
      if (stamp) sealBatch(batch, stamp, this.api.platform.codecs.crc32c);
      load.parcels.push({ partition: queue.partition, batch, queue, outgoing });
      load.sizeBytes += outgoing.sizeBytes;
      load.recordCount += outgoing.recordCount;
      load.isEarly ||= outgoing.isEarly;
      this.busy.delete(queue);
      this.busy.add(queue);
    }
    return loads;
  }

  private loadFor(loads: Load[], queue: PartitionQueue, outgoing: Outgoing, sentAtMs: number) {
    const endpoint = this.endpointFor(queue);
    const isRepeat = outgoing.error !== undefined;
    const { partitionCount } = queue;
    const withRoom = loads.find(
      (load) =>
        load.endpoint === endpoint &&
        load.isRepeat === isRepeat &&
        load.partitionCount === partitionCount &&
        fitTogether(load, outgoing),
    );
    if (withRoom) return withRoom;
    if (!isRepeat && !this.linger.hasRoomAt(endpoint)) return undefined;
    const load: Load = {
      endpoint,
      isRepeat,
      partitionCount,
      sentAtMs,
      parcels: [],
      sizeBytes: 0,
      recordCount: 0,
      isEarly: false,
    };
    if (!isRepeat) this.linger.sent(load);
    loads.push(load);
    return load;
  }

  private endpointFor({ partition, sequencer }: PartitionQueue): Endpoint {
    const { endpoints } = this.api;
    if (!endpoints.direct) return endpoints.pick(sequencer.failures);
    const leaderUrl = this.topic.status[partition]?.leaderUrl;
    const endpoint = endpoints.pick(sequencer.failures, leaderUrl);
    if (!leaderUrl || endpoint.url !== endpoints.addressOf(leaderUrl)) this.events.doubted();
    return endpoint;
  }

  private async send(load: Load): Promise<void> {
    const { endpoint, partitionCount, parcels } = load;
    const { name, id: topicId } = this.topic;
    const envelope = { topicId, partitionCount, batches: parcels };
    const answers = await ship(endpoint, `${topicPath(name)}/records`, envelope, this.buffers);
    this.linger.answered(load);
    parcels.forEach(({ queue, outgoing }, index) => {
      this.apply(queue, outgoing, answers[index] as Answer);
    });
    const errors = answers.flatMap((answer) => ("error" in answer ? answer.error : []));
    const gone = errors.find((error) => hasCode(error, "topic_recreated", "topic_not_found"));
    if (gone) this.events.outlived(topicId, gone);
    this.wake();
  }

  private apply(queue: PartitionQueue, outgoing: Outgoing, answer: Answer): void {
    queue.sequencer.answer(outgoing, answer);
    if ("offset" in answer) return;
    const { api } = this;
    const { error } = answer;
    const hasGrown = error.code === "topic_grown";
    if (hasGrown && queue.partitionCount === this.topic.partitions) this.events.outgrown();
    else if (!hasCode(error, "overloaded", "quota_exceeded")) this.events.doubted();
    if (queue.idle) return;
    const delayMs = api.retryDelayMs(error, Math.max(1, queue.sequencer.failures));
    queue.pausedUntilMs = api.platform.clock.monotonicMs() + delayMs;
    if (error.retryable && !hasGrown) api.reportRetry(error);
  }
}

function fitTogether(one: Amount, other: Amount): boolean {
  return (
    one.sizeBytes + other.sizeBytes <= REQUEST_BATCH_BYTES &&
    one.recordCount + other.recordCount <= MAX_REQUEST_RECORDS
  );
}

/** How many of some batches, from the first on, go into one request. */
function countThatFit(batches: readonly Amount[]): number {
  const total = { sizeBytes: 0, recordCount: 0 };
  for (const [count, batch] of batches.entries()) {
    if (!fitTogether(total, batch)) return count;
    total.sizeBytes += batch.sizeBytes;
    total.recordCount += batch.recordCount;
  }
  return batches.length;
}
