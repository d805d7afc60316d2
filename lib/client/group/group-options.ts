import {
  DEFAULT_POLL_RECORDS,
  DEFAULT_PROCESSING_TIMEOUT_MS,
  DEFAULT_SESSION_TIMEOUT_MS,
  LEAST_GROUP_TIMEOUT_MS,
} from "#core/protocol/groups.ts";
import type { Gap } from "#core/protocol/reads.ts";
import type { BackoffRange } from "#core/runtime/backoff.ts";
import { CALL_OPTIONS, type CallOptions, checkName } from "../connection/api-client.ts";
import { type ReadStart, timeOf } from "../consumer/pages.ts";
import type { StoredRecord } from "../consumer/stored-record.ts";
import { atLeast, checkOptions, invalidOption, type OptionKinds } from "../option-check.ts";
import type { StandardSchema } from "../standard-schema.ts";
import type { TopicClient } from "../topic-client.ts";

/** A topic's name, or its handle, which brings the type of its values. */
export type TopicRef<T = unknown> = string | Pick<TopicClient<T, never>, "name" | "read">;

export interface MemberOptions extends CallOptions {
  /** Takes this name over, with its partitions, from any process that holds it. */
  readonly member?: string | undefined;
  /**
   * Stops without leaving, so that a restart under the same `member` moves no partition.
   * @default false
   */
  readonly keepPartitions?: boolean | undefined;
  /** Where the group starts in a topic that is new to it. @default "earliest" */
  readonly from?: ReadStart | undefined;
  /** Stops once the group has caught up in these topics, whichever members hold them. */
  readonly until?: "end" | undefined;
  /** The least time between commits. A handover or a stop commits at once. @default 1000 */
  readonly commitIntervalMs?: number | undefined;
  /** How long the group waits for a silent member. @default 30_000 */
  readonly sessionTimeoutMs?: number | undefined;
  /** How long one call of the handler may take before it counts as hung. @default 300_000 */
  readonly processingTimeoutMs?: number | undefined;
  /** Makes the member go on past records that are gone, and is told of each such range. */
  readonly onGap?: ((gap: Gap) => unknown) | undefined;
}

export interface RunOptions<T = unknown> extends MemberOptions {
  /** How many partitions are worked on at once. @default all that are assigned */
  readonly concurrency?: number | undefined;
  /** Where a record goes after `maxAttempts`. With none, it is retried until it succeeds. */
  readonly deadLetter?: TopicRef | undefined;
  /** @default 13, which with the default backoff lasts 70 to 141 seconds */
  readonly maxAttempts?: number | undefined;
  /** The wait between attempts doubles from `firstMs` to `mostMs`. @default 100 and 30_000 */
  readonly backoff?: Partial<BackoffRange> | undefined;
  /** Told of each failed attempt. If it throws or rejects, the run stops. @default a warning on the console */
  readonly onError?: ((error: unknown, failure: Failure<T>) => unknown) | undefined;
}

export interface BatchOptions<T = unknown> extends RunOptions<T> {
  /** The most records in one call of the handler. @default 100 */
  readonly maxRecords?: number | undefined;
}

export interface TransformOptions<T = unknown> extends Omit<
  RunOptions<T>,
  "concurrency" | "commitIntervalMs"
> {
  /** The most records that go into one transaction. @default 500 */
  readonly maxRecords?: number | undefined;
}

export interface Failure<T = unknown> {
  readonly records: readonly StoredRecord<T>[];
  /** Counts from 1. */
  readonly attempt: number;
}

export interface HandlerContext {
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts when the work can no longer count. A clean stop or handover lets it finish. */
  readonly signal: AbortSignal;
}

export type RecordHandler<T = unknown> = (
  record: StoredRecord<T>,
  context: HandlerContext,
) => unknown;

/** The records are of one partition, and in order. */
export type BatchHandler<T = unknown> = (
  records: readonly StoredRecord<T>[],
  context: HandlerContext,
) => unknown;

