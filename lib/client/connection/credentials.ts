import type { Clock } from "#core/runtime/clock.ts";
import { isRetryable, MillraceError } from "#core/runtime/errors.ts";
import type { HttpTransport } from "#core/runtime/http.ts";
import { errorText } from "../error-text.ts";
import { checkedKey, type Platform, type Settings } from "../options.ts";
import { signInWithRole } from "./role-sign-in.ts";

/** A key that was rotated is picked up within this time, or as soon as the old one is refused. */
const KEY_FRESH_MS = 300_000;
/** A key function that fails, or a key that stays refused, costs no call for each request. */
const LEAST_ASK_INTERVAL_MS = 1000;

/** The platform's transport, with the API key or the role's token on every request. */
export function authorizing(platform: Platform, settings: Settings): HttpTransport {
  const { clock, transport, presignIdentity } = platform;
  const { key, signsIn, urls } = settings;
  if (key === undefined && !(signsIn && presignIdentity)) return transport;
  let turn = 0;
  // Never at an address that a server named, whose token would then go to that server too.
  const signIn = () => tokenFrom(platform, urls[turn++ % urls.length] ?? "");
  const source = new KeySource(clock, key === undefined ? signIn : () => keyFrom(key));
  // A cluster that asks for no key is sent no proof.
  let isAsked = key !== undefined;
  return async (url, request) => {
    const send = (current: string) => {
      const headers = { ...request.headers, authorization: `Bearer ${current}` };
      return transport(url, { ...request, headers });
    };
    const used = isAsked ? await source.current() : undefined;
    const response = await (used ? send(used) : transport(url, request));
    if (response.status !== 401) return response;
    isAsked = true;
    const newest = await source.newest();
    return newest === used ? response : send(newest);
  };
}

async function keyFrom(key: NonNullable<Settings["key"]>): Promise<string> {
  let given: string;
  try {
    given = typeof key === "string" ? key : await key();
  } catch (cause) {
    throw unavailable(`The key function failed: ${errorText(cause)}.`, cause);
  }
  return checkedKey(given);
}

async function tokenFrom(platform: Platform, url: string): Promise<string> {
  try {
    return (await signInWithRole(platform, url)).token;
  } catch (error) {
    throw isRetryable(error) ? unavailable(`Signing in failed. ${error.message}`, error) : error;
  }
}

function unavailable(message: string, cause: unknown): MillraceError {
  return new MillraceError("key_unavailable", message, { retryable: true, cause });
}

/** The last key that it was given serves until there is another, whatever the function suffers. */
class KeySource {
  private known: { readonly key: string; readonly atMs: number } | undefined;
  private asked: { readonly answer: Promise<string>; readonly atMs: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly ask: () => Promise<string>,
  ) {}

  current(): string | Promise<string> {
    const { known } = this;
    if (!known) return this.newest();
    if (this.clock.monotonicMs() - known.atMs >= KEY_FRESH_MS) this.newest().catch(() => undefined);
    return known.key;
  }

  newest(): Promise<string> {
    const atMs = this.clock.monotonicMs();
    if (!this.asked || atMs - this.asked.atMs >= LEAST_ASK_INTERVAL_MS) {
      this.asked = { answer: this.fetch(atMs), atMs };
    }
    return this.asked.answer;
  }

  private async fetch(atMs: number): Promise<string> {
    this.known = { key: await this.ask(), atMs };
    return this.known.key;
  }
}
