import type { KeyCache } from "../metadata/key-cache.ts";
import { hashOfKey, idOfKey } from "../metadata/key-text.ts";
import { failure } from "../protocol/errors.ts";
import type { HttpHeaders } from "../runtime/http.ts";
import { randomId } from "../runtime/random.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { ANYONE, Caller } from "./caller.ts";

export const REQUEST_ID_HEADER = "x-request-id";

/** Any other id is replaced, since it goes into logs and a header. */
const REQUEST_ID = /^[\w.=+/-]{1,128}$/;

/** What every request passes on its way in. No message here repeats what was sent as a key. */
export class Gate {
  private readonly idPrefix: string;
  private requestCount = 0;

  /** With `"open"` no key is required, and everyone may do everything. */
  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs" | "random">,
    private readonly keys: Pick<KeyCache, "find"> | "open",
  ) {
    this.idPrefix = randomId(runtime.random, 10);
  }

  requestIdOf(headers: HttpHeaders): string {
    const given = headers[REQUEST_ID_HEADER];
    if (given !== undefined && REQUEST_ID.test(given)) return given;
    return `${this.idPrefix}-${(this.requestCount++).toString(36)}`;
  }

  async callerOf({ authorization = "" }: HttpHeaders): Promise<Caller> {
    if (this.keys === "open") return ANYONE;
    const key = /^Bearer +(\S+) *$/i.exec(authorization)?.[1];
    if (key === undefined) throw refusal('Send an API key, as "Authorization: Bearer <key>".');
    const id = idOfKey(key);
    if (id === undefined) {
      throw refusal(
        'That is not an API key, which starts with "millrace_". Send the whole of one.',
      );
    }
    const item = await this.keys.find(id);
    // Hashes are compared, so the time that it takes tells nothing of the secret.
    if (item?.hash !== hashOfKey(this.runtime.codecs, key)) {
      throw refusal("The API key is wrong, or is for another cluster. Check it.");
    }
    if (item.revoked) throw refusal(`The API key ${id} was revoked. Use another.`);
    if (item.expiresAt !== null && item.expiresAt <= this.runtime.clock.nowMs()) {
      const time = new Date(item.expiresAt).toISOString();
      throw refusal(`The API key ${id} expired at ${time}. Use another.`);
    }
    return new Caller(id, item.name, item.grants);
  }
}

function refusal(message: string) {
  return failure("unauthorized", message);
}
