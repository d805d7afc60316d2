import { BATCHES_MEDIA_TYPE } from "#core/protocol/envelope.ts";
import { MAX_DECOMPRESSED_BYTES } from "#core/protocol/limits.ts";
import { errorResponse, jsonResponse } from "#core/protocol/responses.ts";
import type { Sender } from "#core/protocol/sender.ts";
import { traceHeaderIn } from "#core/records/trace.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { Produce } from "#services/produce/produce.ts";
import { namesMediaType, unpackedBody } from "./body.ts";
import { idempotencyKeyOf } from "./idempotency-key.ts";
import type { ApiRequest, Operation } from "./operation.ts";
import { nameOf } from "./target.ts";

const USER_AGENT_LENGTH = 64;

/** Takes whole batches under their own media type, and JSON under any other. */
export function produceOperation(
  codecs: Pick<Codecs, "gunzip">,
  produce: Pick<Produce, "json" | "batches">,
): Operation {
  return async (request) => {
    const { caller, headers, signal } = request;
    const topic = nameOf(request, "topic");
    const key = idempotencyKeyOf(headers);
    const isBinary = namesMediaType(headers["content-type"], BATCHES_MEDIA_TYPE);
    const idempotency = key ? { scope: caller.keyName, key } : undefined;
    const sender = senderOf(request, isBinary);
    const options = { signal, idempotency, sender, traceHeader: traceHeaderIn(headers) };
    const body = await unpackedBody(codecs, request, MAX_DECOMPRESSED_BYTES);
    const { results, error } = isBinary
      ? await produce.batches(topic, body, options)
      : await produce.json(topic, body, options);
    return error ? errorResponse(error, { results }) : jsonResponse(200, { results });
  };
}

/** Under a key the User-Agent is ignored, or one key could pass for any number of light users. */
function senderOf({ caller: { keyName }, headers }: ApiRequest, isBinary: boolean): Sender {
  const userAgent = keyName === "" ? (headers["user-agent"] ?? "") : "";
  return {
    keyName,
    program: `${isBinary ? "binary" : "json"} ${userAgent.slice(0, USER_AGENT_LENGTH)}`,
  };
}
