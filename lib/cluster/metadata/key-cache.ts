import { failure } from "#core/protocol/errors.ts";
import { type Cancel, Deadline, Stopwatch, within } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { Emitter } from "#core/runtime/events.ts";
import { followScope } from "./change-feed.ts";
import { API_KEYS, type KeyItem, type KeyRuntime, KeyStore } from "./key-store.ts";

/** With the longest poll after it, a revoked key delivers nothing 30 seconds on. */
const TRUST_MS = 8000;
/** A key in steady use is read again from this age, so that no request has to wait for that. */
const RENEWAL_MS = 5000;
const TABLE_TIMEOUT_MS = 1000;
/** For how long after the table has failed to answer no request waits for it. */
const SILENCE_MS = 3000;
/** Anyone can make up ids, and elections need the same table. */
const STRANGERS_PER_SECOND = 50;

interface Entry {
  item: KeyItem;
  /** Since a read began that found the item so. */
  age: Stopwatch;
  renewal?: Renewal;
}

interface Renewal {
  readonly age: Stopwatch;
  readonly answered: Promise<boolean>;
  /** Asked only once the table has failed to answer. */
  isRevokedAtPeers?: Promise<boolean>;
}

/**
 * The keys that one server knows. No server can tell an outage of the table from its own dead
 * connection. So a broker then asks its peers, and a Lambda, which has none, vouches for no key.
 */
export class KeyCache {
  readonly store: KeyStore;
  private readonly entries = new Map<string, Entry>();
  private silence: Stopwatch | undefined;
  private strangers: { readonly second: Deadline; count: number } | undefined;
  private stopFollowing: Cancel | undefined;

  constructor(
    private readonly runtime: KeyRuntime,
    private readonly askPeers?: (id: string) => Promise<boolean>,
  ) {
    this.store = new KeyStore(runtime);
    this.store.changed.on((item) => this.absorb(item, new Stopwatch(runtime.clock)));
  }

  /** For a broker: holds every key, so that it needs no table. After a failure, call it again. */
  async start(heard: Emitter<string>): Promise<void> {
    this.stop();
    this.stopFollowing = followScope(this.runtime, heard, API_KEYS, () => this.loadAll());
    await this.loadAll();
  }

  stop(): void {
    this.stopFollowing?.();
  }

  /** Fails with `table_unavailable` or `overloaded` for a key that it cannot vouch for. */
  async find(id: string): Promise<KeyItem | undefined> {
    const entry = this.entries.get(id);
    if (!entry) return this.findStranger(id);
    const ageMs = entry.age.elapsedMs;
    if (ageMs < RENEWAL_MS) return entry.item;
    if (!entry.renewal || entry.renewal.age.elapsedMs >= TABLE_TIMEOUT_MS) {
      entry.renewal = { age: new Stopwatch(this.runtime.clock), answered: this.load(id) };
    }
    if (ageMs < TRUST_MS) return entry.item;
    const { renewal } = entry;
    const isConfirmed = !this.isSilent && (await renewal.answered);
    if (isConfirmed || entry.item.revoked) return entry.item;
    // ▲ The key may have been revoked while this Lambda was frozen.
    if (!this.askPeers) throw uncheckable();
    // ▲ Or while this broker was cut off from the table.
    const isRevoked = await (renewal.isRevokedAtPeers ??= this.askPeers(id));
    if (isRevoked) entry.item = { ...entry.item, revoked: true };
    return entry.item;
  }

  /** Those that a broker holds, which may be out of date. */
  known(): KeyItem[] {
    return Array.from(this.entries.values(), ({ item }) => item);
  }

  /** As far as this server has heard. */
  isRevoked(id: string): boolean {
    return this.entries.get(id)?.item.revoked === true;
  }

  private get isSilent(): boolean {
    return this.silence !== undefined && this.silence.elapsedMs < SILENCE_MS;
  }

  /** A new key works everywhere at once, so only the table can say that an id is unknown. */
  private async findStranger(id: string): Promise<KeyItem | undefined> {
    if (!this.strangers || this.strangers.second.passed) {
      this.strangers = { second: new Deadline(this.runtime.clock, 1000), count: 0 };
    }
    if (++this.strangers.count > STRANGERS_PER_SECOND) {
      throw failure("overloaded", "This server is being sent too many unknown API keys. Retry.");
    }
    const answered = this.load(id);
    if (!this.isSilent && (await answered)) return this.entries.get(id)?.item;
    throw uncheckable();
  }

  /** Says whether the table answered in time. A later answer is still taken in. */
  private async load(id: string): Promise<boolean> {
    const { clock } = this.runtime;
    const age = new Stopwatch(clock);
    const loading = this.store.get(id).then((item) => {
      if (item) this.absorb(item, age);
      else this.forget(id, age);
      return true;
    });
    const answered = await within(clock, TABLE_TIMEOUT_MS, loading.catch(expectFailure));
    // A read that was frozen with its Lambda says nothing of the table now.
    if (age.elapsedMs < 2 * TABLE_TIMEOUT_MS) {
      this.silence = answered ? undefined : new Stopwatch(clock);
    }
    return answered === true;
  }

  async loadAll(): Promise<void> {
    const age = new Stopwatch(this.runtime.clock);
    for (const item of await this.store.list()) this.absorb(item, age);
  }

  private absorb(item: KeyItem, age: Stopwatch): void {
    const entry = this.entries.get(item.id);
    if (!entry) this.entries.set(item.id, { item, age });
    else if (item.version >= entry.item.version) Object.assign(entry, { item, age });
  }

  /** Millrace removes no key's item, but an operator or a restore from backup can. */
  private forget(id: string, age: Stopwatch): void {
    const entry = this.entries.get(id);
    if (!entry || entry.age.startedAtMs > age.startedAtMs) return;
    Object.assign(entry, { item: { ...entry.item, revoked: true, version: 0 }, age });
  }
}

function uncheckable() {
  const message = "DynamoDB is not answering, so this API key cannot be checked. Retry.";
  return failure("table_unavailable", message);
}
