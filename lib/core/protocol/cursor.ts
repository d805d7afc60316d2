// The numbers in the cursor of a read without a group:
//
//   cursor:    topic id | narrowed | turn | count | positions
//   position:  partition | place | kind of end | end, if fixed
//   place:     offset | flags | the marks that the flags announce
import type { Crc32c } from "../runtime/codecs.ts";
import { range } from "../runtime/collections.ts";
import { garbled, type NumberReader, seal, textNumbers, unseal } from "./cursor-codec.ts";
import { MAX_PARTITIONS } from "./limits.ts";

/** Where a reader stands in a log. The marks date from its start, and go once it has passed them. */
export interface Place {
  /** The next to read. */
  readonly offset: number;
  /** Losses that end by this offset came before the reader started, and are no gap to it. */
  readonly excusedBelow?: number | undefined;
  /**
   * The reader cannot hold a key whose tombstone is below this. It also names the oldest manifest
   * that the reader may be served from: one that is compacted at least this far.
   */
  readonly compactedBelow?: number | undefined;
}

export interface PartitionPosition extends Place {
  readonly partition: number;
  /** Where to stop, if anywhere. It stays `current` until the partition has said where it ends. */
  readonly end?: number | "current" | undefined;
}

export interface Cursor {
  readonly topicId: string;
  /** It follows one partition, and not the whole topic. */
  readonly narrowed: boolean;
  /** In order of partition. */
  readonly positions: readonly PartitionPosition[];
  /** The index of the position that is served first, so that all get their turn. */
  readonly turn: number;
}

const MAX_ID_BYTES = 64;
const MARK = { excused: 1, compacted: 2 };
const END = { none: 0, current: 1, fixed: 2 };

/** Takes in the partitions that the topic has grown by, each from its beginning. */
export function widened(cursor: Cursor, partitionCount: number, { wasFixed = false } = {}): Cursor {
  if (cursor.narrowed || cursor.positions.length >= partitionCount) return cursor;
  const hasEnd = cursor.positions.some((position) => position.end !== undefined);
  // All that they hold is later than ends that were fixed before the growth.
  const end = wasFixed ? 0 : hasEnd ? "current" : undefined;
  const positions = range(partitionCount).map(
    (partition): PartitionPosition => cursor.positions[partition] ?? { partition, offset: 0, end },
  );
  return { ...cursor, positions };
}

export function encodeCursor(crc32c: Crc32c, topicName: string, cursor: Cursor): string {
  const { topicId, narrowed, turn, positions } = cursor;
  const numbers = [...textNumbers(topicId), Number(narrowed), turn, positions.length];
  for (const position of positions) {
    const { partition, end } = position;
    numbers.push(partition, ...placeNumbers(position));
    if (typeof end === "number") numbers.push(END.fixed, end);
    else numbers.push(END[end ?? "none"]);
  }
  return seal(crc32c, "topic", topicName, numbers);
}

export function decodeCursor(crc32c: Crc32c, topicName: string, text: string): Cursor {
  const reader = unseal(crc32c, "topic", topicName, text);
  const topicId = reader.text(MAX_ID_BYTES);
  const narrowed = reader.next(1) === 1;
  const turn = reader.next();
  const count = reader.next(narrowed ? 1 : MAX_PARTITIONS);
  let previous = -1;
  const positions = Array.from({ length: count }, (): PartitionPosition => {
    const partition = reader.next(MAX_PARTITIONS - 1);
    if (partition <= previous) throw garbled();
    previous = partition;
    const { offset, excusedBelow, compactedBelow } = readPlace(reader);
    return { partition, offset, excusedBelow, compactedBelow, end: readEnd(reader) };
  });
  reader.expectEnd();
  if (turn >= positions.length) throw garbled();
  return { topicId, narrowed, positions, turn };
}

export function placeNumbers({ offset, excusedBelow, compactedBelow }: Place): number[] {
  const flags =
    (excusedBelow === undefined ? 0 : MARK.excused) |
    (compactedBelow === undefined ? 0 : MARK.compacted);
  return [offset, flags, excusedBelow, compactedBelow].filter((number) => number !== undefined);
}

export function readPlace(reader: NumberReader): Place {
  const offset = reader.next();
  const flags = reader.next(MARK.excused | MARK.compacted);
  const excusedBelow = flags & MARK.excused ? reader.next() : undefined;
  const compactedBelow = flags & MARK.compacted ? reader.next() : undefined;
  return { offset, excusedBelow, compactedBelow };
}

function readEnd(reader: NumberReader): PartitionPosition["end"] {
  const kind = reader.next(END.fixed);
  if (kind === END.none) return undefined;
  return kind === END.current ? "current" : reader.next();
}

export function placeOf({ offset, excusedBelow, compactedBelow }: Place): Place {
  return { offset, excusedBelow, compactedBelow };
}
