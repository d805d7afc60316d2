import { type Router, topicNotFound } from "#cluster/routing/router.ts";
import { decodeCursor, encodeCursor, widened } from "#core/protocol/cursor.ts";
import type { Cursor, PartitionPosition } from "#core/protocol/cursor.ts";
import { failure } from "#core/protocol/errors.ts";
import { countsOf } from "#core/protocol/lineage.ts";
import type { ReadProgress } from "#core/protocol/reads.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { Deadline, sleep } from "#core/runtime/clock.ts";
import { range } from "#core/runtime/collections.ts";
import { hasCode, type MillraceError } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { Page } from "./pages.ts";
import { PositionReader, type Start } from "./position-reader.ts";
import { isFinished } from "./progress.ts";
import { noSuchPartition } from "./refusals.ts";
import type { ReadTier } from "./source.ts";
import { offsetsAtTime, type TimePoint } from "./start-offsets.ts";
import type { TopicPosition } from "./track.ts";

export interface TopicRead {
  readonly topic: string;
  readonly start: Start | { cursor: string };
  readonly partition: number | undefined;
  readonly until: "end" | { timeMs: number } | undefined;
  readonly committedOnly: boolean;
  readonly waitMs: number;
  readonly maxRecords: number;
  readonly onGap: "fail" | "skip";
  readonly signal: CancelSignal | undefined;
}

/** A caller's "now" may be a little ahead of ours, and ours of a leader's. */
const MOST_AHEAD_MS = 5000;
const LEADER_SKEW_MS = 100;

/** Reads one topic without a group: the caller's cursor holds all the state there is. */
export class Reader {
  /** Groups read through this too, so that one set of limits covers the broker. */
  readonly positions: PositionReader;

