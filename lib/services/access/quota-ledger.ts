import { LRUCache } from "lru-cache";
import { MAX_KEYS, type Quota } from "#core/protocol/keys.ts";
import type { Balance, Spending, Usage } from "#core/protocol/quotas.ts";
import type { Clock } from "#core/runtime/clock.ts";

/** A key may run this far ahead of its quota, and saves up no more by being idle. */
const BURST_MS = 1000;

export const ACCOUNT_LIMIT = 3 * MAX_KEYS;

export function limitsIn(usage: Usage): (keyof Quota)[] {
  return Object.keys(usage) as (keyof Quota)[];
}

/** A quota that is changed starts afresh. */
export function accountOf(keyId: string, quota: Quota | undefined, limit: keyof Quota): string {
  return `${keyId} ${limit} ${quota?.[limit]}`;
}

/** What keys have spent. A request of any size passes while its key is within the limits. */
export class QuotaLedger {
  /** By key and limit: when all that was spent will have been earned. */
  private readonly evenAtMs = new LRUCache<string, number>({ max: ACCOUNT_LIMIT });

  constructor(private readonly clock: Clock) {}

  spend({ keyId, quota, usage, mayRefuse }: Spending): Balance {
    const nowMs = this.clock.monotonicMs();
    const accounts = limitsIn(usage).flatMap((limit) => {
      const [perSecond, id] = [quota[limit], accountOf(keyId, quota, limit)];
      if (!perSecond) return [];
      const owedMs = Math.max(0, (this.evenAtMs.get(id) ?? nowMs) - nowMs);
      return { limit, id, owedMs, costMs: (1000 * (usage[limit] ?? 0)) / perSecond };
    });
    const isRefused = mayRefuse && accounts.some(({ owedMs }) => owedMs >= BURST_MS);
    const waits = accounts.map(({ limit, id, owedMs, costMs }) => {
      const totalMs = isRefused ? owedMs : owedMs + costMs;
      this.evenAtMs.set(id, nowMs + totalMs);
      return [limit, Math.max(0, Math.ceil(totalMs - BURST_MS))] as const;
    });
    return { isRefused, waitsMs: Object.fromEntries(waits) };
  }
}
