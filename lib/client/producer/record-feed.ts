import { MIB } from "#core/protocol/limits.ts";
import { BatchBuilder } from "#core/records/batch-builder.ts";
import { BATCH_HEADER_BYTES } from "#core/records/batch-header.ts";
import { RecordReader } from "#core/records/batch-reader.ts";
import { expectFailure, MillraceError } from "#core/runtime/errors.ts";
import type { EncodedRecord, OutgoingRecord, Pin, RecordEncoder } from "./record-encoder.ts";

/** A long list is copied in pieces, so that no buffer has to grow far. */
const PIECE_BYTES = MIB;
const FIRST_PIECE_BYTES = 128;

/** A record, or why it is refused. */
type Item = EncodedRecord | MillraceError;

interface Piece {
  readonly builder: BatchBuilder;
  readonly pins: (Pin | undefined)[];
}

/** Checks a record, or adds to it. It may throw or reject with `invalid_record`. */
export type Prepare = (record: OutgoingRecord) => OutgoingRecord | Promise<OutgoingRecord>;

/** The records of one call, encoded one at a time. */
export class RecordFeed {
  /** The size of the copies that `capture` made. */
  capturedBytes = 0;
  private source: Iterator<OutgoingRecord> | undefined;
  private isList: boolean;
  /** What has left the source already, oldest first. */
  private readonly ahead: Iterator<Item, undefined>[] = [];
  private preparing: Promise<void> | undefined;

  constructor(
    records: Iterable<OutgoingRecord>,
    private readonly encoder: RecordEncoder,
    private readonly prepare?: Prepare,
  ) {
    this.source = records[Symbol.iterator]();
    this.isList = Array.isArray(records) || "has" in Object(records);
  }

  /**
   * Some records are still in a list, which its owner may change as soon as the call returns.
   * Any other source makes its records only as they are asked for.
   */
  get isBorrowed(): boolean {
    return this.isList && this.source !== undefined;
  }

  /**
   * The result is valid until the encoder is used again. A promise says when to ask again.
   * It throws what the caller's code does.
   */
  next(nowMs: number): Item | Promise<void> | undefined {
    for (let first; (first = this.ahead[0]); this.ahead.shift()) {
      const item = first.next().value;
      if (item) return item;
    }
    return this.preparing ?? this.pull(nowMs);
  }

  /** Makes the record that it gave last the next one again. */
  putBack(record: EncodedRecord): void {
    const pieces: Piece[] = [];
    append(pieces, record);
    this.ahead.unshift(replay(pieces));
  }

  /** Copies the records that are left, and lets go of the caller's. */
  capture(nowMs: number, roomBytes: number): void {
    const pieces: Piece[] = [];
    let end: (() => Item) | undefined;
    try {
      let item = this.pull(nowMs);
      for (; item && "fields" in item && this.capturedBytes < roomBytes; item = this.pull(nowMs)) {
        this.capturedBytes += append(pieces, item);
      }
      if (item && !("then" in item)) end = () => ("fields" in item ? bufferFull() : item);
    } catch (error) {
      end = () => {
        throw error;
      };
    }
    if (end) this.source = undefined;
    this.ahead.push(replay(pieces, end));
  }

  /** No more will be taken. */
  close(): void {
    const { source } = this;
    this.source = undefined;
    source?.return?.();
  }

  private pull(nowMs: number): Item | Promise<void> | undefined {
    const next = this.source?.next();
    if (!next || next.done) return (this.source = undefined);
    if (!this.prepare) return this.encode(next.value, nowMs);
    try {
      const record = this.prepare(next.value);
      return record instanceof Promise ? this.waitFor(record, nowMs) : this.encode(record, nowMs);
    } catch (error) {
      return refusalIn(error);
    }
  }

  private encode(record: OutgoingRecord, nowMs: number): Item {
    try {
      return this.encoder.encode(record, nowMs);
    } catch (error) {
      return refusalIn(error);
    }
  }

  private waitFor(record: Promise<OutgoingRecord>, nowMs: number): Promise<void> {
    const { source } = this;
    if (source && this.isList) this.source = [...{ [Symbol.iterator]: () => source }].values();
    this.isList = false;
    const resume = (end: () => Item) => {
      this.ahead.push(replay([], end));
      this.preparing = undefined;
    };
    return (this.preparing = record.then(
      (prepared) => resume(() => this.encode(prepared, nowMs)),
      (error: unknown) => resume(() => refusalIn(error)),
    ));
  }
}

/** It throws again what the caller's own code threw. */
function refusalIn(error: unknown): MillraceError {
  expectFailure(error);
  return error;
}

/** Gives the bytes that it took. */
function append(pieces: Piece[], { fields, pin }: EncodedRecord): number {
  let piece = pieces.at(-1);
  if (!piece || piece.builder.sizeBytes >= PIECE_BYTES) {
    const expectedBytes = piece ? PIECE_BYTES * 1.125 : FIRST_PIECE_BYTES;
    pieces.push((piece = { builder: new BatchBuilder(expectedBytes), pins: [] }));
  }
  const bytesBefore = piece.builder.sizeBytes;
  piece.builder.append(fields);
  piece.pins.push(pin);
  return piece.builder.sizeBytes - bytesBefore;
}

function* replay(pieces: Piece[], end?: () => Item): Generator<Item, undefined> {
  for (let piece = pieces.shift(); piece; piece = pieces.shift()) {
    const batch = piece.builder.finish();
    const fields = new RecordReader(batch, batch.subarray(BATCH_HEADER_BYTES));
    for (let index = 0; fields.next(); index++) yield { fields, pin: piece.pins[index] };
  }
  if (end) yield end();
}

export function bufferFull(): MillraceError {
  const message =
    "Too many records are waiting for room. Await the sends, or give sendAll a generator.";
  return new MillraceError("buffer_full", message, { retryable: true });
}
