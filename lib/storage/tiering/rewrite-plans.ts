// What is worth rewriting, and in which groups. All of it is pure.
import { MIB } from "#core/protocol/limits.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { lowestBy, range } from "#core/runtime/collections.ts";
import { firstTombstoneOffset, segmentsFrom, sizeOf } from "./manifest.ts";
import type { Manifest, Milestone, TieredSegment } from "./manifest.ts";
import type { Pointer } from "./pointer.ts";

export type SegmentGroup = readonly TieredSegment[];

const GROUP_BYTES = 64 * MIB;
const GROUP_SEGMENTS = 256;
/** A merged segment leaves the bucket whole, so it spans at most this share of the retention. */
const RETENTION_SHARE = 1 / 8;
const MERGE_SEGMENTS = 4;
/** A pass reads all that is compacted, so a large partition waits until that pays. */
const DIRTY_SHARE = 1 / 4;
const SHORTEST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 24 * 60 * 60_000;
const MILESTONES_KEPT = 32;

/**
 * How long a record may wait to be uploaded, or to be compacted once it is old enough. Half of the
 * time before a deadline for erasure is left for the work itself.
 */
export function erasureWaitMs(settings: Partial<TopicSettings>): number {
  const { minCompactionLagMs = 0, maxCompactionLagMs } = settings;
  return Math.max(SHORTEST_WAIT_MS, ((maxCompactionLagMs ?? Infinity) - minCompactionLagMs) / 2);
}

function longestWaitMs(settings: TopicSettings): number {
  return Math.min(LONGEST_WAIT_MS, erasureWaitMs(settings));
}

/** Whether a turn might find work, as far as the pointer alone can tell. */
export function isTurnDue(pointer: Pointer, settings: TopicSettings, nowMs: number): boolean {
  const { tieredOffset, segmentCount, dirtySinceMs, tombstonesSinceMs } = pointer.summary;
  const hasGrown = tieredOffset > pointer.tidyOffset;
  if (!settings.compact) return hasGrown && segmentCount >= MERGE_SEGMENTS;
  // Under a lag, segments become ready with no upload to show for it.
  const waitMs = settings.minCompactionLagMs || longestWaitMs(settings);
  return (
    hasGrown ||
    nowMs - (dirtySinceMs ?? Infinity) >= waitMs ||
    nowMs - (tombstonesSinceMs ?? Infinity) >= settings.tombstoneRetentionMs
  );
}

/** Where the segments begin that hold a record too young for compaction to touch or to use. */
export function compactableOffset(manifest: Manifest, settings: TopicSettings, nowMs: number) {
  const { minCompactionLagMs: lagMs } = settings;
  const isYoung = (segment: TieredSegment) => lagMs > 0 && nowMs - segment.lastAppendedAtMs < lagMs;
  return manifest.segments.find(isYoung)?.baseOffset ?? manifest.tieredOffset;
}

export function isCompactionDue(manifest: Manifest, settings: TopicSettings, nowMs: number) {
  const endOffset = compactableOffset(manifest, settings, nowMs);
  const dirty = segmentsFrom(manifest, manifest.compactedOffset).filter(
    ({ baseOffset }) => baseOffset < endOffset,
  );
  const sizeBytes = sizeOf(manifest.segments);
  if (!dirty[0]) return false;
  return (
    manifest.pass !== null ||
    sizeBytes <= GROUP_BYTES ||
    sizeOf(dirty) >= sizeBytes * DIRTY_SHARE ||
    nowMs - dirty[0].firstAppendedAtMs >= settings.minCompactionLagMs + longestWaitMs(settings)
  );
}

