import type { Signing, Token, TokenOptions } from "#core/protocol/tokens.ts";
import { encodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { errorText } from "../error-text.ts";
import type { Platform } from "../options.ts";
import { jsonOf } from "./answers.ts";

const TIMEOUT_MS = 10_000;

/** Proves the process's IAM role to the server, and gives a token. It tries once. */
export async function signInWithRole(
  { clock, transport, presignIdentity }: Platform,
  serverUrl: string,
  options: TokenOptions = {},
): Promise<Token> {
  const signal = new Canceller();
  const cancel = clock.after(TIMEOUT_MS, () => signal.abort());
  const call = async <T>(method: string, target: string, json?: object) => {
    const body = json ? encodeText(JSON.stringify(json)) : NO_BYTES;
    const headers = { "content-type": "application/json" };
    return jsonOf<T>(await transport(serverUrl, { method, target, headers, body, signal }));
  };
  try {
    const { protocol, host: audience } = new URL(serverUrl);
    if (!presignIdentity) throw refusal("Only a client on Node can sign in with an IAM role");
    // Whoever overheard the proof could sign in with it for some minutes.
    if (protocol !== "https:" && !isLoopback(audience)) {
      throw refusal("An IAM role signs in only over HTTPS");
    }
    const signing = await call<Signing>("GET", "/v1/tokens/signing");
    const url = await presignIdentity(signing, audience).catch((cause: unknown) => {
      throw refusal(`There are no AWS credentials to sign in with (${errorText(cause)})`);
    });
    return await call<Token>("POST", "/v1/tokens", { url, audience, ...options });
  } finally {
    cancel();
  }
}

function refusal(reason: string): MillraceError {
  const message = `${reason}. The cluster needs an API key or a role.`;
  return new MillraceError("unauthorized", message, { details: { status: 401 } });
}
