import { isUtf8 } from "node:buffer";
import { type OutgoingRecord, RawJson } from "../client/record-encoder.ts";
import { hasCode } from "../runtime/errors.ts";
import { brokenInput } from "./encoding.ts";
import { brokenAt, type Item, readItems } from "./input-window.ts";
import { onOneLine } from "./json-text.ts";
import { keyIn } from "./key-field.ts";
import { parseRecord } from "./record-lines.ts";
import { splitJson } from "./split-json.ts";
import { splitLines } from "./split-lines.ts";

export type Format = "json" | "lines" | "records";

export interface SourceOptions {
  readonly format: Format;
  readonly keyField?: string | undefined;
  readonly idField?: string | undefined;
  readonly skip?: number;
  /** Sees the first record's text, and may refuse the input. */
  readonly checkFirst?: (item: Item) => void;
}

/** The records of a byte stream, a chunk's worth at a time. A fault comes after all before it. */
export class RecordSource implements AsyncIterable<OutgoingRecord[]> {
  /** How many records it has yielded. */
  count = 0;
  skipped = 0;
  /** Where each of the records that it yielded last starts. */
  private lines: number[] = [];

  constructor(
    private readonly input: AsyncIterable<Buffer>,
    private readonly options: SourceOptions,
  ) {}

  /** Known only for the records that it yielded last. */
  lineOf(index: number): number | undefined {
    return this.lines[index - (this.count - this.lines.length)];
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<OutgoingRecord[]> {
    const { format, skip = 0, checkFirst } = this.options;
    let isFirst = true;
    for await (const items of readItems(
      this.input,
      format === "lines" ? splitLines : splitJson(),
    )) {
      const records: OutgoingRecord[] = [];
      this.lines = [];
      try {
        for (const { bytes, line } of items) {
          if (isFirst) checkFirst?.({ bytes, line });
          isFirst = false;
          if (this.skipped < skip) this.skipped++;
          else {
            records.push(this.recordAt(line, bytes));
            this.lines.push(line);
          }
        }
      } catch (error) {
        yield this.counted(records);
        throw error;
      }
      if (records.length > 0) yield this.counted(records);
    }
  }

  private counted(records: OutgoingRecord[]): OutgoingRecord[] {
    this.count += records.length;
    return records;
  }

  private recordAt(line: number, bytes: Buffer): OutgoingRecord {
    const { format, keyField, idField } = this.options;
    try {
      if (format === "lines") return { value: textOf(bytes) };
      if (format === "records") return parseRecord(onOneLine(bytes));
      const key = keyField === undefined ? null : keyIn(bytes, keyField);
      const dedupeId = idField === undefined ? undefined : (keyIn(bytes, idField) ?? undefined);
      return { key, dedupeId, value: new RawJson(onOneLine(bytes)) };
    } catch (error) {
      throw hasCode(error, "invalid_input") ? brokenAt(line, error.message) : error;
    }
  }
}

function textOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw brokenInput("the text is not UTF-8. Convert it first, as with iconv -f latin1 -t utf-8.");
}
