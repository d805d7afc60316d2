import { ItemStore, updateItem, type TableRuntime } from "./item-store.ts";
import { TABLE_KEYS } from "./table-keys.ts";

/** A counter of changes, with the latest few. A scope names what to read again. */
export interface Changes {
  readonly sequence: number;
  readonly recent: readonly string[];
}

/** Heard in place of scopes that have already left the feed. */
export const EVERY_SCOPE = "*";
const SCOPES_KEPT = 32;

export function scopesSince({ sequence, recent }: Changes, heardSequence: number): Set<string> {
  const count = sequence - heardSequence;
  if (count <= 0) return new Set();
  return new Set(count > recent.length ? [EVERY_SCOPE] : recent.slice(-count));
}

/** Tells every broker, within a second or two, that some items have changed. */
export class ChangeFeed {
  private readonly store: ItemStore<Changes>;

  constructor(runtime: TableRuntime) {
    this.store = new ItemStore<Changes>(runtime, TABLE_KEYS.changes);
  }

  async announce(scopes: readonly string[]): Promise<void> {
    if (scopes.length === 0) return;
    await updateItem<Changes>(
      await this.store.get(TABLE_KEYS.changes()),
      (changes) => ({
        sequence: (changes?.sequence ?? 0) + scopes.length,
        recent: [...(changes?.recent ?? []), ...scopes].slice(-SCOPES_KEPT),
      }),
      (next, overVersion) => this.store.write(next, overVersion),
    );
  }
}
