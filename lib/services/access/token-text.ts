// A token is its prefix, its claims as JSON in base64url, a dot, and their HMAC under the cluster's
// secret. So whoever can read that secret can check one, with no call to anybody.
import { fromBase64url, toBase64url } from "@exodus/bytes/base64.js";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { decodeText, encodeText, toHex } from "#core/runtime/bytes.ts";
import type { Codecs } from "#core/runtime/codecs.ts";

export interface Claims {
  /** The keys whose grants it has, for as long as each of them works. */
  readonly keyIds: readonly string[];
  readonly role?: string | undefined;
  readonly expiresAt: number;
}

export function signToken(codecs: Codecs, secret: string, claims: Claims): string {
  const signed = TOKEN_PREFIX + toBase64url(encodeText(JSON.stringify(claims)));
  return `${signed}.${signatureOf(codecs, secret, signed)}`;
}

/** `undefined` unless this cluster signed it. */
export function claimsOf(codecs: Codecs, secret: string, token: string): Claims | undefined {
  const dot = token.lastIndexOf(".");
  const signed = token.slice(0, dot);
  // Hashes are compared, so the time that it takes tells nothing of the right signature.
  const hashOf = (signature: string) => toHex(codecs.sha256(encodeText(signature)));
  if (hashOf(token.slice(dot + 1)) !== hashOf(signatureOf(codecs, secret, signed)))
    return undefined;
  return JSON.parse(decodeText(fromBase64url(signed.slice(TOKEN_PREFIX.length)))) as Claims;
}

function signatureOf(codecs: Codecs, secret: string, signed: string): string {
  return toBase64url(codecs.hmacSha256(secret, signed));
}
