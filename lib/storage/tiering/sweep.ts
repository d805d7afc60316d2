// How objects leave the bucket: dropped ones after a grace period, and orphans by a sweep.
import type { TableRuntime } from "#cluster/metadata/item-store.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import type { Deadline } from "#core/runtime/clock.ts";
import type { Table } from "#core/runtime/table.ts";
import { type Manifest, namesListedIn, namesOf } from "./manifest.ts";
import { generationOf } from "./objects.ts";
import { type Pointer, pointerKey } from "./pointer.ts";
import { erasureWaitMs } from "./rewrite-plans.ts";
import type { TierWriter } from "./tier-writer.ts";

/** A reader that outlasts it only has to load the manifest again. */
export const GRACE_MS = 60_000;
/** A sweep spoils the uploads under way, so it is rare. */
export const SWEEP_INTERVAL_MS = 60 * 60_000;
/** Even where nothing was published, a put that timed out may have landed since. */
const IDLE_SWEEP_INTERVAL_MS = 24 * SWEEP_INTERVAL_MS;

export function isGraceOver({ summary }: Pointer, nowMs: number): boolean {
  return nowMs - (summary.droppedSinceMs ?? Infinity) >= GRACE_MS;
}

export async function deleteDropped(writer: TierWriter, nowMs: number): Promise<void> {
  const { manifest } = await writer.current();
  const due = manifest.dropped.filter(({ atMs }) => nowMs - atMs >= GRACE_MS);
  await writer.objects.delete(due.flatMap(namesOf));
  const stems = new Set(due.map(({ stem }) => stem));
  await writer.publish((latest) => {
    const dropped = latest.dropped.filter(({ stem }) => !stems.has(stem));
    return dropped.length < latest.dropped.length ? { ...latest, dropped } : undefined;
  });
}

/** A failed upload leaves an orphan, which may hold a value that has a deadline for erasure. */
export function isSweepDue({ swept, revision }: Pointer, settings: TopicSettings, nowMs: number) {
  const busyMs = Math.min(SWEEP_INTERVAL_MS, Math.max(GRACE_MS / 2, erasureWaitMs(settings)));
  return nowMs - swept.atMs >= (revision > swept.revision ? busyMs : IDLE_SWEEP_INTERVAL_MS);
}

/**
 * Only objects of the current generation can be added to a manifest. So an older one that the
 * manifest does not list never will be, however slow or stale its writer is.
 */
export async function sweep(
  runtime: TableRuntime,
  writer: TierWriter,
  nowMs: number,
  deadline: Deadline,
): Promise<void> {
  const { generation } = writer.pointer;
  await writer.amend((found) => {
    if (found.generation > generation) return undefined;
    return { generation: found.generation + 1, swept: { atMs: nowMs, revision: found.revision } };
  });
  const { pointer, manifest } = await writer.current();
  // ▲ A table that was restored may not know of the last upload, and its disks may be gone.
  const further = await furtherManifests(runtime, writer, manifest);
  const listed = new Set(
    [{ name: pointer.manifest, manifest }, ...further].flatMap((one) => [
      one.name,
      ...namesListedIn(one.manifest),
    ]),
  );
  const isOrphan = (name: string) => generationOf(name) < pointer.generation && !listed.has(name);
  await deleteAll(writer, isOrphan, deadline);
}

/** One that ends inside a lost range does not count: an unclean election has given its records up. */
async function furtherManifests(runtime: TableRuntime, writer: TierWriter, current: Manifest) {
  const { objects, pointer } = writer;
  const all = await objects.manifestsAmong(await objects.listAll());
  const further = all.filter(({ manifest }) => manifest.tieredOffset > current.tieredOffset);
  if (further.length === 0) return [];
  const { gaps = [] } = (await new Metadata(runtime).loadPartition(pointer)) ?? {};
  const isLost = (offset: number) => gaps.some(({ from, to }) => from < offset && offset < to);
  return further.filter(({ manifest }) => !isLost(manifest.tieredOffset));
}

export function isErasureDue({ deletedAtMs, swept }: Pointer, nowMs: number): boolean {
  return (
    deletedAtMs === null || swept.atMs < deletedAtMs || nowMs - swept.atMs >= SWEEP_INTERVAL_MS
  );
}

/**
 * Empties a deleted topic's partition. The pointer stays for one more sweep, which finds whatever
 * was still being written. It leaves no marker after that, since a topic's id is never used again.
 */
export async function erase(writer: TierWriter, table: Table, nowMs: number, deadline: Deadline) {
  await writer.amend(({ deletedAtMs, swept }) => {
    return deletedAtMs === null ? { deletedAtMs: nowMs, swept: { ...swept, atMs: 0 } } : undefined;
  });
  const { deletedAtMs, swept, version } = writer.pointer;
  if (!(await deleteAll(writer, () => true, deadline))) return;
  if (swept.atMs > 0 && nowMs - (deletedAtMs ?? nowMs) >= SWEEP_INTERVAL_MS) {
    await table.delete(pointerKey(writer.pointer), version);
  } else {
    await writer.amend(() => ({ swept: { ...swept, atMs: nowMs } }));
  }
}

/** Says whether it got to the end. */
async function deleteAll(
  { objects }: TierWriter,
  test: (name: string) => boolean,
  deadline: Deadline,
) {
  for await (const names of objects.list()) {
    await objects.delete(names.filter(test));
    if (deadline.passed) return false;
  }
  return true;
}
