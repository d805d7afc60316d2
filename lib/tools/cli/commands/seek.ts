// What the seeks of groups and of subscriptions share.
import type { Millrace } from "#client/millrace.ts";
import type { SeekOptions } from "#client/seek.ts";
import type { SeekResult, SeekTarget } from "#core/protocol/groups.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { type GlobalFlags, withClient } from "../connect.ts";
import { timeAgoMs } from "../flags.ts";
import { fieldsTable, show, tableOf } from "../output.ts";

export interface SeekFlags extends GlobalFlags {
  readonly to?: number | string;
  readonly timestamp?: number | string;
  readonly since?: number;
  readonly offset?: number;
  readonly cursor?: string;
  readonly partition?: number;
  readonly dryRun?: boolean;
}

export async function runSeek(
  flags: SeekFlags,
  seek: (queue: Millrace, to: SeekTarget, options: SeekOptions) => Promise<SeekResult>,
): Promise<void> {
  const { partition, dryRun } = flags;
  const to = targetOf(flags);
  const result = await withClient(flags, (queue) => seek(queue, to, { partition, dryRun }));
  const moves = tableOf(result.offsets, ["topic", "partition", "previous", "offset"]);
  const facts = { dryRun: result.dryRun, ...(result.created && { "new group": true }) };
  await show(flags, [result], [moves, fieldsTable(facts)]);
}

function targetOf({ to, timestamp, since, offset, cursor }: SeekFlags): SeekTarget {
  if (to === "earliest" || to === "latest") return to;
  if (to !== undefined) return { time: to };
  if (timestamp !== undefined) return { timestamp };
  if (since !== undefined) return { time: timeAgoMs(since) };
  if (offset !== undefined) return { offset };
  if (cursor !== undefined) return { cursor };
  throw new MillraceError(
    "usage",
    "Say where to, with --to, --timestamp, --since, --offset or --cursor.",
  );
}
