import type { KeyCache } from "#cluster/metadata/key-cache.ts";
import type { KeyItem } from "#cluster/metadata/key-store.ts";
import { hashOfKey, idOfKey } from "#cluster/metadata/key-text.ts";
import { failure } from "#core/protocol/errors.ts";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { ANYONE, Caller } from "./caller.ts";
import { claimsOf } from "./token-text.ts";

export interface KeyFinder extends Pick<KeyCache, "find"> {
  /** The cluster's, which signs tokens. */
  readonly secret: () => Promise<string>;
}

/** With `"open"` no key is required, and everyone may do everything. */
export type KeyLookup = KeyFinder | "open";

type AuthenticationRuntime = Pick<Runtime, "clock" | "codecs">;

/** Takes an API key or a token. No message here repeats what was sent. */
export async function authenticate(
  runtime: AuthenticationRuntime,
  keys: KeyLookup,
  key: string,
): Promise<Caller> {
  if (keys === "open") return ANYONE;
  if (key.startsWith(TOKEN_PREFIX)) return authenticateToken(runtime, keys, key);
  const id = idOfKey(key);
  if (id === undefined) {
    throw unauthorized(
      'That is not an API key, which starts with "millrace_". Send the whole of one.',
    );
  }
  const item = await keys.find(id);
  // Hashes are compared, so the time that it takes tells nothing of the secret.
  if (item?.hash !== hashOfKey(runtime.codecs, key)) {
    throw unauthorized("The API key is wrong, or is for another cluster. Check it.");
  }
  const reason = whyEnded(item, runtime.clock.nowMs());
  if (reason) throw unauthorized(`The API key ${id} ${reason}. Use another.`);
  return new Caller(id, item.name, item.grants, { quota: item.quota });
}

async function authenticateToken(
  { clock, codecs }: AuthenticationRuntime,
  keys: KeyFinder,
  token: string,
): Promise<Caller> {
  const claims = claimsOf(codecs, await keys.secret(), token);
  if (!claims) throw unauthorized("The token is wrong, or is for another cluster. Sign in again.");
  const { keyIds, role, expiresAt } = claims;
  if (expiresAt <= clock.nowMs()) {
    throw unauthorized(`The token expired at ${new Date(expiresAt).toISOString()}. Sign in again.`);
  }
  const items = await Promise.all(keyIds.map((id) => keys.find(id)));
  const live = items.flatMap((item) => (item && !whyEnded(item, clock.nowMs()) ? item : []));
  const first = live.find(({ quota }) => quota) ?? live[0];
  if (!first) throw unauthorized("The token's key was revoked or has expired. Sign in again.");
  const grants = live.flatMap((item) => item.grants);
  return new Caller(first.id, first.name, grants, { role, quota: first.quota, hasToken: true });
}

export function whyEnded({ revoked, expiresAt }: KeyItem, nowMs: number): string | undefined {
  if (revoked) return "was revoked";
  const hasExpired = expiresAt !== null && expiresAt <= nowMs;
  return hasExpired ? `expired at ${new Date(expiresAt).toISOString()}` : undefined;
}

export function unauthorized(message: string) {
  return failure("unauthorized", message);
}
