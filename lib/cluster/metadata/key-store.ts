import { failure } from "#core/protocol/errors.ts";
import {
  type Grant,
  type KeyDescription,
  MAX_GRANTS_BYTES,
  type Quota,
} from "#core/protocol/keys.ts";
import type { Stored } from "#core/protocol/state.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { Emitter } from "#core/runtime/events.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { ChangeFeed } from "./change-feed.ts";
import { type Change, ItemStore, type TableRuntime } from "./item-store.ts";
import { hashOfKey, idOfKey } from "./key-text.ts";

export type KeyRuntime = TableRuntime & Pick<Runtime, "codecs">;

export interface KeyState extends KeyDescription {
  /** SHA-256 of the whole key, in base64. It is empty for a role. */
  readonly hash: string;
  /** IAM's unique id of the role, once it is known. One that is made again under the ARN has another. */
  readonly roleId?: string | undefined;
  readonly revoked: boolean;
}

export type KeyItem = Stored<KeyState>;

export interface KeyTerms {
  readonly name: string;
  readonly grants: readonly Grant[];
  readonly expiresAt?: number | undefined;
  readonly quota?: Quota | undefined;
}

export type RoleTerms = KeyTerms & Pick<KeyState, "role" | "roleId">;

/** Both the table's partition key and the change feed's scope. */
export const API_KEYS = "keys";

const tableKey = (id: string) => ({ partitionKey: API_KEYS, sortKey: id });

/** API keys in the table. */
export class KeyStore {
  /** Each item that this process has changed, or found to need no change. */
  readonly changed = new Emitter<KeyItem>();
  private readonly items: ItemStore<KeyState>;

  constructor(private readonly runtime: KeyRuntime) {
    this.items = new ItemStore(runtime, ({ id }) => tableKey(id));
  }

  get(id: string): Promise<KeyItem | undefined> {
    return this.items.get(tableKey(id));
  }

  /** In order of id, revoked ones included. */
  list(): Promise<KeyItem[]> {
    return this.items.list(API_KEYS);
  }

  /**
   * Makes a key work on these terms, in place of any that it had. One that was revoked stays so:
   * it may have leaked, and a deploy that installs it again must not bring it back.
   */
  async install(key: string, terms: KeyTerms): Promise<KeyItem> {
    const id = idOfKey(key);
    if (id === undefined) throw failure("invalid_request", "That is not a key that Millrace made.");
    return this.put(id, hashOfKey(this.runtime.codecs, key), terms);
  }

  /** The same for a key that has no secret, since a role holds it. */
  installRole(id: string, terms: RoleTerms): Promise<KeyItem> {
    return this.put(id, "", terms);
  }

  /** Gives `undefined` if there never was such a key. */
  amend(id: string, fields: (key: KeyState) => Partial<KeyState>): Promise<KeyItem | undefined> {
    return this.update(id, (found) =>
      found && !found.revoked ? { ...found, ...fields(found) } : undefined,
    );
  }

  revoke(id: string): Promise<KeyItem | undefined> {
    return this.amend(id, () => ({ grants: [], revoked: true }));
  }

  restore(key: KeyState, version: number): Promise<void> {
    return this.items.restore(key, version);
  }

  private async put(id: string, hash: string, given: RoleTerms): Promise<KeyItem> {
    const { name, grants, expiresAt = null, quota, role, roleId } = given;
    const sizeBytes = JSON.stringify(grants).length;
    if (sizeBytes > MAX_GRANTS_BYTES) {
      throw failure(
        "too_large",
        `The grants have ${sizeBytes} bytes, and the limit is ${MAX_GRANTS_BYTES}. Use prefixes, or several keys.`,
      );
    }
    const terms = { id, hash, name, grants, expiresAt, quota, role, roleId, revoked: false };
    const nowMs = Math.floor(this.runtime.clock.nowMs());
    const item = await this.update(id, (found) => {
      if (found?.hash !== hash || found.role !== role) return { ...terms, createdAt: nowMs };
      if (found.revoked) return undefined;
      return { ...terms, createdAt: found.createdAt, roleId: roleId ?? found.roleId };
    });
    if (item) return item;
    throw failure("unavailable", "The key's item was removed while it was being stored. Retry.");
  }

  private async update(id: string, change: Change<KeyState>): Promise<KeyItem | undefined> {
    const item = await this.items.update(await this.get(id), change);
    if (!item) return undefined;
    this.changed.emit(item);
    // Only a head start: every server reads a key again before it goes on trusting it.
    await new ChangeFeed(this.runtime).announce([API_KEYS]).catch(expectFailure);
    return item;
  }
}
