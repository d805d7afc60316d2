import { lineageOf } from "#core/records/trace.ts";
import { encodeText, joinBytes } from "#core/runtime/bytes.ts";
import { lowestBy } from "#core/runtime/collections.ts";
import { lease, type LeaseTerms, recall, settle } from "../../state/leases.ts";
import type { Pending } from "../../state/model.ts";
import type { DispatchContext } from "../context.ts";
import { eachReady } from "../handout.ts";
import { sqsRecordOf } from "./sqs-record.ts";

/** Lambda takes 6 MiB. */
const EVENT_LIMIT_BYTES = 6_000_000;
const [OPENING, COMMA, CLOSING] = [encodeText('{"Records":['), encodeText(","), encodeText("]}")];
const FRAME_BYTES = OPENING.length + CLOSING.length;

/** Records that are leased for one invocation. */
export interface Event {
  readonly json: Uint8Array;
  /** By message id. */
  readonly receipts: ReadonlyMap<string, string>;
  readonly traceHeader: string | undefined;
}

/** Leases the first of the ready records. Gives nothing if none of them could be pushed. */
export function takeEvent(
  context: DispatchContext,
  terms: LeaseTerms,
  { maxRecords, leaseMs }: { maxRecords: number; leaseMs: number },
): Event | undefined {
  const { queue } = context;
  const records: Pending[] = [];
  const pieces: Uint8Array[] = [];
  const receipts = new Map<string, string>();
  const traceHeaders: string[] = [];
  let sizeBytes = FRAME_BYTES;
  eachReady(context, (record, found, origin) => {
    // A record that has failed goes alone, which shows whether it was the cause.
    const goesAlone = record.error !== undefined;
    if (goesAlone && records.length > 0) return false;
    const receipt = lease(queue, record, terms, leaseMs);
    const sqsRecord = sqsRecordOf(context, record, found, origin);
    const json = encodeText(JSON.stringify(sqsRecord));
    if (FRAME_BYTES + json.length > EVENT_LIMIT_BYTES) {
      const error = `As an event the record has ${json.length} bytes, and Lambda takes 6 MB.`;
      settle(queue, { reject: [{ receipt, error }] }, terms);
      return false;
    }
    // After a seek, a redriven record can meet its own original.
    if (sizeBytes + json.length > EVENT_LIMIT_BYTES || receipts.has(sqsRecord.messageId)) {
      recall(queue, [receipt], terms);
      return false;
    }
    sizeBytes += json.length + COMMA.length;
    pieces.push(records.length === 0 ? OPENING : COMMA, json);
    records.push(record);
    receipts.set(sqsRecord.messageId, receipt);
    if (sqsRecord.attributes.AWSTraceHeader) traceHeaders.push(sqsRecord.attributes.AWSTraceHeader);
    return !goesAlone && records.length < maxRecords;
  });
  const [first] = records;
  if (!first) return undefined;
  if (records.length > 1) for (const record of records) record.eventId = first.id;
  // Lambda stops a loop by this header, so the record that has come round most often gives it.
  const traceHeader = lowestBy(traceHeaders, (header) => [-lineageOf(header)]);
  return { json: joinBytes([...pieces, CLOSING]), receipts, traceHeader };
}
