import type { Router } from "#cluster/routing/router.ts";
import { failure } from "#core/protocol/errors.ts";
import { MIB } from "#core/protocol/limits.ts";
import { within, type Clock } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { TurnQueue } from "#core/runtime/turn-queue.ts";
import { KafkaFetch, type FetchedPartition } from "./kafka-fetch.ts";
import { FetchQueue } from "./lane.ts";
import type { Page } from "./pages.ts";
import { Poll, type FetchRequest, type FetchResult } from "./poll.ts";
import { startingFrom } from "./progress.ts";
import { ReplayLimiter } from "./replay-limiter.ts";
import { SharedQuestions } from "./shared-questions.ts";
import { Source, type ReadTier } from "./source.ts";
import {
  latestOffsets,
  offsetsAtTime,
  type StartRequest,
  type TimePoint,
} from "./start-offsets.ts";
import type { TopicPosition } from "./track.ts";
import type { PollParts, TrackedRequest } from "./tracked-read.ts";

export type Start = "earliest" | "latest" | TimePoint | { offset: number };

/** Of one broker. The two cold lanes are apart so that a bucket that hangs holds up no disk. */
export const READ_CAPACITY = {
  /** The partitions of all reads under way, which are mostly waiting polls. */
  positions: 131_072,
  recent: { fetches: 64, heldBytes: 64 * MIB },
  old: { fetches: 2, heldBytes: 16 * MIB },
  bucket: { fetches: 8, heldBytes: 16 * MIB },
  busyColdBytesPerSecond: 24 * MIB,
  coldBurstBytes: 3 * MIB,
};

/** With the table silent, what this broker last heard of the bucket is as new as anything. */
const REFRESH_TIMEOUT_MS = 500;
/** One commit can wake thousands of polls. The bound on reads bounds their queue. */
const WAKE_SHARE = { count: 64 };

/** Reads from positions in any topics, within one broker's limits. It knows nothing of cursors. */
export class PositionReader {
  readonly replayLimiter: ReplayLimiter;
  private readonly parts: PollParts;
  private openPositions = 0;

  /** `brokerId` is this broker's own, whose replicas are read first. */
  constructor(
    private readonly clock: Clock,
    private readonly router: Router,
    private readonly tier: ReadTier,
    brokerId: string,
  ) {
    const replayLimiter = (this.replayLimiter = new ReplayLimiter(clock, READ_CAPACITY));
    const lanes = {
      recent: new FetchQueue(clock, "recent records", READ_CAPACITY.recent),
      old: new FetchQueue(clock, "old records", READ_CAPACITY.old, replayLimiter),
      bucket: new FetchQueue(clock, "records from the bucket", READ_CAPACITY.bucket, replayLimiter),
    };
    const source = new Source(clock, router, tier, brokerId);
    const questions = new SharedQuestions(router);
    this.parts = {
      clock,
      router,
      lanes,
      source,
      questions,
      turns: new TurnQueue(clock, WAKE_SHARE),
    };
  }

  /** Where a new reader stands. `earliest` needs no leader, and an offset is not checked. */
  async start(request: StartRequest, start: Start): Promise<TopicPosition[]> {
    const { clock, router, tier } = this;
    const { name: topic, id: topicId } = request.topic;
    const at = (partition: number, offset = 0) => ({ topic, topicId, partition, offset });
    const { partitions } = request;
    if (start === "latest") {
      const offsets = await latestOffsets(clock, router, request);
      return partitions.map((partition) => at(partition, offsets.get(partition)));
    }
    if (start !== "earliest" && "offset" in start) {
      return partitions.map((partition) => at(partition, start.offset));
    }

    const ids = partitions.map((partition) => ({ topicId, partition }));
    await within(clock, REFRESH_TIMEOUT_MS, tier.refresh(ids).catch(expectFailure));
    if (start === "earliest") {
      return ids.map((id) => {
        const excusedBelow = router.cache.partition(id)?.startAt;
        return startingFrom({ ...at(id.partition), excusedBelow }, tier.boundsOf(id));
      });
    }
    const offsets = await offsetsAtTime(clock, router, request, start);
    return ids.map((id) =>
      startingFrom(at(id.partition, offsets.get(id.partition)), tier.boundsOf(id)),
    );
  }

  /** Puts records on the page. After a failure the page is worthless. */
  read(request: FetchRequest, page: Page): Promise<FetchResult> {
    return this.admitted(request, () => new Poll(this.parts, request, page).run());
  }

  /** Gives an outcome for each position, in order. */
  readEach(request: TrackedRequest, page: Page): Promise<FetchedPartition[]> {
    return this.admitted(request, () => new KafkaFetch(this.parts, request, page).run());
  }

  private async admitted<T>({ positions }: TrackedRequest, read: () => Promise<T>): Promise<T> {
    const count = positions.length;
    if (this.openPositions + count > READ_CAPACITY.positions) {
      throw failure(
        "overloaded",
        `The reads on this broker cover ${this.openPositions} partitions, and its limit is ${READ_CAPACITY.positions}. Retry, or poll from fewer readers.`,
      );
    }
    this.openPositions += count;
    try {
      return await read();
    } finally {
      this.openPositions -= count;
    }
  }
}
