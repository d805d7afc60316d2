import { acceptFor, decodeReadEnvelope } from "#core/protocol/envelope.ts";
import type { ReadEnvelope } from "#core/protocol/envelope.ts";
import { MAX_READ_RECORDS, MAX_WAIT_MS } from "#core/protocol/limits.ts";
import type { Gap, ReadRequest, TimeInput } from "#core/protocol/reads.ts";
import { hasCode } from "#core/runtime/errors.ts";
import { CALL_OPTIONS, type CallOptions, topicPath } from "../connection/api-client.ts";
import { isPlainObject } from "../exact-json.ts";
import type { Links } from "../links.ts";
import { checkOptions, invalidOption, type OptionKinds } from "../option-check.ts";
import type { StoredRecord } from "./stored-record.ts";

/** `"earliest"`, `"latest"`, or a time: a `Date`, epoch milliseconds or ISO 8601. */
export type ReadStart = TimeInput | Date;

export interface ReadOptions extends Omit<ReadRequest, "from" | "until" | "onGap">, CallOptions {
  /** @default "earliest" */
  readonly from?: ReadStart;
  /** `"end"`, or a time that has passed. What was appended at that time is left out. */
  readonly until?: TimeInput | Date | undefined;
  /** Makes the read go on past records that are gone, and is told of each such range. */
  readonly onGap?: (gap: Gap) => unknown;
}

const READ_OPTIONS: OptionKinds<ReadOptions> = {
  from: "any",
  partition: "any",
  offset: "any",
  cursor: "any",
  until: "any",
  onGap: "function",
  isolation: "any",
  maxRecords: "any",
  maxBytes: "any",
  waitMs: "any",
  ...CALL_OPTIONS,
};

/** A generator reads its arguments, and may refuse them, only when it is first asked for a record. */
export function copyOfOptions<Options extends Pick<ReadOptions, "from" | "until">>(
  options: Options,
): Options {
  if (!options || !isPlainObject(options)) return options;
  const copyOf = (time: ReadOptions["from"]) => (time instanceof Date ? time.valueOf() : time);
  return { ...options, from: copyOf(options.from), until: copyOf(options.until) };
}

export interface ReadBatch<T = unknown> {
  /** Empty when a wait ran out. */
  readonly records: readonly StoredRecord<T>[];
  /** Continues the read after these records, in this process or another. */
  readonly cursor: string;
  /** How many records were left to deliver. */
  readonly lag: number;
  /** Whether a read with `until` has got there. */
  readonly done: boolean;
  readonly gaps: readonly Gap[];
}

type Page = ReadEnvelope<Uint8Array>;

/**
 * Reads one answer after another, fetching the next while the caller works on the last.
 * It ends when it is done, when the signal aborts, or when the client closes.
 */
export async function* readPages(
  { api, discovery }: Links,
  topic: string,
  options: ReadOptions,
): AsyncGenerator<Page> {
  checkOptions("read", options, READ_OPTIONS);
  const { from, partition, offset, until, cursor, signal, onGap, ...perCall } = options;
  const target = `${topicPath(topic)}/read`;
  const controller = new AbortController();
  const stop = () => controller.abort();
  const fetchPage = (request: ReadRequest) => {
    discovery.refreshBrokers();
    const json = { maxRecords: MAX_READ_RECORDS, ...perCall, onGap: onGap && "skip", ...request };
    const call = { method: "POST", target, json, accept: acceptFor(api.platform.codecs) };
    const waitMs = json.waitMs ?? MAX_WAIT_MS;
    const page = api.bytes({ ...call, waitMs, signal: controller.signal });
    // A failure waits until the caller gets to this page, which it may never do.
    page.catch(() => undefined);
    return page;
  };

  if (signal?.aborted) return;
  signal?.addEventListener("abort", stop);
  try {
    // The first call does not wait: were its answer lost, "latest" would have moved on.
    const start = { from: timeOf("from", from), until: timeOf("until", until), partition, offset };
    for (let coming = fetchPage({ ...start, cursor, waitMs: 0 }); ;) {
      const body = await coming.catch(endQuietly);
      if (!body || signal?.aborted) return;
      const page = decodeReadEnvelope(body);
      if (!page.done) coming = fetchPage({ cursor: page.cursor });
      for (const gap of page.gaps ?? []) await onGap?.(gap);
      yield page;
      if (page.done) return;
    }
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

function endQuietly(error: unknown): undefined {
  if (!hasCode(error, "aborted", "closed")) throw error;
}

/** A word or a time, as it is sent. */
export function timeOf(option: string, given: ReadStart | undefined): TimeInput | undefined {
  // An invalid date must not become `null`, which would mean the default.
  if (typeof given !== "object" && typeof given !== "number") return given;
  const timeMs = given?.valueOf();
  if (Number.isNaN(timeMs)) throw invalidOption(`${option} is not a valid time.`);
  return timeMs;
}
