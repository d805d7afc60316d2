// When to seal, upload and evict. All of it is pure.
import { MIB } from "#core/protocol/limits.ts";
import type { StoredSettings } from "#core/protocol/topics.ts";
import { sumBy } from "#core/runtime/collections.ts";
import type { SegmentSummary } from "../log/segment.ts";
import { erasureWaitMs } from "../tiering/rewrite-plans.ts";

export interface Space {
  readonly freeBytes: number;
  readonly totalBytes: number;
}

/** Under pressure, a smaller open segment is not worth an object of its own. */
const PRESSED_SEAL_BYTES = MIB;

/** How much must be evicted to leave room for bursts, and for an outage of the bucket. */
export function shortfallBytes({ freeBytes, totalBytes }: Space): number {
  return Math.min(totalBytes / 4, 8192 * MIB) - freeBytes;
}

/** The reserve takes the writes under way, and the small files that recovery needs. */
function reserveBytes({ totalBytes }: Space): number {
  return Math.min(totalBytes / 20, 256 * MIB);
}

export function hasRoom(space: Space): boolean {
  return space.freeBytes >= reserveBytes(space);
}

/** Followers take a batch by this rule alone, so where all disks fill, the leader refuses first. */
export function fits(space: Space, sizeBytes: number): boolean {
  return space.freeBytes - sizeBytes >= reserveBytes(space) / 2;
}

export function isNearlyFull(space: Space): boolean {
  return space.freeBytes < 4 * reserveBytes(space);
}

/** Only a sealed segment can leave the disk, so they end early where eviction cannot make room. */
export function sealBytesUnder(space: Space, plan: { fallsShort: boolean }): number {
  if (!plan.fallsShort) return Infinity;
  return hasRoom(space) ? PRESSED_SEAL_BYTES : 0;
}

export interface DueContext {
  readonly settings: StoredSettings;
  readonly nowMs: number;
  /** The disk's own limit on a segment. */
  readonly sealBytes: number;
}

/**
 * Whether these segments, oldest first, are together as large or as old as a segment may get.
 * One that an election ended early waits like any other, so a failover sets off no uploads.
 */
export function isDue(segments: readonly SegmentSummary[], context: DueContext): boolean {
  const { settings, nowMs, sealBytes } = context;
  const [oldest] = segments;
  if (!oldest) return false;
  const sizeBytes = sumBy(segments, (segment) => segment.sizeBytes);
  return (
    sizeBytes >= Math.min(sealBytes, settings.segmentBytes) ||
    nowMs - oldest.firstAppendedAtMs >= Math.min(settings.segmentMs, erasureWaitMs(settings))
  );
}

export interface Holding {
  /** The local segments that a manifest lists or once listed, oldest first. */
  readonly tiered: readonly SegmentSummary[];
  /** What lies below has expired, or may hold values that compaction has to erase. */
  readonly neededOffset: number;
  readonly localRetentionMs: number;
}

export interface EvictionPlan<H> {
  readonly offsets: Map<H, number>;
  /** Even this leaves the disk short of room. */
  readonly fallsShort: boolean;
}

/** Evicts what is old or no longer needed, and then the oldest of the rest until there is room. */
export function planEviction<H extends Holding>(
  holdings: readonly H[],
  neededBytes: number,
  nowMs: number,
): EvictionPlan<H> {
  const offsets = new Map<H, number>();
  const others: { holding: H; segment: SegmentSummary }[] = [];
  const evict = (holding: H, segment: SegmentSummary) => {
    offsets.set(holding, segment.endOffset);
    neededBytes -= segment.sizeBytes;
  };
  for (const holding of holdings) {
    for (const segment of holding.tiered) {
      const isOld = nowMs - segment.lastAppendedAtMs >= holding.localRetentionMs;
      if (isOld || segment.endOffset <= holding.neededOffset) evict(holding, segment);
      else if (neededBytes > 0) others.push({ holding, segment });
      else break;
    }
  }
  others.sort((one, other) => one.segment.lastAppendedAtMs - other.segment.lastAppendedAtMs);
  for (const { holding, segment } of others) if (neededBytes > 0) evict(holding, segment);
  return { offsets, fallsShort: neededBytes > 0 };
}
