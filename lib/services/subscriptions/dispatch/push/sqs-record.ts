import { toBase64 } from "@exodus/bytes/base64.js";
import type { MessageAttribute, PushRecord } from "#core/protocol/push-event.ts";
import type { RecordReader } from "#core/records/batch-reader.ts";
import { type ByteSlice, FORM, type Header } from "#core/records/record.ts";
import { traceHeaderOf } from "#core/records/trace.ts";
import { isUtf8 } from "#core/records/utf8.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { receiptOf } from "../../state/leases.ts";
import type { Pending } from "../../state/model.ts";
import type { DispatchContext } from "../context.ts";
import type { RecordPlace } from "../dead-letters.ts";

/** No queue of anybody's has this account, so a handler that calls SQS with the ARN harms none. */
const NO_ACCOUNT = "000000000000";

/** A record that has just been leased, as its event has it. */
export function sqsRecordOf(
  { runtime: { codecs }, functions: { region }, router, name, id, definition }: DispatchContext,
  record: Pending,
  found: RecordReader,
  { partition, offset }: RecordPlace,
): PushRecord {
  const { topic, settings, start } = definition();
  const topicId = router.cache.topic(topic)?.id ?? start.topicId;
  const messageId = asUuid(codecs.md5(`${topicId}/${partition}/${offset}`));
  const [key, value] = [textOf(found.key), textOf(found.value)];
  const body = value?.text ?? "";
  const { dedupeId } = found;
  const queueName = settings.ordering === "key" ? `${name}.fifo` : name;
  return {
    messageId,
    receiptHandle: receiptOf(id, record),
    body,
    md5OfBody: codecs.md5(body),
    attributes: {
      ApproximateReceiveCount: String(record.attempts),
      SenderId: "millrace",
      SentTimestamp: String(found.header.appendedAtMs),
      ApproximateFirstReceiveTimestamp: String(record.sinceMs),
      SequenceNumber: String(offset),
      MessageGroupId: key?.text,
      MessageDeduplicationId: dedupeId ? decodeText(dedupeId) : messageId,
      AWSTraceHeader: traceHeaderOf(found),
    },
    messageAttributes: Object.fromEntries(
      found.headers.map((header) => [decodeText(header.name), attributeOf(header)]),
    ),
    eventSource: "aws:sqs",
    eventSourceARN: `arn:aws:sqs:${region}:${NO_ACCOUNT}:${queueName}`,
    awsRegion: region,
    millrace: {
      ...{ topic, partition, offset },
      timestamp: found.timestampMs,
      valueType: value?.type ?? "null",
      valueBase64: value?.type === "binary" ? body : undefined,
      keyBase64: key?.type === "binary" ? key.text : undefined,
    },
  };
}

function textOf(slice: ByteSlice) {
  const bytes = slice.view();
  if (!bytes) return undefined;
  if (slice.form === FORM.binary || !isUtf8(bytes)) {
    return { type: "binary", text: toBase64(bytes) } as const;
  }
  return { type: slice.form === FORM.json ? "json" : "text", text: decodeText(bytes) } as const;
}

function attributeOf({ value }: Header): MessageAttribute {
  const lists = { stringListValues: [], binaryListValues: [] };
  return value && !isUtf8(value)
    ? { dataType: "Binary", binaryValue: toBase64(value), ...lists }
    : { dataType: "String", stringValue: value ? decodeText(value) : undefined, ...lists };
}

/** Handlers keep SQS's ids in columns of that type. */
function asUuid(hex: string): string {
  return hex.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-3$3-8$4-");
}
