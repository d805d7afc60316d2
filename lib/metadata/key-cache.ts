import { failure } from "../protocol/errors.ts";
import { type Cancel, Deadline, within } from "../runtime/clock.ts";
import { expectFailure } from "../runtime/errors.ts";
import type { Emitter } from "../runtime/events.ts";
import { followScope } from "./change-feed.ts";
import { API_KEYS, type KeyItem, type KeyRuntime, KeyStore } from "./key-store.ts";

/** With the longest poll after it, a revoked key delivers nothing 30 seconds on. */
const TRUST_MS = 8000;
/** A key in steady use is read again from this age, so that no request has to wait for that. */
const RENEWAL_MS = 5000;
const TABLE_PATIENCE_MS = 1000;
/** For how long after the table has failed to answer no request waits for it. */
const SILENCE_MS = 3000;
/** Anyone can make up ids, and elections need the same table. */
const STRANGERS_PER_SECOND = 50;

/** Both clocks, since one can be set back and the other may stand still in a frozen Lambda. */
interface Moment {
  readonly wallMs: number;
  readonly monotonicMs: number;
}

interface Entry {
  item: KeyItem;
  /** When a read began that found the item so. */
  readAt: Moment;
  renewal?: { readonly startedAt: Moment; readonly answered: Promise<boolean> };
}

/** The keys that one server knows. While the table is silent, it goes by what it last read. */
export class KeyCache {
  readonly store: KeyStore;
  private readonly entries = new Map<string, Entry>();
  private silence: Deadline;
  private strangers: { readonly second: Deadline; count: number } | undefined;
  private stopFollowing: Cancel | undefined;

  constructor(private readonly runtime: KeyRuntime) {
    this.store = new KeyStore(runtime);
    this.silence = new Deadline(runtime.clock, 0);
    this.store.changed.on((item) => this.absorb(item, this.now()));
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

  /** Fails with `table_unavailable` or `overloaded` only for a key that it has never seen. */
  async find(id: string): Promise<KeyItem | undefined> {
    const entry = this.entries.get(id);
    if (!entry) return this.findStranger(id);
    const ageMs = this.ageMs(entry.readAt);
    if (ageMs < RENEWAL_MS) return entry.item;
    if (!entry.renewal || this.ageMs(entry.renewal.startedAt) >= TABLE_PATIENCE_MS) {
      entry.renewal = { startedAt: this.now(), answered: this.load(id) };
    }
    if (ageMs >= TRUST_MS && this.silence.passed) await entry.renewal.answered;
    return entry.item;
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
    if (this.silence.passed && (await answered)) return this.entries.get(id)?.item;
    const message = "DynamoDB is not answering, so this API key cannot be checked. Retry.";
    throw failure("table_unavailable", message);
  }

  /** Says whether the table answered in time. A later answer is still taken in. */
  private async load(id: string): Promise<boolean> {
    const { clock } = this.runtime;
    const startedAt = this.now();
    const loading = this.store.get(id).then((item) => {
      if (item) this.absorb(item, startedAt);
      else this.forget(id, startedAt);
      return true;
    });
    const answered = await within(clock, TABLE_PATIENCE_MS, loading.catch(expectFailure));
    // A read that was frozen with its Lambda says nothing of the table now.
    if (this.ageMs(startedAt) < 2 * TABLE_PATIENCE_MS) {
      this.silence = new Deadline(clock, answered ? 0 : SILENCE_MS);
    }
    return answered === true;
  }

  private async loadAll(): Promise<void> {
    const startedAt = this.now();
    for (const item of await this.store.list()) this.absorb(item, startedAt);
  }

  private absorb(item: KeyItem, readAt: Moment): void {
    const entry = this.entries.get(item.id);
    if (!entry) this.entries.set(item.id, { item, readAt });
    else if (item.version >= entry.item.version) Object.assign(entry, { item, readAt });
  }

  /** Millrace removes no key's item, but an operator or a restore from backup can. */
  private forget(id: string, readAt: Moment): void {
    const entry = this.entries.get(id);
    if (!entry || entry.readAt.monotonicMs > readAt.monotonicMs) return;
    Object.assign(entry, { item: { ...entry.item, revoked: true, version: 0 }, readAt });
  }

  private now(): Moment {
    const { clock } = this.runtime;
    return { wallMs: clock.nowMs(), monotonicMs: clock.monotonicMs() };
  }

  private ageMs({ wallMs, monotonicMs }: Moment): number {
    const { clock } = this.runtime;
    return Math.max(clock.nowMs() - wallMs, clock.monotonicMs() - monotonicMs);
  }
}