  /** `brokerId` is this broker's own, whose replicas are read first. */
  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs">,
    private readonly router: Router,
    brokerId: string,
    tier: ReadTier,
  ) {
    this.positions = new PositionReader(runtime.clock, router, tier, brokerId);
  }

  /** Puts records on the page, and says how to go on after them. */
  async read(read: TopicRead, page: Page): Promise<ReadProgress> {
    const deadline = new Deadline(this.runtime.clock, read.waitMs);
    const topic = await this.router.topic(read.topic);
    try {
      return await this.readFrom(topic, read, deadline, page);
    } catch (error) {
      if (!hasCode(error, "topic_deleted", "topic_recreated", "topic_grown")) throw error;
      // This broker may be the one that is behind.
      const current = await this.router.refreshTopic(read.topic);
      const hasChanged = current.id !== topic.id || error.code === "topic_grown";
      if (hasChanged) return this.readFrom(current, read, deadline, page);
      throw error.code === "topic_deleted" ? topicNotFound(read.topic) : error;
    }
  }

  private async readFrom(topic: TopicItem, read: TopicRead, deadline: Deadline, page: Page) {
    const { start, until, committedOnly, maxRecords, onGap, signal } = read;
    let cursor =
      typeof start === "object" && "cursor" in start
        ? this.resume(topic, read, start.cursor)
        : await this.begin(topic, read, start);
    const isStarting = start === "earliest" || (typeof start === "object" && "timeMs" in start);
    const rules = { deadline, committedOnly, maxRecords, onGap, isStarting, signal };
    const wasFixed = cursor.positions.every(({ end }) => typeof end === "number");
    for (const { roomBytes } = page; ;) {
      if (!fits(cursor, topic)) topic = await this.topicThatFits(cursor, topic.name);
      cursor = widened(cursor, topic.settings.partitions, { wasFixed });
      if (typeof until === "object") cursor = await this.endingAt(topic, cursor, until, signal);
      const starts = cursor.positions.map((position) => positionIn(topic, position, !!until));
      const wholeTopic = cursor.narrowed ? undefined : topic;
      const request = { positions: starts, wholeTopic, turn: cursor.turn, ...rules };
      const { positions, turn, lag, skipped, grownTo } = await this.positions.read(request, page);
      cursor = widened({ ...cursor, turn, positions }, grownTo ?? 0, { wasFixed });
      if (grownTo && page.roomBytes === roomBytes && skipped.length === 0) continue;
      const hasEnd = starts.some(({ end }) => end !== undefined);
      return {
        cursor: encodeCursor(this.runtime.codecs.crc32c, topic.name, cursor),
        lag: grownTo ? Math.max(1, lag) : lag,
        ...(hasEnd && { done: cursor.positions.every(isFinished) }),
        ...(skipped.length > 0 && { gaps: skipped }),
      };
    }
  }

  /** A cursor that has its ends keeps them. */
  private async endingAt(
    topic: TopicItem,
    cursor: Cursor,
    { timeMs }: TimePoint,
    signal: CancelSignal | undefined,
  ): Promise<Cursor> {
    const { clock } = this.runtime;
    const partitions = cursor.positions.flatMap(({ partition, end }) =>
      typeof end === "number" ? [] : partition,
    );
    const aheadMs = timeMs - clock.nowMs();
    if (aheadMs > MOST_AHEAD_MS) {
      const message = `"until" is ${Math.ceil(aheadMs / 1000)} s in the future. Read once that time has passed, or send "end" for all that is there now.`;
      throw failure("invalid_request", message);
    }
    if (aheadMs + LEADER_SKEW_MS > 0) await sleep(clock, aheadMs + LEADER_SKEW_MS, signal);
    const request = { topic, partitions, signal };
    const ends = await offsetsAtTime(clock, this.router, request, { timeMs, isEnd: true });
    const positions = cursor.positions.map((position) => {
      return { ...position, end: ends.get(position.partition) ?? position.end };
    });
    return { ...cursor, positions };
  }

  /** The cursor may know of a growth that this broker has yet to hear of. */
  private async topicThatFits(cursor: Cursor, name: string): Promise<TopicItem> {
    const known = await this.router.topic(name);
    const topic = fits(cursor, known) ? known : await this.router.refreshTopic(name);
    if (topic.id !== cursor.topicId) throw topicRecreated(name);
    if (fits(cursor, topic)) return topic;
    const message = `The cursor does not match the ${topic.settings.partitions} partitions of topic "${name}". Start again with "from".`;
    throw failure("invalid_cursor", message);
  }

  private async begin(topic: TopicItem, read: TopicRead, start: Start): Promise<Cursor> {
    if ((read.partition ?? 0) >= topic.settings.partitions)
      topic = await this.router.refreshTopic(topic.name);
    const count = topic.settings.partitions;
    if (read.partition !== undefined && read.partition >= count) {
      throw noSuchPartition(topic, read.partition);
    }
    const partitions = read.partition === undefined ? range(count) : [read.partition];
    const { committedOnly, signal } = read;
    const positions = await this.positions.start(
      { topic, partitions, committedOnly, signal },
      start,
    );
    return { topicId: topic.id, narrowed: read.partition !== undefined, positions, turn: 0 };
  }

  private resume(topic: TopicItem, { partition }: TopicRead, text: string): Cursor {
    const cursor = decodeCursor(this.runtime.codecs.crc32c, topic.name, text);
    if (cursor.topicId !== topic.id) throw topicRecreated(topic.name);
    const { positions } = cursor;
    if (
      partition !== undefined &&
      (positions.length > 1 || partition !== positions[0]?.partition)
    ) {
      const message = `The cursor does not follow partition ${partition} alone. Leave "partition" out: a cursor remembers it.`;
      throw failure("invalid_request", message);
    }
    return cursor;
  }
}

function topicRecreated(name: string): MillraceError {
  const message = `Topic "${name}" was deleted and created again since this cursor was made. Start again with "from".`;
  return failure("topic_recreated", message);
}

/** Whether it can be from the topic, now or before a growth. */
function fits({ topicId, narrowed, positions }: Cursor, topic: TopicItem): boolean {
  const last = positions.at(-1)?.partition ?? 0;
  if (topicId !== topic.id || last >= topic.settings.partitions) return false;
  return narrowed || (last + 1 === positions.length && countsOf(topic).includes(positions.length));
}

/** Every field is named, since spreading gives each object a shape of its own, which is slow. */
function positionIn(
  { name, id }: TopicItem,
  position: PartitionPosition,
  untilEnd: boolean,
): TopicPosition {
  const { partition, offset, excusedBelow, compactedBelow } = position;
  const end = position.end ?? (untilEnd ? "current" : undefined);
  return { topic: name, topicId: id, partition, offset, excusedBelow, compactedBelow, end };
}
