import type { Millrace } from "../client/millrace.ts";
import type { StoredRecord } from "../client/stored-record.ts";
import { decodeText } from "../runtime/bytes.ts";
import { MillraceError } from "../runtime/errors.ts";
import { type GlobalFlags, withClient } from "./connect.ts";
import { explainGap, reportGap } from "./gaps.ts";
import { onOneLine } from "./json-text.ts";
import { watchPipe } from "./pipe-watch.ts";
import { recordLine, shownJson } from "./record-lines.ts";
import { interruption, print, printable } from "./terminal.ts";

const NEWLINE = Buffer.from("\n");

interface ConsumeFlags extends GlobalFlags {
  readonly from?: number | string;
  readonly since?: number;
  readonly partition?: number;
  readonly offset?: number;
  readonly untilEnd?: boolean;
  readonly limit?: number;
  readonly values?: boolean;
  readonly skipGaps?: boolean;
  readonly group?: string;
  readonly member?: string;
}

interface Job {
  readonly queue: Millrace;
  readonly topic: string;
  readonly flags: ConsumeFlags;
  readonly signal: AbortSignal;
  readonly emit: (records: readonly StoredRecord[]) => Promise<void>;
}

export async function consume(flags: ConsumeFlags, topic: string): Promise<void> {
  const { group } = flags;
  if (group === undefined && flags.member !== undefined) {
    throw new MillraceError("usage", "--member needs --group.");
  }
  await withClient(flags, async (queue) => {
    const { earlierPartitions = [], partitions } = await queue.topics.describe(topic);
    const counts = [...earlierPartitions, partitions];
    const emit: Job["emit"] = (records) =>
      print(flags.values ? valueLines(records) : recordLines(records, counts));
    const interrupted = interruption();
    using pipe = flags.untilEnd ? undefined : watchPipe();
    const signal = pipe ? AbortSignal.any([interrupted, pipe.closed]) : interrupted;
    const job = { queue, topic, flags, emit, signal };
    await (group === undefined ? readAlone(job) : readInGroup(job, group));
    // Ctrl-C is how a read without an end is meant to stop. Any other is now incomplete.
    if (flags.untilEnd) job.signal.throwIfAborted();
  }).catch(explainGap);
}

async function readAlone({ queue, topic, flags, signal, emit }: Job): Promise<void> {
  const { partition, offset } = flags;
  const options = { ...optionsOf(flags), partition, offset, signal };
  let left = flags.limit ?? Infinity;
  for await (const batch of queue.topic(topic).readBatches(options)) {
    const records = batch.records.slice(0, left);
    await emit(records);
    left -= records.length;
    if (left === 0) return;
  }
}

/** A record is committed once it is written out. */
async function readInGroup({ queue, topic, flags, signal, emit }: Job, group: string) {
  const stopping = new AbortController();
  let left = flags.limit ?? Infinity;
  const handle = async (records: readonly StoredRecord[]) => {
    await emit(records);
    left -= records.length;
    if (left === 0) stopping.abort();
  };
  await queue.group(group).runBatches([topic], handle, {
    ...optionsOf(flags),
    member: flags.member,
    signal: AbortSignal.any([signal, stopping.signal]),
    concurrency: 1,
    // A batch is committed whole, so none may reach past the limit.
    maxRecords: flags.limit === undefined ? 1000 : 1,
    onError: (error) => {
      throw error;
    },
  });
}

function optionsOf({ from, since, untilEnd, skipGaps }: ConsumeFlags) {
  return {
    from: since === undefined ? from : Math.max(0, Date.now() - since),
    until: untilEnd ? ("end" as const) : undefined,
    onGap: skipGaps ? reportGap : undefined,
  };
}

function recordLines(records: readonly StoredRecord[], counts: readonly number[]): string {
  return records.map((record) => `${recordLine(record, counts)}\n`).join("");
}

/** A pipe gets the stored bytes, and a terminal what is safe to show of them. */
function valueLines(records: readonly StoredRecord[]): string | Buffer {
  if (process.stdout.isTTY) return records.map((record) => `${shownValue(record)}\n`).join("");
  return Buffer.concat(records.flatMap((record) => [valueBytes(record), NEWLINE]));
}

function valueBytes({ json, value }: StoredRecord): Uint8Array {
  if (json !== undefined) return onOneLine(Buffer.from(json));
  return value === null || typeof value === "string" ? Buffer.from(`${value}`) : (value as Buffer);
}

function shownValue(record: StoredRecord): string {
  if (record.json !== undefined) return shownJson(record.json);
  return decodeText(valueBytes(record)).split("\t").map(printable).join("\t");
}