/** As many segments from one on as may become a single segment, and at least that one. */
function groupAt(segments: SegmentGroup, start: number, settings: TopicSettings): SegmentGroup {
  const { segmentBytes, retentionBytes, retentionMs } = settings;
  const shareBytes = (retentionBytes ?? Infinity) * RETENTION_SHARE;
  const mostBytes = Math.min(GROUP_BYTES, segmentBytes, shareBytes);
  const candidates = segments.slice(start, start + GROUP_SEGMENTS);
  const sinceMs = candidates[0]?.firstAppendedAtMs ?? 0;
  const untilMs = sinceMs + (retentionMs ?? Infinity) * RETENTION_SHARE;
  let sizeBytes = 0;
  const count = candidates.findIndex(
    (segment) => (sizeBytes += segment.sizeBytes) > mostBytes || segment.lastAppendedAtMs > untilMs,
  );
  return count < 0 ? candidates : candidates.slice(0, Math.max(1, count));
}

/** Every segment, with small neighbours together. */
export function groupsOf(segments: SegmentGroup, settings: TopicSettings): SegmentGroup[] {
  const groups: SegmentGroup[] = [];
  for (let start = 0; start < segments.length; start += groups.at(-1)?.length ?? 1) {
    groups.push(groupAt(segments, start, settings));
  }
  return groups;
}

/** A segment waits for its youngest record, so a merge must not hold old ones back for long. */
export function groupsToMerge(manifest: Manifest, settings: TopicSettings, nowMs: number) {
  const { segments, tieredOffset } = manifest;
  const youngOffset = settings.compact
    ? compactableOffset(manifest, settings, nowMs)
    : tieredOffset;
  const young = segmentsFrom(manifest, youngOffset);
  const retentionMs = Math.min(
    settings.retentionMs ?? Infinity,
    settings.minCompactionLagMs,
    erasureWaitMs(settings) / RETENTION_SHARE,
  );
  return [
    ...payingGroups(segments.slice(0, segments.length - young.length), settings),
    ...payingGroups(young, { ...settings, retentionMs }),
  ];
}

/** Each merge at least doubles what it rewrites, so no byte is copied more than a few times. */
function payingGroups(segments: SegmentGroup, settings: TopicSettings): SegmentGroup[] {
  const groups: SegmentGroup[] = [];
  for (let start = 0; start < segments.length;) {
    const group = groupAt(segments, start, settings);
    const largestBytes = Math.max(...group.map((segment) => segment.sizeBytes));
    const pays = group.length >= MERGE_SEGMENTS && largestBytes <= sizeOf(group) / 2;
    if (pays) groups.push(group);
    start += pays ? group.length : 1;
  }
  return groups;
}

/** Groups whose outputs share one manifest, so that small segments do not cost one each. */
export function stepsOf(groups: readonly SegmentGroup[]): SegmentGroup[][] {
  const steps: SegmentGroup[][] = [];
  let roomBytes = 0;
  for (const group of groups) {
    const step = steps.at(-1);
    roomBytes -= sizeOf(group);
    if (step && roomBytes >= 0 && step.length < GROUP_SEGMENTS) {
      step.push(group);
    } else {
      steps.push([group]);
      roomBytes = GROUP_BYTES - sizeOf(group);
    }
  }
  return steps;
}

/** Tombstones below this have stood, with nothing older under their keys, for their whole time. */
export function removableBelow(manifest: Manifest, settings: TopicSettings, nowMs: number) {
  const isOld = ({ atMs }: Milestone) => nowMs - atMs >= settings.tombstoneRetentionMs;
  const offset = manifest.milestones.findLast(isOld)?.offset ?? 0;
  return Math.min(offset, compactableOffset(manifest, settings, nowMs));
}

/** Ends a pass. Forgetting a milestone only keeps some tombstones until the next one is due. */
export function withCompacted(manifest: Manifest, offset: number, nowMs: number): Manifest {
  const tombstoneOffset = firstTombstoneOffset(manifest.segments);
  const milestones = [...manifest.milestones, { offset, atMs: nowMs }].filter(
    (milestone) => milestone.offset > tombstoneOffset,
  );
  if (milestones.length > MILESTONES_KEPT) {
    const timeAt = (index: number) => milestones[index]?.atMs ?? 0;
    const inner = range(milestones.length - 1).slice(1);
    milestones.splice(lowestBy(inner, (index) => [timeAt(index + 1) - timeAt(index - 1)]) ?? 1, 1);
  }
  return { ...manifest, compactedOffset: offset, pass: null, milestones };
}
