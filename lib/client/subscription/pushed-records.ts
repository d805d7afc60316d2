import { fromBase64 } from "@exodus/bytes/base64.js";
import type { PushEvent, PushRecord } from "#core/protocol/push-event.ts";
import { parseExact } from "../exact-json.ts";
import { invalidOption } from "../option-check.ts";
import type { HeaderValue } from "../producer/record-encoder.ts";

/** A record of a pushed event. Its key and value have the form in which they were sent. */
export interface PushedRecord<T = unknown> {
  /** What `batchItemFailures` names it by. */
  readonly messageId: string;
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly key: string | Uint8Array | null;
  /** In JSON, an integer beyond ±2^53 is a `bigint`. A tombstone is `null`. */
  readonly value: T;
  readonly headers: Readonly<Record<string, HeaderValue>>;
  /** The sender's time, in epoch milliseconds. */
  readonly timestamp: number;
  /** The broker's time, in epoch milliseconds. */
  readonly appendedAt: number;
  /** From 1. */
  readonly attempt: number;
}

/** The records of the event that a subscription pushed to a function. */
export function recordsOf<T = unknown>(event: PushEvent): PushedRecord<T>[] {
  if (!Array.isArray(event?.Records) || !event.Records.every((record) => record?.millrace)) {
    throw invalidOption("recordsOf takes the whole event that Millrace pushed to the function.");
  }
  return event.Records.map((record) => {
    const { messageId, attributes, messageAttributes, millrace } = record;
    const { topic, partition, offset, timestamp, keyBase64 } = millrace;
    const headers = Object.entries(messageAttributes).map(
      ([name, { stringValue, binaryValue }]) =>
        [
          name,
          binaryValue === undefined ? (stringValue ?? null) : fromBase64(binaryValue),
        ] as const,
    );
    return {
      ...{ messageId, topic, partition, offset, timestamp },
      key: keyBase64 === undefined ? (attributes.MessageGroupId ?? null) : fromBase64(keyBase64),
      value: valueOf(record) as T,
      headers: Object.fromEntries(headers),
      appendedAt: Number(attributes.SentTimestamp),
      attempt: Number(attributes.ApproximateReceiveCount),
    };
  });
}

function valueOf({ body, millrace: { valueType } }: PushRecord): unknown {
  if (valueType === "json") return parseExact(body);
  if (valueType === "binary") return fromBase64(body);
  return valueType === "text" ? body : null;
}
