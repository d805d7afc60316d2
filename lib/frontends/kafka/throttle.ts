// Kafka's way with a quota: the request is served, its reply says how long to wait, and the client's
// next request is not read before then.
import { APIS } from "#core/kafka/apis.ts";
import type { Usage } from "#core/protocol/quotas.ts";
import type { Caller } from "#services/access/caller.ts";
import type { QuotaKeeper } from "#services/access/quota-keeper.ts";

/** Requests that are already on their way wait this out, and must not time out meanwhile. */
const MOST_THROTTLE_MS = 10_000;

export function usageOf(apiKey: number | undefined, requestBytes = 0, replyBytes = 0): Usage {
  return {
    requestsPerSecond: 1,
    ...(apiKey === APIS.produce.key && { writeBytesPerSecond: requestBytes }),
    ...(apiKey === APIS.fetch.key && { readBytesPerSecond: replyBytes }),
  };
}

export function throttleMsOf(quotas: QuotaKeeper, caller: Caller, usage: Usage): number {
  return Math.min(quotas.waitMs(caller, usage), MOST_THROTTLE_MS);
}
