import type { Produce } from "../produce/produce.ts";
import { BATCHES_MEDIA_TYPE } from "../protocol/envelope.ts";
import { MAX_DECOMPRESSED_BYTES } from "../protocol/limits.ts";
import { errorResponse, jsonResponse } from "../protocol/responses.ts";
import type { Codecs } from "../runtime/codecs.ts";
import { namesMediaType, unpackedBody } from "./body.ts";
import { idempotencyKeyOf } from "./idempotency-key.ts";
import type { Operation } from "./operation.ts";
import { nameOf } from "./target.ts";

/** Takes whole batches under their own media type, and JSON under any other. */
export function produceOperation(
  codecs: Pick<Codecs, "gunzip">,
  produce: Pick<Produce, "json" | "batches">,
): Operation {
  return async (request) => {
    const { caller, headers, signal } = request;
    const topic = nameOf(request, "topic");
    const key = idempotencyKeyOf(headers);
    const options = { signal, idempotency: key ? { scope: caller.keyName, key } : undefined };
    const body = await unpackedBody(codecs, request, MAX_DECOMPRESSED_BYTES);
    const { results, error } = namesMediaType(headers["content-type"], BATCHES_MEDIA_TYPE)
      ? await produce.batches(topic, body, options)
      : await produce.json(topic, body, options);
    return error ? errorResponse(error, { results }) : jsonResponse(200, { results });
  };
}
