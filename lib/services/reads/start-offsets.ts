// A start at "latest" or at a time needs every partition's leader. One that was settled later
// would pass over records in silence.
import type { Router } from "#cluster/routing/router.ts";
import { failure } from "#core/protocol/errors.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { type Clock, Deadline, sleep, within } from "#core/runtime/clock.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import { askLeader, FAILOVER_TIMEOUT_MS, RETRY_DELAY_MS, whyLeaderless } from "./leaders.ts";
import type { Question, ReadRouter } from "./leaders.ts";
import { SILENT, unreadable, UNSETTLED } from "./refusals.ts";

const SEEKS_AT_ONCE = 16;
/** A frozen leader is given up on after this, to see whether another was elected. */
const ROUND_MS = 1000;

export interface StartRequest {
  readonly topic: Pick<TopicItem, "id" | "name" | "settings">;
  readonly partitions: readonly number[];
  /** By default, true. */
  readonly committedOnly?: boolean;
  readonly signal?: CancelSignal | undefined;
}

export interface TimePoint {
  readonly timeMs: number;
  /** It is compared with records' own timestamps, and not with when they were appended. */
  readonly byTimestamp?: boolean;
  readonly isEnd?: boolean;
}

/** The first offset at or after the time, by partition. */
export async function offsetsAtTime(
  clock: Clock,
  router: Pick<Router, "callLeader">,
  { topic, partitions, signal }: StartRequest,
  { byTimestamp, ...point }: TimePoint,
): Promise<Map<number, number>> {
  const deadline = new Deadline(clock, FAILOVER_TIMEOUT_MS);
  const entries = await mapConcurrently(partitions, SEEKS_AT_ONCE, async (partition) => {
    const request = { topicId: topic.id, partition, ...point };
    const call = byTimestamp ? "seekTimestamp" : "seekTime";
    const { offset } = await router.callLeader(call, request, { deadline, signal });
    return [partition, offset] as const;
  });
  return new Map(entries);
}

/** The confirmed end, by partition. It is before any open transaction, which may yet commit. */
export async function latestOffsets(
  clock: Clock,
  router: ReadRouter,
  { topic, partitions, committedOnly = true, signal }: StartRequest,
): Promise<Map<number, number>> {
  const deadline = new Deadline(clock, FAILOVER_TIMEOUT_MS);
  const offsets = new Map<number, number>();
  const obstacles = new Map<number, MillraceError | string>();
  let hasGrown = false;

  const confirm = async (questions: Question[]) => {
    const answers = await askLeader(router, questions, { confirm: true });
    for (const [index, { partition }] of questions.entries()) {
      const answer = answers[index];
      if (answer instanceof MillraceError) obstacles.set(partition, answer);
      else if (answer && answer.partitionCount > topic.settings.partitions) hasGrown = true;
      else if (answer?.settled)
        offsets.set(partition, committedOnly ? answer.stableOffset : answer.commitOffset);
      else obstacles.set(partition, UNSETTLED);
    }
  };

  for (;;) {
    const questions: Question[] = [];
    for (const partition of partitions.filter((partition) => !offsets.has(partition))) {
      const id = { topicId: topic.id, partition };
      const route = router.leaderOf(id);
      if (route) questions.push({ ...id, route });
      else obstacles.set(partition, whyLeaderless(router.cache, id));
    }
    const calls = groupBy(questions, ({ route }) => route.broker.id);
    await within(clock, ROUND_MS, Promise.all(Array.from(calls.values(), confirm)));

    // The partitions that it has missed would be read from their beginning.
    if (hasGrown) throw failure("topic_grown", `Topic "${topic.name}" has just grown. Retry.`);
    const missing = partitions.find((partition) => !offsets.has(partition));
    if (missing === undefined) return offsets;
    const obstacle = obstacles.get(missing) ?? SILENT;
    if (obstacle instanceof MillraceError && !obstacle.retryable) throw obstacle;
    if (deadline.passed || signal?.aborted) {
      const why = typeof obstacle === "string" ? obstacle : obstacle.message;
      throw unreadable(topic.name, missing, why);
    }
    await sleep(clock, RETRY_DELAY_MS, signal);
  }
}
