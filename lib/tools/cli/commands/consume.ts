import type { StoredRecord } from "#client/consumer/stored-record.ts";
import type { HandlerContext } from "#client/group/group-options.ts";
import type { Millrace } from "#client/millrace.ts";
import type { Platform } from "#client/options.ts";
import { MAX_READ_RECORDS } from "#core/protocol/limits.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { hasCode, MillraceError, ignoring } from "#core/runtime/errors.ts";
import type { HttpTransport } from "#core/runtime/http.ts";
import { type GlobalFlags, platformOf, withClient } from "../connect.ts";
import { timeAgoMs } from "../flags.ts";
import { onOneLine } from "../input/json-text.ts";
import { recordLine, shownJson } from "../input/record-lines.ts";
import { interruption, print, printable } from "../terminal.ts";
import { runOnBatch } from "./batch-command.ts";
import { explainGap, reportGap } from "./gaps.ts";
import { PipeWatch } from "./pipe-watch.ts";

const NEWLINE = Buffer.from("\n");
const PRINTED_BATCH_RECORDS = 1000;
/** A command that fails gets its whole batch again. */
const COMMAND_BATCH_RECORDS = 100;

interface ConsumeFlags extends GlobalFlags {
  readonly from?: number | string;
  readonly since?: number;
  readonly partition?: number;
  readonly offset?: number;
  readonly until?: number | string;
  readonly untilEnd?: boolean;
  readonly limit?: number;
  readonly values?: boolean;
  readonly header?: string;
  readonly skipGaps?: boolean;
  readonly group?: string;
  readonly member?: string;
  readonly exec?: string;
  readonly maxRecords?: number;
  readonly processingTimeout?: number;
}

type Value = Pick<StoredRecord, "json" | "value">;

interface Job {
  readonly queue: Millrace;
  readonly topic: string;
  readonly flags: ConsumeFlags;
  readonly signal: AbortSignal;
  /** Resolves once the records are in other hands. */
  readonly emit: (records: readonly StoredRecord[], lost?: AbortSignal) => Promise<void>;
}

export async function consume(flags: ConsumeFlags, topic: string): Promise<void> {
  const { group, exec, until, untilEnd } = flags;
  if (group === undefined && (flags.member ?? flags.processingTimeout) !== undefined) {
    throw new MillraceError("usage", "--member and --processing-timeout need --group.");
  }
  // An unset shell variable would otherwise commit everything.
  if (exec?.trim() === "") throw new MillraceError("usage", "--exec needs a command.");
  using pipe = new PipeWatch();
  const read = async (queue: Millrace) => {
    const { earlierPartitions = [], partitions } = await queue.topics.describe(topic);
    const emit = emitter(flags, [...earlierPartitions, partitions], pipe);
    const interrupted = interruption();
    // A command that writes elsewhere needs no reader.
    const signal = exec ? interrupted : AbortSignal.any([interrupted, pipe.closed]);
    const job = { queue, topic, flags, emit, signal };
    const reading = group === undefined ? readAlone(job) : readInGroup(job, group);
    await reading.catch(ignoring("output_closed"));
    // Ctrl-C is how a read without an end is meant to stop. Any other is now incomplete.
    if (untilEnd || until !== undefined) interrupted.throwIfAborted();
  };
  await withClient(
    flags,
    read,
    {},
    exec ? undefined : committingWhileOpen(platformOf(flags), pipe),
  ).catch(explainGap);
}

function emitter(flags: ConsumeFlags, counts: readonly number[], pipe: PipeWatch): Job["emit"] {
  const { exec, group, values, header } = flags;
  const valueLines = process.stdout.isTTY && !exec ? shownValueLines : storedValueLines;
  return async (records, lost) => {
    const shown =
      header === undefined ? records : records.map((record) => headerOf(record, header));
    const lines = values || shown !== records ? valueLines(shown) : recordLines(records, counts);
    if (exec) return runOnBatch(exec, lines, lost);
    await print(lines).catch((error: unknown) => {
      if (hasCode(error, "output_closed")) pipe.close();
      throw error;
    });
    if (group !== undefined) await pipe.drained();
  };
}

/** A member that stops commits what it has handed on, but a reader that has gone may have dropped it. */
function committingWhileOpen(platform: Platform, pipe: PipeWatch): Platform {
  const transport: HttpTransport = async (url, request) => {
    if (request.method === "POST" && request.target.endsWith("/commit")) await pipe.checkOpen();
    return platform.transport(url, request);
  };
  return { ...platform, transport };
}

async function readAlone({ queue, topic, flags, signal, emit }: Job): Promise<void> {
  const { partition, offset, exec } = flags;
  const maxRecords = flags.maxRecords ?? (exec ? COMMAND_BATCH_RECORDS : MAX_READ_RECORDS);
  const common = optionsOf(flags);
  const until = flags.until ?? common.until;
  const options = { ...common, until, partition, offset, maxRecords, signal };
  let left = flags.limit ?? Infinity;
  for await (const batch of queue.topic(topic).readBatches(options)) {
    const records = batch.records.slice(0, left);
    if (records.length > 0) await emit(records);
    left -= records.length;
    if (left === 0) return;
  }
}

async function readInGroup({ queue, topic, flags, signal, emit }: Job, group: string) {
  const { exec, limit, maxRecords = exec ? COMMAND_BATCH_RECORDS : PRINTED_BATCH_RECORDS } = flags;
  const stopping = new AbortController();
  let left = limit ?? Infinity;
  const handle = async (records: readonly StoredRecord[], context: HandlerContext) => {
    await emit(records, context.signal);
    left -= records.length;
    if (left === 0) stopping.abort();
  };
  await queue.group(group).runBatches([topic], handle, {
    ...optionsOf(flags),
    member: flags.member,
    processingTimeoutMs: flags.processingTimeout,
    signal: AbortSignal.any([signal, stopping.signal]),
    concurrency: 1,
    // A batch is committed whole, so none may reach past the limit.
    maxRecords: limit === undefined ? maxRecords : 1,
    onError: (error) => {
      throw error;
    },
  });
}

function optionsOf({ from, since, untilEnd, skipGaps }: ConsumeFlags) {
  return {
    from: since === undefined ? from : timeAgoMs(since),
    until: untilEnd ? ("end" as const) : undefined,
    onGap: skipGaps ? reportGap : undefined,
  };
}

function recordLines(records: readonly StoredRecord[], counts: readonly number[]): string {
  return records.map((record) => `${recordLine(record, counts)}\n`).join("");
}

/** A record without it gives an empty line, so that lines and records still match. */
function headerOf(record: StoredRecord, name: string): Value {
  return { json: undefined, value: record.header(name) ?? "" };
}

function shownValueLines(records: readonly Value[]): string {
  return records.map((record) => `${shownValue(record)}\n`).join("");
}

function storedValueLines(records: readonly Value[]): Buffer {
  return Buffer.concat(records.flatMap((record) => [valueBytes(record), NEWLINE]));
}

function valueBytes({ json, value }: Value): Uint8Array {
  if (json !== undefined) return onOneLine(Buffer.from(json));
  return value === null || typeof value === "string" ? Buffer.from(`${value}`) : (value as Buffer);
}

function shownValue(record: Value): string {
  if (record.json !== undefined) return shownJson(record.json);
  return decodeText(valueBytes(record)).split("\t").map(printable).join("\t");
}
