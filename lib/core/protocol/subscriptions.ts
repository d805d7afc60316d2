import type { BackoffRange } from "../runtime/backoff.ts";
import { failure } from "./errors.ts";
import type { SeekRequest } from "./groups.ts";
import type { Gap, TimeInput } from "./reads.ts";

export const LEAST_LEASE_MS = 1000;
export const MOST_LEASE_MS = 12 * 3_600_000;
export const MOST_RETRY_DELAY_MS = 7 * 24 * 3_600_000;
export const DEFAULT_RECEIVE_RECORDS = 10;
export const MAX_RECEIVE_RECORDS = 1000;
/** In each list of a settle, and in a redrive. */
export const MAX_RECEIPTS = 1000;
/** A longer one is cut. */
export const MAX_ERROR_LENGTH = 256;
/** It leaves room for the name of the dead-letter topic. */
export const MAX_SUBSCRIPTION_NAME_LENGTH = 200;

export const MAX_PUSH_CONCURRENCY = 1000;

export interface PushSettings {
  /** A function's name or ARN. */
  readonly lambda: string;
  /** In one event. */
  readonly maxRecords: number;
  /** The most invocations that are open at once. */
  readonly concurrency: number;
}

export interface SubscriptionSettings {
  /** Under `key`, one record of a key is out at a time, in the log's order. */
  readonly ordering: "key" | "none";
  readonly leaseMs: number;
  readonly maxAttempts: number;
  readonly backoff: BackoffRange;
  /** With `null`, a record is retried without end. */
  readonly deadLetter: string | null;
  readonly paused: boolean;
  /** With it, the brokers invoke a function with the records. */
  readonly push?: PushSettings | undefined;
}

export type SubscriptionPatch = Partial<
  Omit<SubscriptionSettings, "ordering" | "backoff" | "push">
> & {
  readonly backoff?: Partial<BackoffRange>;
  /** `null` ends the pushing. */
  readonly push?: Partial<PushSettings> | null;
};

export interface SubscriptionOptions extends SubscriptionPatch {
  readonly ordering?: SubscriptionSettings["ordering"];
  /** `earliest` (the default), `latest`, or a time. */
  readonly from?: TimeInput;
}

/** The body of `POST /v1/subscriptions`. */
export interface NewSubscription extends SubscriptionOptions {
  readonly name: string;
  readonly topic: string;
}

export interface Subscription extends SubscriptionSettings {
  readonly name: string;
  readonly id: string;
  readonly topic: string;
  /** The CloudFormation stack that declares it, whose next change overwrites settings made here. */
  readonly managedBy?: string | undefined;
}

export interface SubscriptionList {
  readonly subscriptions: readonly Subscription[];
  /** Present while there are more: send it as `after`. */
  readonly next?: string;
}

/** A key whose oldest record has failed, and so holds up the later ones. */
export interface BlockedKey {
  /** Both are absent for a caller that may not read the topic, or if the record cannot be read. */
  readonly key?: string | undefined;
  readonly keyBase64?: string | undefined;
  readonly partition: number;
  readonly offset: number;
  readonly attempts: number;
  /** How many records are known to wait behind it. */
  readonly waiting: number;
  /** `null` while a worker has it, or it is ready for one. */
  readonly retryAt: number | null;
  readonly error?: string | undefined;
}

export interface InvocationStatus {
  readonly open: number;
  /** How many may be open now. It rises with the backlog, and falls on throttles. */
  readonly limit: number;
  /** The last few, newest first. Empty for a caller that may not read the topic. */
  readonly errors: readonly { readonly at: number; readonly message: string }[];
}

