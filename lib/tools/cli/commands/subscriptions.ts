import type {
  Subscription,
  SubscriptionOptions,
  SubscriptionPatch,
} from "#core/protocol/subscriptions.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { confirm, type ConfirmFlags } from "../confirm.ts";
import { type GlobalFlags, withClient } from "../connect.ts";
import { fieldsTable, show, tableOf } from "../output.ts";
import { counted } from "../terminal.ts";
import { runSeek, type SeekFlags } from "./seek.ts";

interface SettingsFlags extends GlobalFlags {
  readonly lease?: number;
  readonly maxAttempts?: number;
  readonly firstBackoff?: number;
  readonly mostBackoff?: number;
  readonly deadLetter?: string | false;
  readonly push?: string | false;
  readonly pushMaxRecords?: number;
  readonly pushConcurrency?: number;
}

type CreateFlags = SettingsFlags & Pick<SubscriptionOptions, "from" | "ordering">;

export async function create(flags: CreateFlags, name: string, topic: string): Promise<void> {
  const settings = { topic, from: flags.from, ordering: flags.ordering, ...patchOf(flags) };
  await showSettings(
    flags,
    await withClient(flags, (queue) => queue.subscriptions.create(name, settings)),
  );
}

export async function list(flags: GlobalFlags): Promise<void> {
  const all = await withClient(flags, (queue) => queue.subscriptions.list());
  await show(flags, all, [tableOf(all, ["name", "topic", "ordering", "deadLetter", "paused"])]);
}

export async function describe(flags: GlobalFlags, name: string): Promise<void> {
  const found = await withClient(flags, (queue) => queue.subscription(name).describe());
  const { blockedKeys, problem, skipped, invocations, ...fields } = found;
  const notices = {
    ...(invocations && {
      invocations: `${invocations.open} open, of ${invocations.limit}`,
      lastError: invocations.errors[0]?.message,
    }),
    ...(problem && { problem: problem.message }),
    ...(skipped && {
      skipped: `${skipped.from} up to ${skipped.to} of partition ${skipped.partition} (${skipped.reason})`,
    }),
  };
  const keys = blockedKeys.map((one) => ({ ...one, key: one.key ?? one.keyBase64 }));
  const blocked = tableOf(keys, ["key", "partition", "offset", "attempts", "waiting", "error"]);
  const tables = [
    fieldsTable({ ...flattened(fields), ...notices }),
    ...(keys.length > 0 ? [blocked] : []),
  ];
  await show(flags, [found], tables);
}

export function update(flags: SettingsFlags, name: string): Promise<void> {
  const patch = patchOf(flags);
  if (Object.values(patch).every((value) => value === undefined)) {
    throw new MillraceError("usage", "Say what to change. Add --help to see the settings.");
  }
  return change(flags, name, patch);
}

export const pause = (flags: GlobalFlags, name: string) => change(flags, name, { paused: true });
export const resume = (flags: GlobalFlags, name: string) => change(flags, name, { paused: false });

export async function redrive(
  flags: GlobalFlags & { readonly offset?: number; readonly partition?: number },
  name: string,
): Promise<void> {
  const { offset, partition } = flags;
  if (offset === undefined && partition !== undefined) {
    throw new MillraceError(
      "usage",
      "--partition needs --offset. Without either, all are redriven.",
    );
  }
  const letters = offset === undefined ? undefined : [{ partition: partition ?? 0, offset }];
  const result = await withClient(flags, (queue) => queue.subscription(name).redrive({ letters }));
  await show(flags, [result], [fieldsTable({ redriven: result.count })]);
}

export function seek(flags: SeekFlags, name: string): Promise<void> {
  return runSeek(flags, (queue, to, options) => queue.subscription(name).seek(to, options));
}

export async function remove(flags: GlobalFlags & ConfirmFlags, name: string): Promise<void> {
  await withClient(flags, async (queue) => {
    await confirm(flags, async () => {
      const { backlog, delayed } = await queue.subscription(name).describe();
      return `Delete subscription ${JSON.stringify(name)} at ${flags.url}, which has ${counted(backlog + delayed, "record")} to settle?`;
    });
    await queue.subscription(name).delete();
  });
  const result = { name, deleted: true };
  await show(flags, [result], [fieldsTable(result)]);
}

async function change(flags: GlobalFlags, name: string, patch: SubscriptionPatch): Promise<void> {
  await showSettings(
    flags,
    await withClient(flags, (queue) => queue.subscription(name).update(patch)),
  );
}

function patchOf(flags: SettingsFlags): SubscriptionPatch {
  const {
    lease: leaseMs,
    maxAttempts,
    firstBackoff: firstMs,
    mostBackoff: mostMs,
    deadLetter,
  } = flags;
  const backoff = (firstMs ?? mostMs) === undefined ? undefined : { firstMs, mostMs };
  const push = pushOf(flags);
  return {
    leaseMs,
    maxAttempts,
    backoff,
    push,
    deadLetter: deadLetter === false ? null : deadLetter,
  };
}

function pushOf(flags: SettingsFlags): SubscriptionPatch["push"] {
  const { push: lambda, pushMaxRecords: maxRecords, pushConcurrency: concurrency } = flags;
  if (lambda === false) return null;
  return (lambda ?? maxRecords ?? concurrency) === undefined
    ? undefined
    : { lambda, maxRecords, concurrency };
}

function showSettings(flags: GlobalFlags, subscription: Subscription): Promise<void> {
  return show(flags, [subscription], [fieldsTable(flattened(subscription))]);
}

function flattened(subscription: Subscription): object {
  const { backoff, push } = subscription;
  return {
    ...subscription,
    backoff: `${backoff.firstMs} to ${backoff.mostMs} ms`,
    push:
      push && `${push.lambda}, ${push.maxRecords} records an event, ${push.concurrency} at once`,
  };
}
