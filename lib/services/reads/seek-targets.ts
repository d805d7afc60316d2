import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import { decodeCursor, type PartitionPosition, placeOf, widened } from "#core/protocol/cursor.ts";
import { failure } from "#core/protocol/errors.ts";
import type { SeekTarget } from "#core/protocol/groups.ts";
import { toEpochMs } from "#core/protocol/request-schemas.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import { range } from "#core/runtime/collections.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { PositionReader, Start } from "./position-reader.ts";
import { noSuchPartition } from "./refusals.ts";

export interface SeekParts {
  readonly runtime: Pick<Runtime, "codecs">;
  readonly formatLevel: FormatLevel;
  readonly positions: Pick<PositionReader, "start">;
}

/** Finds the places that the seek of a group or a subscription names. */
export class SeekTargets {
  constructor(private readonly parts: SeekParts) {}

  /** Without a partition, it gives a place in each. */
  async resolve(topic: TopicItem, partition: number | undefined, to: SeekTarget) {
    const partitions = partitionsOf(topic, partition);
    let positions: readonly PartitionPosition[];
    if (typeof to === "string" || "time" in to || "timestamp" in to) {
      positions = await this.parts.positions.start({ topic, partitions }, this.startAt(to));
    } else {
      positions =
        "cursor" in to
          ? this.positionsIn(topic, partitions, to.cursor)
          : partitions.map((partition) => ({ partition, offset: to.offset }));
      await this.checkRange(topic, positions);
    }
    return positions.map((each) => {
      return { partition: each.partition, place: placeOf(each) };
    });
  }

  private startAt(to: Exclude<SeekTarget, { offset: number } | { cursor: string }>): Start {
    if (typeof to === "string") return to;
    if ("time" in to) return { timeMs: toEpochMs(to.time) };
    this.parts.formatLevel.require("A seek by timestamp");
    return { timeMs: toEpochMs(to.timestamp), byTimestamp: true };
  }

  private positionsIn(topic: TopicItem, partitions: number[], text: string): PartitionPosition[] {
    const cursor = decodeCursor(this.parts.runtime.codecs.crc32c, topic.name, text);
    if (cursor.topicId !== topic.id) {
      const message = `Topic "${topic.name}" was deleted and created again since this cursor was made. Read it anew.`;
      throw failure("topic_recreated", message);
    }
    const positions = widened(cursor, topic.settings.partitions).positions.filter(({ partition }) =>
      partitions.includes(partition),
    );
    if (positions.length > 0) return positions;
    const message = `The cursor does not follow partition ${partitions[0]}. Leave "partition" out, or send another cursor.`;
    throw failure("invalid_request", message);
  }

  async checkRange(topic: TopicItem, positions: readonly PartitionPosition[]): Promise<void> {
    const partitions = positions.map(({ partition }) => partition);
    const request = { topic, partitions, committedOnly: false };
    const [starts, ends] = await Promise.all([
      this.parts.positions.start(request, "earliest"),
      this.parts.positions.start(request, "latest"),
    ]);
    for (const [index, { partition, offset }] of positions.entries()) {
      const [first = 0, last = 0] = [starts[index]?.offset, ends[index]?.offset];
      if (first <= offset && offset <= last) continue;
      throw failure(
        "offset_out_of_range",
        `Partition ${partition} of topic "${topic.name}" can be sought from offset ${first} to ${last}, and not to ${offset}. No offset was moved.`,
      );
    }
  }
}

function partitionsOf(topic: TopicItem, partition: number | undefined): number[] {
  if (partition === undefined) return range(topic.settings.partitions);
  if (partition < topic.settings.partitions) return [partition];
  throw noSuchPartition(topic, partition, "No offset was moved.");
}