export interface SubscriptionStatus {
  /** The broker that hands out its records. */
  readonly dispatcher: string;
  /** Records that are neither settled nor known to be delayed. It includes those in flight. */
  readonly backlog: number;
  /** For how long the oldest of them has been due. */
  readonly oldestAgeMs: number;
  readonly inFlight: number;
  /** Records that have failed, and wait for their next attempt. */
  readonly retrying: number;
  readonly delayed: number;
  /** Dead letters that have not been redriven. */
  readonly dead: number;
  readonly blockedKeyCount: number;
  /** Those with the most records behind them. */
  readonly blockedKeys: readonly BlockedKey[];
  /** Why records are held up, other than by workers or a pause. */
  readonly problem?: { readonly code: string; readonly message: string } | undefined;
  /** Present if it pushes. */
  readonly invocations?: InvocationStatus | undefined;
  /** The last gap that a worker chose to skip, and when. A seek clears it. */
  readonly skipped?: (Gap & { readonly at: number }) | undefined;
}

export type SubscriptionDescription = Subscription & SubscriptionStatus;

export interface Retry {
  readonly receipt: string;
  /** By default, the backoff. */
  readonly delayMs?: number | null;
  readonly error?: string | null;
}

export interface Settlement {
  readonly ack?: readonly string[];
  readonly retry?: readonly Retry[];
  readonly reject?: readonly Omit<Retry, "delayMs">[];
  readonly extend?: readonly { readonly receipt: string; readonly leaseMs?: number | null }[];
}

export interface Settled {
  /** The receipts of records that have since gone to someone else. They changed nothing. */
  readonly stale: readonly string[];
}

export interface ReceiveRequest {
  readonly maxRecords: number;
  readonly waitMs: number;
  readonly leaseMs?: number | undefined;
  readonly onGap: "fail" | "skip";
  readonly settle?: Settlement | undefined;
}

/** What goes with one record of a receive. It is a list because there is one for each record. */
export type Delivered = readonly [
  receipt: string,
  attempt: number,
  partition: number,
  offset: number,
  appendedAtMs: number,
];

/** What a receive's answer holds beside its records. */
export interface ReceiveProgress extends Partial<Settled> {
  /** How long the records are leased for. */
  readonly leaseMs: number;
  /** Present when `onGap=skip` skipped some. */
  readonly gaps?: readonly Gap[] | undefined;
}

/** A receive's answer in binary. One batch holds the records, in the order of `deliveries`. */
export interface Received extends ReceiveProgress {
  readonly topic: string;
  readonly deliveries: readonly Delivered[];
  /** The broker that hands the records out. */
  readonly dispatcherUrl?: string | undefined;
}

export interface RedriveRequest {
  /** Places in the dead-letter topic. By default, all that have not been redriven. */
  readonly letters?: readonly { readonly partition: number; readonly offset: number }[] | undefined;
}

export interface Redriven {
  readonly count: number;
}

export type SubscriptionSeek = Pick<SeekRequest, "partition" | "to" | "dryRun">;

export function defaultSettings(name: string): SubscriptionSettings {
  return {
    ordering: "key",
    leaseMs: 30_000,
    maxAttempts: 12,
    backoff: { firstMs: 1000, mostMs: 900_000 },
    deadLetter: `${name}.dead`,
    paused: false,
  };
}

/** No setting may be given as `undefined`. */
export function withPatch(
  settings: SubscriptionSettings,
  patch: Omit<SubscriptionOptions, "from">,
): SubscriptionSettings {
  const backoff = { ...settings.backoff, ...patch.backoff };
  return { ...settings, ...patch, backoff, push: patchedPush(settings.push, patch.push) };
}

function patchedPush(push: PushSettings | undefined, patch: SubscriptionPatch["push"]) {
  if (!patch) return patch === null ? undefined : push;
  const { lambda = push?.lambda } = patch;
  if (lambda) return { maxRecords: 10, concurrency: 100, ...push, ...patch, lambda };
  throw failure("invalid_request", '"push" needs "lambda", the name or ARN of a function.');
}

/** No topic of a user's can have such a name. */
const STATE_TOPIC_PREFIX = "subscription:";

/** The topic of one partition that holds a subscription's state. */
export function stateTopicOf(subscription: string): string {
  return STATE_TOPIC_PREFIX + subscription;
}

/** Gives `undefined` for any other topic. */
export function subscriptionNameOf(topic: string): string | undefined {
  return topic.startsWith(STATE_TOPIC_PREFIX) ? topic.slice(STATE_TOPIC_PREFIX.length) : undefined;
}
