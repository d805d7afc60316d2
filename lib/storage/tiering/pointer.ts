import { ItemStore, type TableRuntime } from "#cluster/metadata/item-store.ts";
import type { PartitionId, Stored } from "#core/protocol/state.ts";
import type { TierBounds } from "#core/protocol/tier-state.ts";
import { range } from "#core/runtime/collections.ts";
import type { TableKey } from "#core/runtime/table.ts";
import {
  boundsIn,
  EMPTY_MANIFEST,
  firstTombstoneOffset,
  type Manifest,
  segmentsFrom,
  sizeOf,
} from "./manifest.ts";

/** Enough of a manifest to answer for a partition, and to see what is due, without reading it. */
export interface Summary extends TierBounds {
  readonly sizeBytes: number;
  readonly segmentCount: number;
  /** Of the oldest segment, as far as it has not expired. */
  readonly oldest: {
    readonly firstAtMs: number;
    readonly lastAtMs: number;
    readonly sizeBytes: number;
    /** Absent from a pointer that release 0.1.0 wrote. */
    readonly endOffset?: number;
  } | null;
  /** When the oldest batch that is not compacted was appended. */
  readonly dirtySinceMs: number | null;
  /** When the oldest tombstone was compacted. */
  readonly tombstonesSinceMs: number | null;
  readonly droppedSinceMs: number | null;
}

/** The table's item for one partition. Swapping it is the only way to change what is tiered. */
export interface PointerState extends PartitionId {
  readonly manifest: string | null;
  /** Rises with each manifest. */
  readonly revision: number;
  readonly summary: Summary;
  /** No leader of a lower epoch may add to the manifest. */
  readonly leaderEpoch: number;
  /** Only objects of this generation may be added, so older ones that are unlisted are garbage. */
  readonly generation: number;
  readonly swept: { readonly atMs: number; readonly revision: number };
  /** The latest turn at rewriting. While `busy` and recent, other runs leave the partition be. */
  readonly turn: { readonly atMs: number; readonly busy: boolean };
  /** The tiered offset as of the latest turn that finished its work. */
  readonly tidyOffset: number;
  /**
   * When the topic was found to be deleted. From then on nothing is added. The pointer stays for one
   * more sweep, and an upload that lands after that is left behind.
   */
  readonly deletedAtMs: number | null;
}

export type Pointer = Stored<PointerState>;

export function summaryOf(manifest: Manifest): Summary {
  const { segments, expiredBeforeMs, milestones } = manifest;
  const [first] = segments;
  const tombstoneOffset = firstTombstoneOffset(segments);
  return {
    ...boundsIn(manifest),
    sizeBytes: sizeOf(segments),
    segmentCount: segments.length,
    oldest: first
      ? {
          firstAtMs: Math.max(first.firstAppendedAtMs, expiredBeforeMs),
          lastAtMs: first.lastAppendedAtMs,
          sizeBytes: first.sizeBytes,
          endOffset: first.endOffset,
        }
      : null,
    dirtySinceMs: segmentsFrom(manifest, manifest.compactedOffset)[0]?.firstAppendedAtMs ?? null,
    tombstonesSinceMs: milestones.find(({ offset }) => offset > tombstoneOffset)?.atMs ?? null,
    droppedSinceMs: manifest.dropped[0]?.atMs ?? null,
  };
}

export function firstPointer({ topicId, partition }: PartitionId, nowMs: number): PointerState {
  return {
    topicId,
    partition,
    manifest: null,
    revision: 0,
    summary: summaryOf(EMPTY_MANIFEST),
    leaderEpoch: 0,
    generation: 0,
    swept: { atMs: nowMs, revision: 0 },
    turn: { atMs: 0, busy: false },
    tidyOffset: 0,
    deletedAtMs: null,
  };
}

/** Pointers share a few partition keys, so all can be read in a few queries whatever their number. */
export const SHARD_COUNT = 8;

export function shardOf({ topicId }: Pick<PartitionId, "topicId">): number {
  return topicId.charCodeAt(0) % SHARD_COUNT;
}

export const shardKey = (shard: number): string => `tier#${shard}`;
/** What the change feed says when maintenance has moved a pointer's bounds. */
export const shardScope = (shard: number): string => `tier:${shard}`;

export function pointerKey(id: PartitionId): TableKey {
  const sortKey = `${id.topicId}#${String(id.partition).padStart(4, "0")}`;
  return { partitionKey: shardKey(shardOf(id)), sortKey };
}

export async function listPointers(runtime: TableRuntime): Promise<Pointer[]> {
  const store = pointerStore(runtime);
  return (await Promise.all(range(SHARD_COUNT).map((shard) => store.list(shardKey(shard))))).flat();
}

export function pointerStore(runtime: TableRuntime): ItemStore<PointerState> {
  return new ItemStore<PointerState>(runtime, pointerKey);
}
