import { toBase64 } from "@exodus/bytes/base64.js";
import { MAX_HOT_KEY_BYTES } from "#core/protocol/limits.ts";
import type { BlockedKey, SubscriptionStatus } from "#core/protocol/subscriptions.ts";
import { isUtf8 } from "#core/records/utf8.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { within } from "#core/runtime/clock.ts";
import { range, sumBy } from "#core/runtime/collections.ts";
import { expectFailure, MillraceError } from "#core/runtime/errors.ts";
import { lagOf } from "../../reads/progress.ts";
import type { TopicPosition } from "../../reads/track.ts";
import type { Pending, Status } from "../state/model.ts";
import type { DispatchContext } from "./context.ts";
import { placeOfOrigin } from "./dead-letters.ts";
import type { Pusher } from "./push/pusher.ts";
import { fullError } from "./receivers.ts";
import type { Rereader } from "./rereader.ts";
import { sourceTopicOf, topicSourcesOf } from "./source-topic.ts";

const BLOCKED_KEYS_SHOWN = 20;
/** A status matters most when partitions or the bucket do not answer. */
const LOOKUP_TIMEOUT_MS = 1000;

export async function statusOf(
  context: DispatchContext,
  rereader: Rereader,
  pusher: Pusher,
): Promise<SubscriptionStatus> {
  const { queue, obstacles, runtime, broker, definition } = context;
  const waitingBehind = ({ key }: Pending) =>
    sumBy(queue.lines.get(key)?.backlogs ?? [], ({ count }) => count);
  const blocked = [...queue.pending.values()]
    .filter(({ key, error }) => key !== 0 && error !== undefined)
    .map((record) => ({ record, waiting: waitingBehind(record) }))
    .sort((one, other) => other.waiting - one.waiting);
  const shown = blocked.slice(0, BLOCKED_KEYS_SHOWN);
  const unloaded = shown.flatMap(({ record }) => (record.body?.read() ? [] : record));
  const [ends] = await Promise.all([
    within(runtime.clock, LOOKUP_TIMEOUT_MS, endsOf(context).catch(asFailure)),
    within(runtime.clock, LOOKUP_TIMEOUT_MS, rereader.load(unloaded).catch(expectFailure)),
  ]);

  const pending = [...queue.pending.values()];
  const countOf = (wanted: Status) => sumBy(pending, ({ status }) => Number(status === wanted));
  const oldestMs = pending.reduce((least, { sinceMs }) => Math.min(least, sinceMs), Infinity);
  const ledger = queue.ledgers.get(0);
  const heldCount = pending.length + sumBy(queue.backlogs.values(), ({ count }) => count);
  const problem =
    obstacles.error ??
    pusher.problem ??
    (ends instanceof MillraceError ? ends : queue.isFull ? fullError() : undefined);
  const unreadCount = Array.isArray(ends) ? unreadCountOf(context, ends) : 0;
  return {
    dispatcher: broker,
    backlog: heldCount + queue.summary.redrivingCount + unreadCount,
    oldestAgeMs: Math.max(0, Math.floor(runtime.clock.nowMs() - oldestMs)),
    inFlight: countOf("leased"),
    retrying: countOf("retrying"),
    delayed: sumBy(queue.blocks.values(), ({ count }) => count),
    dead: ledger?.topic === definition().settings.deadLetter ? ledger.count : 0,
    blockedKeyCount: blocked.length,
    blockedKeys: shown.map(({ record, waiting }) => blockedKeyOf(record, waiting)),
    problem: problem && { code: problem.code, message: problem.message },
    invocations: pusher.status(),
    skipped: queue.summary.skipped,
  };
}

function asFailure(error: unknown): MillraceError {
  expectFailure(error);
  return error;
}

async function endsOf(context: DispatchContext): Promise<TopicPosition[]> {
  const topic = await sourceTopicOf(context);
  return context.positions.start({ topic, partitions: range(topic.settings.partitions) }, "latest");
}

function unreadCountOf(
  { queue, tier, router }: DispatchContext,
  ends: readonly TopicPosition[],
): number {
  const offsets = new Map(topicSourcesOf(queue).map((one) => [one.partition, one.frontier.offset]));
  return sumBy(ends, (end) => {
    const { partition, offset: stableOffset } = end;
    const { startOffset } = tier.boundsOf(end);
    const { gaps = [] } = router.cache.partition(end) ?? {};
    const bounds = { startOffset, stableOffset, commitOffset: stableOffset, gaps };
    return lagOf({ partition, offset: offsets.get(partition) ?? 0 }, bounds);
  });
}

function blockedKeyOf(record: Pending, waiting: number): BlockedKey {
  const { source, attempts, status, untilMs, error } = record;
  const found = record.body?.read();
  const place = found
    ? placeOfOrigin(record, found)
    : { partition: source.partition, offset: record.offset };
  const bytes = found?.key.view();
  const shown = bytes?.subarray(0, MAX_HOT_KEY_BYTES);
  const key =
    shown && (bytes && isUtf8(bytes) ? { key: decodeText(shown) } : { keyBase64: toBase64(shown) });
  return {
    ...key,
    ...place,
    attempts,
    waiting,
    retryAt: status === "retrying" ? untilMs : null,
    error,
  };
}
