import { LRUCache } from "lru-cache";
import type { Metadata } from "#cluster/metadata/metadata.ts";
import type { RpcClient } from "#cluster/rpc/client.ts";
import { failure } from "#core/protocol/errors.ts";
import type { Balance, Spending, Usage } from "#core/protocol/quotas.ts";
import type { BrokerItem } from "#core/protocol/state.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import { Deadline, within } from "#core/runtime/clock.ts";
import { lowestBy } from "#core/runtime/collections.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { Caller } from "./caller.ts";
import { ACCOUNT_LIMIT, accountOf, limitsIn, QuotaLedger } from "./quota-ledger.ts";

const CALL = { lane: "control", timeoutMs: 500 } as const;
/** For how long a broker that has not answered keeps no accounts. */
const SILENCE_MS = 5000;
const BROKERS_FRESH_MS = 30_000;

/**
 * Holds keys to their quotas over the whole cluster. One broker keeps each key's account, and every
 * server asks that one. A key that is over its quota is then refused from memory, at no cost.
 */
export class QuotaKeeper {
  readonly ledger: QuotaLedger;
  /** By key and limit. */
  private readonly waits = new LRUCache<string, Deadline>({ max: ACCOUNT_LIMIT });
  private readonly silences = new WeakMap<BrokerItem, Deadline>();
  private brokersKnown: { readonly loaded: Promise<unknown>; readonly fresh: Deadline } | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs">,
    private readonly metadata: Pick<Metadata, "cache" | "loadBrokers">,
    private readonly rpc: Pick<RpcClient, "call" | "localId">,
  ) {
    this.ledger = new QuotaLedger(runtime.clock);
  }

  /** For work that is yet to be done. Fails with `quota_exceeded`, whose details have `waitMs`. */
  async admit(caller: Caller, usage: Usage): Promise<void> {
    const isRefused = this.waitMs(caller, usage) > 0 || (await this.spend(caller, usage, true));
    if (!isRefused) return;
    const waitMs = Math.max(1, this.waitMs(caller, usage));
    const quota = JSON.stringify(caller.details.quota);
    const message = `The key ${caller.keyName} is over its quota of ${quota}. Nothing was done. Slow down, and retry in ${waitMs} ms.`;
    throw failure("quota_exceeded", message, { waitMs, written: "no" });
  }

  /** For work that has been done. */
  async charge(caller: Caller, usage: Usage): Promise<void> {
    await this.spend(caller, usage, false);
  }

  /** Until the key is within these limits again, as far as this server has heard. */
  waitMs({ keyId, details }: Caller, usage: Usage): number {
    const accounts = limitsIn(usage).map((limit) => accountOf(keyId, details.quota, limit));
    const waits = accounts.map((account) => this.waits.get(account));
    return Math.ceil(Math.max(...waits.map((wait) => wait?.remainingMs ?? 0)));
  }

  /** Says whether it was refused. */
  private async spend(caller: Caller, usage: Usage, mayRefuse: boolean): Promise<boolean> {
    const { quota = {} } = caller.details;
    if (!limitsIn(usage).some((limit) => quota[limit])) return false;
    const { isRefused, waitsMs } = await this.ask({ keyId: caller.keyId, quota, usage, mayRefuse });
    for (const limit of limitsIn(waitsMs)) {
      this.waits.set(
        accountOf(caller.keyId, quota, limit),
        new Deadline(this.runtime.clock, waitsMs[limit] ?? 0),
      );
    }
    return isRefused;
  }

  /** A quota must not cost an outage, so a server that gets no answer keeps its own account. */
  private async ask(spending: Spending): Promise<Balance> {
    const { clock, codecs } = this.runtime;
    const brokers = (await this.brokers()).filter((one) => this.silences.get(one)?.passed ?? true);
    const rankOf = ({ id }: BrokerItem) => [codecs.crc32c(encodeText(id + spending.keyId))];
    const keeper = lowestBy(brokers, rankOf);
    if (!keeper) return this.ledger.spend(spending);
    return this.rpc.call(keeper, "spendQuota", spending, CALL).catch((error: unknown) => {
      expectFailure(error);
      this.silences.set(keeper, new Deadline(clock, SILENCE_MS));
      return this.ledger.spend(spending);
    });
  }

  /** Nobody tells a Lambda of new brokers. */
  private async brokers(): Promise<BrokerItem[]> {
    const { clock } = this.runtime;
    if (this.rpc.localId === undefined && (this.brokersKnown?.fresh.passed ?? true)) {
      const loading = this.metadata.loadBrokers().catch(expectFailure);
      const loaded = within(clock, CALL.timeoutMs, loading);
      this.brokersKnown = { loaded, fresh: new Deadline(clock, BROKERS_FRESH_MS) };
    }
    await this.brokersKnown?.loaded;
    return this.metadata.cache.brokers();
  }
}
