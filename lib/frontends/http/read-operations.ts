import type { z } from "zod";
import { failure } from "#core/protocol/errors.ts";
import { readSchema, toEpochMs } from "#core/protocol/request-schemas.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { TopicRead, Reader } from "#services/reads/reader.ts";
import { bodyInput, queryInput } from "./input.ts";
import type { ApiRequest, Operations } from "./operation.ts";
import { respondWithPage } from "./page-response.ts";
import { nameOf } from "./target.ts";

type ReadInput = z.output<typeof readSchema>;

export function readOperations(codecs: Codecs, reader: Pick<Reader, "read">) {
  function serve(request: ApiRequest, input: ReadInput) {
    const { partition, waitMs, maxRecords, maxBytes, onGap } = input;
    const read: TopicRead = {
      topic: nameOf(request, "topic"),
      start: startOf(input),
      until: endOf(input),
      committedOnly: input.isolation === "committed",
      signal: request.signal,
      ...{ partition, waitMs, maxRecords, onGap },
    };
    return respondWithPage(codecs, request, maxBytes, (page) => reader.read(read, page));
  }

  return {
    read: (request) => serve(request, queryInput(request, readSchema)),
    readByBody: async (request) => serve(request, await bodyInput(codecs, request, readSchema)),
  } satisfies Partial<Operations>;
}

function startOf(input: ReadInput): TopicRead["start"] {
  const { from = "earliest", partition, offset, cursor } = input;
  const [first, second] = (["cursor", "from", "offset"] as const).filter(
    (name) => input[name] !== undefined,
  );
  if (second) {
    throw failure(
      "invalid_request",
      `"${first}" and "${second}" both say where to read. Send one.`,
    );
  }
  if (cursor !== undefined) return { cursor };
  if (offset !== undefined) {
    if (partition !== undefined) return { offset };
    throw failure("invalid_request", 'An "offset" belongs to one partition. Send "partition" too.');
  }
  if (from === "earliest" || from === "latest") return from;
  return { timeMs: toEpochMs(from) };
}

function endOf(input: ReadInput): TopicRead["until"] {
  const { until } = input;
  if (until === undefined || until === "end") return until;
  const [start, timeMs] = [startOf(input), toEpochMs(until)];
  if (typeof start === "object" && "timeMs" in start && timeMs < start.timeMs) {
    throw failure("invalid_request", '"until" is before "from". Swap them, or check their zones.');
  }
  return { timeMs };
}
