// A copy is a transform from one topic to another. Its group is its progress, so it can be stopped
// anywhere, and be run again from any machine.
import { setTimeout as sleep } from "node:timers/promises";
import type { StoredRecord } from "#client/consumer/stored-record.ts";
import type { TransformHandler } from "#client/group/transformer.ts";
import type { Millrace } from "#client/millrace.ts";
import { invalidRecord, type OutgoingRecord, RawJson } from "#client/producer/record-encoder.ts";
import type { OffsetStatus } from "#core/protocol/groups.ts";
import type { TopicDescription } from "#core/protocol/topics.ts";
import { sumBy } from "#core/runtime/collections.ts";
import { expectFailure, hasCode, messageOf, MillraceError } from "#core/runtime/errors.ts";
import { withClient } from "../connect.ts";
import { isPinned } from "../input/record-lines.ts";
import { fieldsTable, show } from "../output.ts";
import { counted, interruption, withProgress } from "../terminal.ts";
import { groupOf, openCopy, progressOf } from "./copy-target.ts";
import { explainGap, reportGap } from "./gaps.ts";
import { type SettingFlags, settingsOf } from "./topics.ts";

const TRANSACTION_RECORDS = 5000;
const SURVEY_INTERVAL_MS = 1000;

interface CopyFlags extends SettingFlags {
  readonly follow?: boolean;
  readonly skipGaps?: boolean;
  readonly repartition?: boolean;
}

interface Job {
  readonly queue: Millrace;
  /** As it was when this run began. */
  readonly source: TopicDescription;
  readonly target: TopicDescription;
  readonly follow: boolean;
  readonly skipGaps: boolean;
  readonly repartition: boolean;
}

export async function copy(allFlags: CopyFlags, topic: string, copyName: string): Promise<void> {
  const { follow = false, skipGaps = false, repartition = false, ...flags } = allFlags;
  const result = await withClient(flags, async (queue) => {
    const source = await queue.topics.describe(topic);
    const target = await openCopy(queue, source, copyName, await settingsOf(flags));
    await run({ queue, source, target, follow, skipGaps, repartition });
    const lag = lagIn(await progressOf(queue, source, target));
    return { topic, copy: copyName, partitions: target.partitions, group: groupOf(target), lag };
  }).catch(explainGap);
  await show(flags, [result], [fieldsTable(result)]);
}

async function run(job: Job): Promise<void> {
  const { queue, source, target, follow, skipGaps } = job;
  const interrupted = interruption();
  const stopping = new AbortController();
  interrupted.addEventListener("abort", () => stopping.abort());
  let line = "Copying";
  const surveying = survey(job, stopping.signal, (offsets) => {
    line = `Copying, with ${counted(lagIn(offsets), "record")} to go`;
    // A topic that is being written to may never be without lag.
    if (!follow && hasAllOf(source, offsets)) stopping.abort();
  });
  const copying = queue.group(groupOf(target)).transform([source.name], copier(job), {
    // Under one name, a new run takes over at once from one that was killed.
    member: "copy",
    maxRecords: TRANSACTION_RECORDS,
    until: follow ? undefined : "end",
    signal: stopping.signal,
    onGap: skipGaps ? reportGap : undefined,
    onError: (error, { records: [record] }) => {
      const place = `offset ${record?.offset} of partition ${record?.partition}`;
      const cause = hasCode(error, "too_large")
        ? `As JSON it is too large for a transaction. Copy the topic with: millrace consume ${source.name} --until-end | millrace produce <new topic> --format records`
        : messageOf(error);
      throw new MillraceError("invalid_record", `Cannot copy ${place}. ${cause}`);
    },
  });
  await Promise.all([withProgress(() => line, copying).finally(() => stopping.abort()), surveying]);
  if (interrupted.aborted && !follow) {
    throw new MillraceError("interrupted", "Interrupted. Run the same command again to go on.");
  }
}

function copier({ source, target, repartition }: Job): TransformHandler {
  const counts = [...(source.earlierPartitions ?? []), source.partitions];
  const copyOf = (record: StoredRecord): OutgoingRecord => {
    const { key, json, value, headers, timestamp } = record;
    // Records that no key holds together keep their order by staying in one partition.
    const goesByKey = key !== null && (repartition || !isPinned(record, counts));
    if (target.compact && !goesByKey) throw unfitForCompaction(record);
    const partition = goesByKey ? undefined : record.partition % target.partitions;
    const exact = json === undefined ? value : new RawJson(json);
    return { key, value: exact, headers, timestamp, partition };
  };
  return (records, transaction) => {
    for (const record of records) transaction.send(target.name, copyOf(record));
  };
}

function unfitForCompaction({ key }: StoredRecord): MillraceError {
  return invalidRecord(
    key === null
      ? "It has no key, and a compacted topic needs one. Copy without --compact."
      : "It lies in another partition than its key's, and a copy to a compacted topic cannot keep it there. --repartition moves such records. If their key also lies elsewhere, either value may then end up as its latest. A Kafka producer of the copy must partition by murmur2.",
  );
}

async function survey(
  { queue, source, target }: Job,
  signal: AbortSignal,
  report: (offsets: readonly OffsetStatus[]) => void,
): Promise<void> {
  while (await sleep(SURVEY_INTERVAL_MS, true, { signal }).catch(() => false)) {
    // The copy itself meets whatever is wrong, and says so.
    const offsets = await progressOf(queue, source, target).catch(expectFailure);
    if (offsets && offsets.length > 0) report(offsets);
  }
}

function hasAllOf({ status }: TopicDescription, offsets: readonly OffsetStatus[]): boolean {
  return status.every(({ partition, endOffset }) => {
    const found = offsets.find((one) => one.partition === partition);
    if (!found) return false;
    const isDrained = found.lag === 0 && found.openTransactionOffset === undefined;
    return isDrained || found.committed >= (endOffset ?? Infinity);
  });
}

function lagIn(offsets: readonly OffsetStatus[]): number {
  return sumBy(offsets, ({ lag }) => lag ?? 0);
}
