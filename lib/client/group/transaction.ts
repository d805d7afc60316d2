import { toBase64 } from "@exodus/bytes/base64.js";
import { failure } from "#core/protocol/errors.ts";
import type { PartitionOffset } from "#core/protocol/groups.ts";
import {
  MAX_DECOMPRESSED_BYTES,
  MAX_RECORD_BYTES,
  MAX_REQUEST_BYTES,
  MAX_REQUEST_RECORDS,
} from "#core/protocol/limits.ts";
import { ByteWriter } from "#core/records/byte-writer.ts";
import { dueOf } from "#core/records/due.ts";
import { FORM, type Header, recordSizeBytes, type ByteSlice } from "#core/records/record.ts";
import { decodeText, encodeText, joinBytes, NO_BYTES } from "#core/runtime/bytes.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { randomId } from "#core/runtime/random.ts";
import { CALL_OPTIONS, type CallOptions } from "../connection/api-client.ts";
import type { Links } from "../links.ts";
import { checkNoOptions, invalidOption, type OptionKinds } from "../option-check.ts";
import type { Position } from "../producer/receipt.ts";
import { invalidRecord, RecordEncoder } from "../producer/record-encoder.ts";
import type { EncodedRecord, OutgoingRecord } from "../producer/record-encoder.ts";
import { checkValue } from "../standard-schema.ts";
import type { TopicClient } from "../topic-client.ts";
import type { Stamp } from "../tracing.ts";
import { schemaOf, topicNameOf } from "./group-options.ts";

const ID_LENGTH = 26;

/** Gathers records, which are written all together once the function that got it has ended. */
export interface Transaction {
  /** Throws if the record is invalid, or would make the transaction too large. */
  send<T>(
    topic: string | Pick<TopicClient<unknown, T>, "name" | "send">,
    record: OutgoingRecord<NoInfer<T>>,
  ): void;
}

export interface TransactionOptions extends CallOptions {
  /** The same records under the same id are committed once, by any process, within a day. */
  readonly id?: string | undefined;
}

export const TRANSACTION_OPTIONS: OptionKinds<TransactionOptions> = { id: "any", ...CALL_OPTIONS };

export interface TransactionResult {
  /** An earlier request under the `id` given had committed it. */
  readonly duplicate: boolean;
  /** In the order of the sends. Absent if the answer to the request that committed was lost. */
  readonly results?: readonly Position[];
}

export interface ConsumedCursor {
  readonly group: string;
  readonly cursor: string;
  readonly offsets?: readonly PartitionOffset[] | undefined;
}

/** The JSON of a transaction's records. */
export class TransactionDraft {
  private readonly out = new ByteWriter(1024);
  private readonly encoder = new RecordEncoder();
  private readonly topics = new Set<string>();
  private count = 0;

  /** `headBytes` is kept free for what stands beside the records. */
  constructor(private readonly headBytes = 1024) {}

  get isEmpty(): boolean {
    return this.count === 0;
  }

  /** It throws if the work does, or any of its sends did. The draft is then of no use. */
  async gather(
    work: (transaction: Transaction) => unknown,
    stampNow?: () => Stamp | undefined,
  ): Promise<void> {
    let refusal: { readonly error: unknown } | undefined;
    const checks: unknown[] = [];
    let isOpen = true;
    const send: Transaction["send"] = (topic, record, ...extra: never[]) => {
      if (!isOpen) {
        throw new MillraceError("closed", "The transaction has ended. Await all that sends in it.");
      }
      try {
        checkNoOptions("send", extra);
        this.add(topicNameOf(topic), stampNow?.()?.(record) ?? record);
        const schema = schemaOf(topic);
        const check = schema && checkValue(schema, record.value);
        if (check) checks.push(check.catch((error: unknown) => (refusal ??= { error })));
      } catch (error) {
        refusal ??= { error };
        throw error;
      }
    };
    try {
      await work({ send });
      isOpen = false;
      if (checks.length > 0) await Promise.all(checks);
      if (refusal) throw refusal.error;
    } finally {
      isOpen = false;
    }
  }

