// Handing a record out, and what its holder can do with it. Time and settings come as arguments.
import {
  MAX_ERROR_LENGTH,
  type Settlement,
  type SubscriptionSettings,
} from "#core/protocol/subscriptions.ts";
import { decodeText, encodeText } from "#core/runtime/bytes.ts";
import type { Pending } from "./model.ts";
import type { WorkQueue } from "./work-queue.ts";

export interface LeaseTerms {
  readonly subscriptionId: string;
  /** Of the state's log. No two dispatchers share one, so no two deliveries share a receipt. */
  readonly epoch: number;
  readonly settings: SubscriptionSettings;
  readonly nowMs: number;
}

/** Beyond this, a receipt of an old record is called stale whether it was the last or not. */
const CONTESTED_LIMIT = 10_000;
/** Each look at the timeouts goes through all of them, so they end up to this late. */
const TIMEOUT_GRAIN_MS = 20;
const LAPSED = "The lease ran out.";

/** Gives the receipt. */
export function lease(
  queue: WorkQueue,
  record: Pending,
  terms: LeaseTerms,
  leaseMs: number,
): string {
  record.attempts++;
  record.deliveryNumber++;
  record.deliveryEpoch = terms.epoch;
  record.eventId = 0;
  queue.setStatus(record, "leased", terms.nowMs + leaseMs);
  return receiptOf(terms.subscriptionId, record);
}

export function receiptOf(subscriptionId: string, record: Pending): string {
  const { deliveryEpoch, id, deliveryNumber } = record;
  return `${subscriptionId}-${deliveryEpoch.toString(36)}-${id.toString(36)}-${deliveryNumber.toString(36)}`;
}

/** Takes back deliveries that reached nobody. They count as no attempt. */
export function recall(queue: WorkQueue, receipts: readonly string[], terms: LeaseTerms): void {
  for (const receipt of receipts) {
    const record = holdingOf(queue, receipt, terms);
    if (typeof record !== "object" || !isHeld(record)) continue;
    record.attempts--;
    queue.setStatus(record, "ready");
  }
}

/** Gives the receipts that are stale. */
export function settle(queue: WorkQueue, settlement: Settlement, terms: LeaseTerms): string[] {
  const { ack = [], retry = [], reject = [], extend = [] } = settlement;
  const stale = new Set<string>();
  const find = (receipt: string) => {
    const record = holdingOf(queue, receipt, terms);
    if (record === "stale") stale.add(receipt);
    // Its letter may be on its way, so nothing can save it now.
    return typeof record === "object" && record.status !== "dying" ? record : undefined;
  };
  for (const receipt of ack) {
    const record = find(receipt);
    if (record) finishDelivered(queue, record);
  }
  for (const { receipt, error } of reject) {
    const record = find(receipt);
    if (record && isHeld(record)) fail(queue, record, terms, { error, isFinal: true });
  }
  for (const { receipt, error, delayMs } of retry) {
    const record = find(receipt);
    if (record && isHeld(record)) fail(queue, record, terms, { error, delayMs });
  }
  for (const { receipt, leaseMs } of extend) {
    const record = find(receipt);
    const untilMs = terms.nowMs + (leaseMs ?? terms.settings.leaseMs);
    if (record && isHeld(record)) queue.setStatus(record, "leased", untilMs);
  }
  return [...stale];
}

/** Ends the leases and backoffs whose time is up. */
export function expire(queue: WorkQueue, { nowMs, settings }: LeaseTerms): void {
  if (nowMs < queue.nextTimeoutMs) return;
  queue.nextTimeoutMs = Infinity;
  for (const record of queue.timed) {
    if (nowMs < record.untilMs) {
      const atMs = Math.max(record.untilMs, nowMs + TIMEOUT_GRAIN_MS);
      queue.nextTimeoutMs = Math.min(queue.nextTimeoutMs, atMs);
    } else if (record.status === "retrying") {
      queue.setStatus(record, "ready");
    } else {
      record.error = LAPSED;
      // A push's lease runs out only with its dispatcher, which is no fault of the record's.
      const mayDie = settings.deadLetter !== null && !settings.push && record.eventId === 0;
      const isLast = mayDie && record.attempts >= settings.maxAttempts;
      // The dead-letter topic is its next holder.
      if (isLast) record.deliveryNumber++;
      queue.setStatus(record, isLast ? "dying" : "lapsed");
    }
  }
}

/** For a record that has been handed out, so that its earlier receipts stay stale. */
export function finishDelivered(queue: WorkQueue, record: Pending): void {
  const { contested, summary } = queue;
  const { id, deliveryNumber } = record;
  if (deliveryNumber > 1) contested.add({ id, deliveryNumber });
  if (contested.size > CONTESTED_LIMIT) {
    const [oldest] = contested.values();
    if (oldest) contested.delete(oldest);
    summary.forgottenBelowId = Math.max(summary.forgottenBelowId, (oldest?.id ?? 0) + 1);
  }
  queue.finish(record);
}

export function backOff(queue: WorkQueue, record: Pending, { nowMs, settings }: LeaseTerms): void {
  const { firstMs, mostMs } = settings.backoff;
  const delayMs = Math.min(mostMs, firstMs * 2 ** Math.min(record.attempts - 1, 40));
  queue.setStatus(record, "retrying", nowMs + delayMs);
}

interface Failure {
  readonly error?: string | null | undefined;
  readonly delayMs?: number | null | undefined;
  readonly isFinal?: boolean;
}

function fail(queue: WorkQueue, record: Pending, terms: LeaseTerms, failure: Failure): void {
  const { deadLetter, maxAttempts } = terms.settings;
  const { error, delayMs, isFinal } = failure;
  // The way through UTF-8 mends a surrogate pair that the cut has split.
  record.error = decodeText(encodeText((error ?? "").slice(0, MAX_ERROR_LENGTH)));
  // ▲ In an event of several, another record may have been the cause.
  const mayDie = deadLetter !== null && record.eventId === 0;
  if (mayDie && (isFinal || record.attempts >= maxAttempts)) {
    queue.setStatus(record, "dying");
  } else if (typeof delayMs === "number") {
    queue.setStatus(record, "retrying", terms.nowMs + delayMs);
  } else backOff(queue, record, terms);
}

/** Its holder has not yet said how it went, so a repeat of what it says changes nothing. */
function isHeld({ status }: Pending): boolean {
  return status === "leased" || status === "lapsed";
}

function holdingOf(queue: WorkQueue, receipt: string, { subscriptionId }: LeaseTerms) {
  const [owner, , idText = "", numberText = ""] = receipt.split("-");
  const id = parseInt(idText, 36);
  const record = queue.pending.get(id);
  // ▲ A worker whose lease ran out may wake after the record has gone to another.
  if (record) return receiptOf(subscriptionId, record) === receipt ? record : "stale";
  const { forgottenBelowId, nextId } = queue.summary;
  const lastNumber = queue.contested.get(id)?.deliveryNumber ?? (id < forgottenBelowId ? 0 : 1);
  const isLast = owner === subscriptionId && id < nextId && parseInt(numberText, 36) === lastNumber;
  return isLast ? "settled" : "stale";
}
