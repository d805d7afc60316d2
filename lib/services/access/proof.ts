// A proof of identity is a presigned GetCallerIdentity. It comes from a stranger, so it is only
// read for its values, and the request to STS is made anew from those.
import { AUDIENCE_HEADER, type Signing } from "#core/protocol/tokens.ts";
import { quote } from "#core/runtime/quote.ts";
import { unauthorized } from "./authentication.ts";

const MAX_URL_LENGTH = 8192;
/** STS takes a signature for this long, whatever expiry it states. */
const MOST_EXPIRES_SECONDS = 900;
const MOST_AHEAD_MS = 5 * 60_000;

/** Every parameter that a proof may have. Only the session's token may be absent. */
const PARAMETERS = new Map([
  ["Action", /^GetCallerIdentity$/],
  ["Version", /^2011-06-15$/],
  ["X-Amz-Algorithm", /^AWS4-HMAC-SHA256$/],
  ["X-Amz-Credential", /^\w{1,128}\/\d{8}\/[a-z0-9-]{1,32}\/sts\/aws4_request$/],
  ["X-Amz-Date", /^\d{8}T\d{6}Z$/],
  ["X-Amz-Expires", /^\d{1,3}$/],
  ["X-Amz-Security-Token", /^[!-~]*$/],
  ["X-Amz-Signature", /^[\da-f]{64}$/],
  ["X-Amz-SignedHeaders", new RegExp(`^host;${AUDIENCE_HEADER}$`)],
]);

/** Gives the path and query to send to STS, or fails with `unauthorized`. No message repeats a value. */
export function stsTargetOf(url: string, sts: Signing, nowMs: number): string {
  if (url.length > MAX_URL_LENGTH) throw refusal(`is longer than ${MAX_URL_LENGTH} characters`);
  const start = `${sts.url}/?`;
  if (!url.startsWith(start)) throw refusal(`must start with ${start}`);
  const values = parametersOf(url.slice(start.length));
  for (const [name, pattern] of PARAMETERS) {
    if (!pattern.test(values.get(name) ?? ""))
      throw refusal(`needs a ${name} that fits ${pattern}`);
  }
  checkTime(values.get("X-Amz-Date") ?? "", Number(values.get("X-Amz-Expires")), nowMs);
  const pairs = Array.from(values, ([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return `/?${pairs.sort().join("&")}`;
}

/** Names are taken only as they are spelt here, so none can come again in another case. */
function parametersOf(query: string): Map<string, string> {
  const values = new Map<string, string>();
  for (const pair of query.split("&")) {
    const [, name, value] = /^([\w-]+)=((?:[\w.~-]|%[2-7][\da-f])+)$/i.exec(pair) ?? [];
    if (!name || !value) throw refusal("has a query that is not percent-encoded pairs");
    if (!PARAMETERS.has(name)) throw refusal(`has the parameter ${quote(name)}, which it may not`);
    if (values.has(name)) throw refusal(`has the parameter ${name} twice`);
    values.set(name, decodeURIComponent(value));
  }
  return values;
}

function checkTime(date: string, expiresSeconds: number, nowMs: number): void {
  if (expiresSeconds > MOST_EXPIRES_SECONDS) {
    throw refusal(`may have an X-Amz-Expires of at most ${MOST_EXPIRES_SECONDS}`);
  }
  const ageMs = nowMs - Date.parse(date.replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
  if (ageMs >= -MOST_AHEAD_MS && ageMs < 1000 * expiresSeconds) return;
  throw refusal("has expired, or is dated ahead. Check this machine's clock, and sign a new one");
}

function refusal(problem: string) {
  return unauthorized(`The presigned URL ${problem}.`);
}
