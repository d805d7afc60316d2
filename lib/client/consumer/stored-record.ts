import { KIB } from "#core/protocol/limits.ts";
import type { RecordReader } from "#core/records/batch-reader.ts";
import { FORM, type Header, type ByteSlice } from "#core/records/record.ts";
import { isUtf8 } from "#core/records/utf8.ts";
import { decodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { parseExact } from "../exact-json.ts";
import type { HeaderPair, HeaderValue } from "../producer/record-encoder.ts";

const NO_PAIRS: readonly HeaderPair[] = Object.freeze([]);

/** What a value that the application keeps can hold on to. */
const COPY_SPAN_BYTES = 32 * KIB;

type Own = (bytes: Uint8Array) => Uint8Array;
type Contents = string | Uint8Array | null;

/** A record as it was stored. No handler sees it, so every attempt can start from it. */
export class RecordData {
  readonly offset: number;
  readonly key: Contents;
  /** A value that is text. Any other lies in `records`, and has no view until one is wanted. */
  readonly text: string | undefined;
  readonly isJson: boolean;
  readonly records: Uint8Array;
  readonly valueStart: number;
  /** -1 for a tombstone. */
  readonly valueBytes: number;
  readonly headers: readonly Header[];
  readonly timestamp: number;
  readonly appendedAt: number;
  readonly dedupeId: Uint8Array | undefined;

  constructor(
    reader: RecordReader,
    readonly topic: string,
    readonly partition: number,
  ) {
    const { value } = reader;
    const contents = value.form === FORM.binary ? null : contentsOf(value);
    this.offset = reader.offset;
    this.key = contentsOf(reader.key);
    this.text = typeof contents === "string" ? contents : undefined;
    this.isJson = value.form === FORM.json;
    this.records = value.bytes;
    this.valueStart = value.start;
    this.valueBytes = value.length;
    this.headers = reader.headers;
    this.timestamp = reader.timestampMs;
    this.appendedAt = reader.header.appendedAtMs;
    this.dedupeId = reader.dedupeId;
  }

  get json(): string | undefined {
    return this.isJson ? this.text : undefined;
  }

  get contents(): Contents {
    const { text, records, valueStart, valueBytes } = this;
    return text ?? (valueBytes < 0 ? null : records.subarray(valueStart, valueStart + valueBytes));
  }
}

/**
 * Records that share nothing with their data, for a handler to change as it likes. A buffer for each
 * value would cost more than all the rest of a read, so neighbours are copied together.
 */
export function copiesOf(records: readonly RecordData[]): StoredRecord[] {
  let span = { source: NO_BYTES as Uint8Array, start: 0, end: 0, copy: NO_BYTES.buffer };
  return records.map((data, index) => {
    const { text, records: source, valueStart: start, valueBytes } = data;
    if (text !== undefined || valueBytes < 0)
      return new StoredRecord(data, text ?? null, copyBytes);
    if (source !== span.source || start < span.start || start + valueBytes > span.end) {
      const reachBytes = index === records.length - 1 ? 0 : COPY_SPAN_BYTES;
      const end = Math.min(source.length, start + Math.max(valueBytes, reachBytes));
      span = { source, start, end, copy: source.slice(start, end).buffer };
    }
    return new StoredRecord(
      data,
      new Uint8Array(span.copy, start - span.start, valueBytes),
      copyBytes,
    );
  });
}

/** A record that was read. Its key and value have the form in which they were sent. */
export class StoredRecord<T = unknown> {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly key: string | Uint8Array | null;
  /** In JSON, an integer beyond ±2^53 is a `bigint`. A tombstone is `null`. */
  readonly value: T;
  readonly headers: readonly HeaderPair[];
  /** The sender's time, in epoch milliseconds. */
  readonly timestamp: number;
  /** The broker's time, in epoch milliseconds. */
  readonly appendedAt: number;
  /** Present if it was sent with one. */
  declare readonly dedupeId?: string;
  readonly #json: string | undefined;

  /** `own` is given each other array of bytes, and may copy it. */
  constructor(data: RecordData, contents = data.contents, own = (bytes: Uint8Array) => bytes) {
    const { key, json, headers, dedupeId } = data;
    this.#json = json;
    this.topic = data.topic;
    this.partition = data.partition;
    this.offset = data.offset;
    this.key = owned(key, own);
    this.value = (json === undefined ? contents : parseExact(json)) as T;
    this.headers = headers.length > 0 ? headers.map((header) => pairOf(header, own)) : NO_PAIRS;
    this.timestamp = data.timestamp;
    this.appendedAt = data.appendedAt;
    if (dedupeId) this.dedupeId = decodeText(dedupeId);
  }

  /** The value's exact text, if it was sent as JSON. `new RawJson(json)` sends it on unchanged. */
  get json(): string | undefined {
    return this.#json;
  }

  /** The value of the last header with this name, as in Kafka, or `undefined` if it has none. */
  header(name: string): HeaderValue | undefined {
    return this.headers.findLast(([own]) => own === name)?.[1];
  }

  /**
   * The value as JSON, also if it came as text or bytes, as a Kafka client's does. A tombstone
   * gives `null`. Fails with `invalid_json`.
   */
  parseJson<Parsed = T>(): Parsed {
    const value: unknown = this.value;
    if (this.#json !== undefined || value === null) return value as Parsed;
    try {
      const text = typeof value === "string" ? value : textIfUtf8(value as Uint8Array);
      if (typeof text !== "string") throw new SyntaxError("It is not UTF-8");
      return parseExact(text) as Parsed;
    } catch (cause) {
      const message = `The value at offset ${this.offset} of ${this.topic}/${this.partition} is not JSON. Decode its "value" as its producer encoded it.`;
      throw new MillraceError("invalid_json", message, { cause });
    }
  }
}

function copyBytes(bytes: Uint8Array): Uint8Array {
  return bytes.slice();
}

function owned(contents: Contents, own: Own): Contents {
  return typeof contents === "string" || contents === null ? contents : own(contents);
}

function contentsOf(slice: ByteSlice): Contents {
  const bytes = slice.view();
  return bytes && slice.form !== FORM.binary ? textIfUtf8(bytes) : bytes;
}

function pairOf({ name, value }: Header, own: Own): HeaderPair {
  return [decodeText(name), value && owned(textIfUtf8(value), own)];
}

function textIfUtf8(bytes: Uint8Array): string | Uint8Array {
  const text = decodeText(bytes);
  return !text.includes("\ufffd") || isUtf8(bytes) ? text : bytes;
}
