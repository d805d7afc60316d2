// API keys that a stack keeps in secrets.
import {
  type KeyRuntime,
  KeyStore,
  type KeyTerms,
  type RoleTerms,
} from "#cluster/metadata/key-store.ts";
import { idOfKey, mintKey } from "#cluster/metadata/key-text.ts";
import { encodeText, toHex } from "#core/runtime/bytes.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { persist, repeatUntilDone, type StackRuntime } from "./stack-wait.ts";

export interface Secrets {
  /** `undefined` while the secret is empty. */
  read(arn: string): Promise<string | undefined>;
  /** Does nothing if it was filled before, so that of two attempts one wins. */
  fill(arn: string, value: string): Promise<void>;
}

export interface KeyParts {
  readonly runtime: StackRuntime & KeyRuntime;
  readonly secrets: Secrets;
}

/** Long enough for a secret's new policy to take effect. */
const KEY_TIMEOUT = { limitMs: 120_000 };

/** Every attempt agrees on it, and a key can be revoked when its secret is already gone. */
export function keyIdFor(codecs: Pick<Codecs, "sha256">, origin: string): string {
  return toHex(codecs.sha256(encodeText(origin)).subarray(0, 8));
}

/** The secret is filled first, so that no key works that nobody holds. */
export async function declareKey(
  parts: KeyParts,
  secretArn: string,
  terms: KeyTerms,
): Promise<void> {
  const { runtime } = parts;
  const id = keyIdFor(runtime.codecs, secretArn);
  const key = await provideSecret(parts, secretArn, () => mintKey(runtime.random, id));
  if (idOfKey(key) !== id) throw unusable(`The secret ${secretArn} was given another value.`);
  await repeatUntilDone(runtime, KEY_TIMEOUT, async () => {
    const { revoked } = await new KeyStore(runtime).install(key, terms);
    // Not a failure: the rollback would meet the same key, and leave the stack stuck.
    if (revoked) runtime.logger.warn("a stack's key was revoked, and stays so", { keyId: id });
    return undefined;
  });
}

export function declareRole(
  runtime: KeyParts["runtime"],
  id: string,
  terms: RoleTerms,
): Promise<void> {
  return persist(runtime, () => new KeyStore(runtime).installRole(id, terms));
}

export function revokeKey(runtime: KeyParts["runtime"], id: string): Promise<void> {
  return repeatUntilDone(runtime, KEY_TIMEOUT, async () => {
    await new KeyStore(runtime).revoke(id);
    return undefined;
  });
}

/** Gives the secret's value, after making one if it has none. Of two attempts, one makes it. */
export async function provideSecret(
  { runtime, secrets }: KeyParts,
  arn: string,
  make: () => Promise<string> | string,
): Promise<string> {
  let value: string | undefined;
  await repeatUntilDone(runtime, KEY_TIMEOUT, async () => {
    value = await secrets.read(arn);
    if (value !== undefined) return undefined;
    await secrets.fill(arn, await make());
    return "The secret has yet to show its value.";
  });
  return value ?? "";
}

function unusable(reason: string): MillraceError {
  return new MillraceError("invalid_key", `${reason} Change the key's version to get a new one.`);
}
