import { BATCHES_MEDIA_TYPE, encodeProduceEnvelope } from "#core/protocol/envelope.ts";
import type { ProduceEnvelope } from "#core/protocol/envelope.ts";
import { ERROR_KINDS, isErrorCode } from "#core/protocol/errors.ts";
import type { ProduceResponse, ProduceResult } from "#core/protocol/produce.ts";
import { joinInto, totalBytes } from "#core/runtime/bytes.ts";
import { expectFailure, MillraceError } from "#core/runtime/errors.ts";
import { jsonOf, unexpectedAnswer } from "../connection/answers.ts";
import { ATTEMPT_TIMEOUT_MS } from "../connection/api-client.ts";
import type { Endpoint } from "../connection/endpoint.ts";
import type { Outcome } from "../errors.ts";
import type { BufferPool } from "./buffer-pool.ts";
import type { Answer } from "./sequencer.ts";

/** A link this slow still gets a request through before the attempt times out. */
const SLOWEST_BYTES_PER_MS = 50;

const NEVER_SENT = [
  "connection_refused",
  "untrusted_certificate",
  "key_unavailable",
  "invalid_option",
];
const HEADERS = { "content-type": BATCHES_MEDIA_TYPE };

/** Sends batches in one request, once, and gives an answer for each whatever happens. */
export async function ship(
  endpoint: Endpoint,
  target: string,
  envelope: ProduceEnvelope,
  buffers: BufferPool,
): Promise<Answer[]> {
  const pieces = encodeProduceEnvelope(envelope);
  const body = joinInto(buffers.take(totalBytes(pieces)), pieces);
  const request = { method: "POST", target, headers: HEADERS, body };
  const timeoutMs = ATTEMPT_TIMEOUT_MS + body.length / SLOWEST_BYTES_PER_MS;
  try {
    const { results } = jsonOf<ProduceResponse>(await endpoint.exchange(request, timeoutMs));
    if (results?.length !== envelope.batches.length) throw unexpectedAnswer("lacks results");
    // Only a success proves that the transport has sent all of it.
    buffers.give(body);
    return results.map((result) => {
      if ("error" in result) throw unexpectedAnswer("is a success that holds a failure");
      return result;
    });
  } catch (error) {
    expectFailure(error);
    const { results } = error.details as Partial<ProduceResponse>;
    if (results) return envelope.batches.map((_, index) => answerOf(results[index], error));
    return envelope.batches.map(() => ({ error, written: outcomeOf(error) }));
  }
}

function answerOf(result: ProduceResult | undefined, overall: MillraceError): Answer {
  if (!result) return { error: overall, written: "unknown" };
  if (!("error" in result)) return result;
  const { code, written } = result.error;
  const retryable = isErrorCode(code) ? ERROR_KINDS[code].retryable : overall.retryable;
  const message = code === overall.code ? overall.message : `A partition answered ${code}.`;
  const { status, retryAfterMs, requestId } = overall.details;
  const details = { status, retryAfterMs, requestId };
  return { error: new MillraceError(code, message, { retryable, details }), written };
}

function outcomeOf(error: MillraceError): Outcome {
  if (NEVER_SENT.includes(error.code)) return "no";
  const status = Number(error.details.status);
  // A 429 or 408 from something in between says nothing of what the broker did.
  const refused = status < 500 && !(error.code === "http_error" && error.retryable);
  return refused ? "no" : "unknown";
}