  /** Every attempt has the same id and bytes, so a lost answer is safe to ask for again. */
  async commit(
    { api, maps }: Links,
    { id, consumed, signal }: TransactionOptions & { readonly consumed?: ConsumedCursor },
  ): Promise<TransactionResult> {
    if (id !== undefined && typeof id !== "string") throw invalidOption("id must be a string.");
    const head = JSON.stringify({
      id: id ?? randomId(api.platform.random, ID_LENGTH),
      consumed,
    });
    const opening = encodeText(`${head.slice(0, -1)},"records":[`);
    const json = joinBytes([opening, this.out.view(), encodeText("]}")]);
    const isGzipped = json.length > MAX_REQUEST_BYTES;
    const body = isGzipped ? await api.platform.codecs.gzip(json) : json;
    const call = { method: "POST", target: "/v1/transactions", body, isGzipped, signal };
    const { duplicate = false, results } = await api
      .json<Partial<TransactionResult>>(call)
      .finally(() => this.topics.forEach((topic) => maps.wrote(topic)));
    return { duplicate: duplicate && id !== undefined, ...(results && { results }) };
  }

  private add(topic: string, record: OutgoingRecord): void {
    const { out } = this;
    const encoded = this.encoder.encode(record, 0);
    const hasTime = record.timestamp !== undefined && record.timestamp !== null;
    const json = encodeText(`${this.isEmpty ? "" : ","}${jsonOf(topic, encoded, hasTime)}`);
    // Escapes can make a record six times as long. Alone and compressed, any record fits.
    const mayOverflow = this.isEmpty && recordSizeBytes(encoded.fields) <= MAX_RECORD_BYTES;
    const limitBytes = mayOverflow ? MAX_DECOMPRESSED_BYTES : MAX_REQUEST_BYTES;
    const sizeBytes = this.headBytes + out.length + json.length;
    if (this.count === MAX_REQUEST_RECORDS || sizeBytes > limitBytes) {
      throw failure(
        "too_large",
        `The transaction would have ${this.count + 1} records and ${sizeBytes} bytes of JSON, and the limits are ${MAX_REQUEST_RECORDS} and ${MAX_REQUEST_BYTES}. Split it.`,
      );
    }
    out.reserve(json.length);
    out.copy(json);
    this.count++;
    this.topics.add(topic);
  }
}

/** The time is left to the server, so that the same records make the same request. */
function jsonOf(topic: string, { fields, pin }: EncodedRecord, hasTime: boolean): string {
  const { key, value, headers, dedupeId, timestampMs } = fields;
  if (dedupeId) {
    throw invalidRecord("A record in a transaction takes no dedupeId. Give the transaction an id.");
  }
  const partition = pin?.wasRead ? undefined : pin?.partition;
  if (partition !== undefined && !Number.isInteger(partition)) {
    throw invalidRecord(`A partition must be a whole number, not ${String(partition)}.`);
  }
  const due = dueOf(fields);
  const rest = JSON.stringify({
    topic,
    headers: headers.length > 0 ? headers.map(pairOf) : undefined,
    partition,
    timestamp: hasTime ? timestampMs : undefined,
    ...(due && ("atMs" in due ? { deliverAt: due.atMs } : due)),
  });
  return `{${fieldOf("key", key)},${fieldOf("value", value)},${rest.slice(1)}`;
}

function fieldOf(name: string, slice: ByteSlice): string {
  if (slice.isNull) return `"${name}":null`;
  if (slice.form === FORM.binary) return `"${name}Base64":"${toBase64(slice.view() ?? NO_BYTES)}"`;
  return `"${name}":${slice.form === FORM.json ? slice.text() : JSON.stringify(slice.text())}`;
}

function pairOf({ name, value }: Header) {
  return [decodeText(name), value && { base64: toBase64(value) }];
}