const JOIN_OPTIONS = {
  member: "any",
  keepPartitions: "boolean",
  from: "any",
  until: "any",
  sessionTimeoutMs: "number",
  processingTimeoutMs: "number",
  onGap: "function",
  ...CALL_OPTIONS,
} as const;
const FAILURE_OPTIONS = {
  deadLetter: "any",
  maxAttempts: "number",
  backoff: "any",
  onError: "function",
} as const;
export const MEMBER_OPTIONS: OptionKinds<MemberOptions> = {
  ...JOIN_OPTIONS,
  commitIntervalMs: "number",
};
export const RUN_OPTIONS: OptionKinds<RunOptions> = {
  ...MEMBER_OPTIONS,
  ...FAILURE_OPTIONS,
  concurrency: "number",
};
export const BATCH_OPTIONS: OptionKinds<BatchOptions> = { ...RUN_OPTIONS, maxRecords: "number" };
export const TRANSFORM_OPTIONS: OptionKinds<TransformOptions> = {
  ...JOIN_OPTIONS,
  ...FAILURE_OPTIONS,
  maxRecords: "number",
};
const BACKOFF_OPTIONS: OptionKinds<BackoffRange> = { firstMs: "number", mostMs: "number" };

/** Even at their shortest the waits between them outlast a minute, and so a short outage. */
const DEFAULT_ATTEMPTS = 13;

export type GroupSettings = ReturnType<typeof groupSettingsOf>;

export function groupSettingsOf(group: string, refs: readonly TopicRef[], options: BatchOptions) {
  checkName("group", group);
  if (!Array.isArray(refs) || refs.length === 0) {
    throw invalidOption('A member needs a list of topics, such as ["orders"].');
  }
  const topics = [...new Set(refs.map(topicNameOf))];
  const deadLetter = options.deadLetter === undefined ? undefined : topicNameOf(options.deadLetter);
  if (deadLetter !== undefined && topics.includes(deadLetter)) {
    throw invalidOption(`The dead letters would come round again: ${deadLetter} is consumed too.`);
  }
  if (options.keepPartitions && options.member === undefined) {
    throw invalidOption("keepPartitions needs a member name to keep them under.");
  }
  if (options.until !== undefined && options.until !== "end") {
    throw invalidOption('until must be "end", or left out.');
  }
  checkOptions("backoff", options.backoff, BACKOFF_OPTIONS);
  const firstMs = atLeast(1, "backoff.firstMs", options.backoff?.firstMs ?? 100);
  return {
    ...options,
    group,
    topics,
    deadLetter,
    from: timeOf("from", options.from),
    backoff: { firstMs, mostMs: atLeast(1, "backoff.mostMs", options.backoff?.mostMs ?? 30_000) },
    commitIntervalMs: atLeast(0, "commitIntervalMs", options.commitIntervalMs ?? 1000),
    concurrency: atLeast(1, "concurrency", options.concurrency ?? Infinity),
    maxAttempts: atLeast(1, "maxAttempts", options.maxAttempts ?? DEFAULT_ATTEMPTS),
    maxRecords: atLeast(1, "maxRecords", options.maxRecords ?? DEFAULT_POLL_RECORDS),
    sessionTimeoutMs: options.sessionTimeoutMs ?? DEFAULT_SESSION_TIMEOUT_MS,
    processingTimeoutMs: atLeast(
      LEAST_GROUP_TIMEOUT_MS,
      "processingTimeoutMs",
      options.processingTimeoutMs ?? DEFAULT_PROCESSING_TIMEOUT_MS,
    ),
  };
}

export function schemaOf(topic: string | { readonly name: string }): StandardSchema | undefined {
  return (topic as Partial<TopicClient>).schema;
}

export function topicNameOf(topic: string | { readonly name: string }): string {
  const name = typeof topic === "string" ? topic : topic?.name;
  checkName("topic", name);
  return name;
}
