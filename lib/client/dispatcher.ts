import { KIB, MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS } from "../protocol/limits.ts";
import type { PartitionBatch } from "../protocol/envelope.ts";
import type { TopicDescription } from "../protocol/topics.ts";
import { sealBatch } from "../records/batch-builder.ts";
import type { Cancel } from "../runtime/clock.ts";
import { groupBy } from "../runtime/collections.ts";
import { hasCode, invariant, type MillraceError } from "../runtime/errors.ts";
import type { BufferPool } from "./buffer-pool.ts";
import { type Caller, topicPath } from "./caller.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Lane } from "./lane.ts";
import { type Amount, Pacing } from "./pacing.ts";
import type { Answer, Outgoing } from "./sequencer.ts";
import { ship } from "./shipment.ts";

/** The rest is for the envelope's head, which may list every partition. */
const REQUEST_BATCH_BYTES = MAX_REQUEST_BYTES - 32 * KIB;

interface Load {
  readonly endpoint: Endpoint;
  /** Repeats travel apart, since a request is as slow as its slowest partition. */
  readonly isRepeat: boolean;
  readonly partitionCount: number;
  readonly parcels: (PartitionBatch & { readonly lane: Lane; readonly outgoing: Outgoing })[];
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
  private readonly busy = new Set<Lane>();
  private readonly pacing = new Pacing();
  private pumpDue = false;
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly caller: Caller,
    /** Replaced as it is refreshed, but always of one topic id. */
    public topic: TopicDescription,
    private readonly events: DispatcherEvents,
    private readonly buffers: BufferPool,
  ) {}

  add(lane: Lane): void {
    this.busy.add(lane);
    this.wake();
  }

  expectMore(): void {
    this.pacing.expectMore(this.caller.platform.clock.monotonicMs());
    this.wake();
  }

  wake(): void {
    if (this.pumpDue) return;
    this.pumpDue = true;
    this.caller.platform.clock.soon(() => {
      this.pumpDue = false;
      this.pump();
    });
  }

  private pump(): void {
    const { clock } = this.caller.platform;
    const nowMs = clock.monotonicMs();
    const isFilling = this.pacing.startTurn(nowMs) === "filling";
    let wakeAtMs = Infinity;
    let loads: Load[];
    do {
      for (const lane of this.busy) lane.advance();
      if (!isFilling) wakeAtMs = this.finishDueBatches(nowMs);
      loads = this.pack(nowMs);
      for (const load of loads) void this.send(load);
    } while (loads.length > 0);
    for (const lane of this.busy) {
      if (lane.idle) this.busy.delete(lane);
      else if (lane.pausedUntilMs > nowMs) wakeAtMs = Math.min(wakeAtMs, lane.pausedUntilMs);
    }
    this.cancelTimer?.();
    if (wakeAtMs < Infinity) this.cancelTimer = clock.after(wakeAtMs - nowMs, () => this.pump());
    this.events.progressed();
    if (isFilling) this.wake();
    else if (this.busy.size === 0) this.buffers.clear();
  }

  /** Finishes a request's worth for each server that is due one. Gives the time when the next is. */
  private finishDueBatches(nowMs: number): number {
    const waiting = [...this.busy].filter((lane) => lane.mayFinishEarly(nowMs));
    let nextAtMs = Infinity;
    for (const [endpoint, lanes] of groupBy(waiting, (lane) => this.endpointFor(lane))) {
      const gathered = lanes.map((lane) => lane.gathered);
      const dueAtMs = this.pacing.dueAtMs(endpoint, gathered);
      if (dueAtMs > nowMs) nextAtMs = Math.min(nextAtMs, dueAtMs);
      else for (const lane of lanes.slice(0, countThatFit(gathered))) lane.finishEarly();
    }
    return nextAtMs;
  }

  /** Takes at most one batch from each lane, as a request may hold no more. */
  private pack(nowMs: number): Load[] {
    const loads: Load[] = [];
    for (const lane of [...this.busy]) {
      const outgoing = lane.peek(nowMs);
      const load = outgoing && this.loadFor(loads, lane, outgoing, nowMs);
      if (!load) continue;
      const batch = outgoing.bytes;
      invariant(batch, "a batch that is ready has its bytes");
      const stamp = lane.sequencer.start(outgoing);
      if (stamp) sealBatch(batch, stamp, this.caller.platform.codecs.crc32c);
      load.parcels.push({ partition: lane.partition, batch, lane, outgoing });
      load.sizeBytes += outgoing.sizeBytes;
      load.recordCount += outgoing.recordCount;
      load.isEarly ||= outgoing.isEarly;
      this.busy.delete(lane);
      this.busy.add(lane);
    }
    return loads;
  }

  private loadFor(loads: Load[], lane: Lane, outgoing: Outgoing, sentAtMs: number) {
    const endpoint = this.endpointFor(lane);
    const isRepeat = outgoing.error !== undefined;
    const { partitionCount } = lane;
    const withRoom = loads.find(
      (load) =>
        load.endpoint === endpoint &&
        load.isRepeat === isRepeat &&
        load.partitionCount === partitionCount &&
        fitTogether(load, outgoing),
    );
    if (withRoom) return withRoom;
    if (!isRepeat && this.pacing.roomAt(endpoint) === 0) return undefined;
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
    if (!isRepeat) this.pacing.sent(load);
    loads.push(load);
    return load;
  }

  private endpointFor({ partition, sequencer }: Lane): Endpoint {
    const { endpoints } = this.caller;
    if (!endpoints.direct) return endpoints.pick(sequencer.failures);
    const leaderUrl = this.topic.status[partition]?.leaderUrl;
    const endpoint = endpoints.pick(sequencer.failures, leaderUrl);
    if (endpoint.url !== leaderUrl) this.events.doubted();
    return endpoint;
  }

  private async send(load: Load): Promise<void> {
    const { endpoint, partitionCount, parcels } = load;
    const { name, id: topicId } = this.topic;
    const envelope = { topicId, partitionCount, batches: parcels };
    const answers = await ship(endpoint, `${topicPath(name)}/records`, envelope, this.buffers);
    this.pacing.answered(load);
    parcels.forEach(({ lane, outgoing }, index) => {
      this.apply(lane, outgoing, answers[index] as Answer);
    });
    const errors = answers.flatMap((answer) => ("error" in answer ? answer.error : []));
    const gone = errors.find((error) => hasCode(error, "topic_recreated", "topic_not_found"));
    if (gone) this.events.outlived(topicId, gone);
    this.wake();
  }

  private apply(lane: Lane, outgoing: Outgoing, answer: Answer): void {
    lane.sequencer.answer(outgoing, answer);
    if ("offset" in answer) return;
    const { caller } = this;
    const { error } = answer;
    const hasGrown = error.code === "topic_grown";
    if (hasGrown && lane.partitionCount === this.topic.partitions) this.events.outgrown();
    else if (error.code !== "overloaded") this.events.doubted();
    if (lane.idle) return;
    const delayMs = caller.retryDelayMs(error, Math.max(1, lane.sequencer.failures));
    lane.pausedUntilMs = caller.platform.clock.monotonicMs() + delayMs;
    if (error.retryable && !hasGrown) caller.settings.onRetry(error);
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
