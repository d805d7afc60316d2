// X-Ray's trace header, which a record keeps in a reserved header from its write to its push.
import { decodeText, encodeText } from "../runtime/bytes.ts";
import type { Codecs } from "../runtime/codecs.ts";
import type { HttpHeaders } from "../runtime/http.ts";
import { BatchBuilder, sealBatch } from "./batch-builder.ts";
import { addAttributes, TRANSACTIONAL } from "./batch-header.ts";
import { readRecords } from "./batch-reader.ts";
import { codecNameOf, compressBatch } from "./compression.ts";
import { type RecordFields, reservedName } from "./record.ts";

export const TRACE_HEADER = "x-amzn-trace-id";

const STORED_NAME = reservedName("trace");
const FIELD = /^(Root|Parent|Sampled|Lineage)=[\w:|?-]{1,80}$/;

/** Load balancers give every request a bare `Root`, which leads nowhere and is not worth its bytes. */
export function traceHeaderIn(headers: HttpHeaders): string | undefined {
  const text = headers[TRACE_HEADER];
  if (!text) return undefined;
  const fields = text.split(/; */).filter((field) => FIELD.test(field));
  return fields.length > 1 ? fields.slice(0, 4).join(";") : undefined;
}

export function traceHeaderOf(record: RecordFields): string | undefined {
  const value = record.reservedValue(STORED_NAME);
  return value && decodeText(value);
}

/** How many times Lambda has seen this chain of events come round. */
export function lineageOf(traceHeader: string): number {
  return Number(/Lineage=[^;]*:(\d+)(;|$)/.exec(traceHeader)?.[1] ?? -1) + 1;
}

/** A sealed copy of a batch that has been checked, with the header on each record. */
export async function withTraceHeader(
  batch: Uint8Array,
  traceHeader: string,
  codecs: Codecs,
): Promise<Uint8Array> {
  const header = { name: STORED_NAME, value: encodeText(traceHeader) };
  const builder = new BatchBuilder(batch.length);
  const record = await readRecords(batch, codecs);
  while (record.next()) {
    record.reservedHeaders = [...record.reservedHeaders, header];
    builder.append(record);
  }
  const traced = await compressBatch(builder.finish(), codecs, codecNameOf(batch));
  addAttributes(traced, record.header.attributes & TRANSACTIONAL);
  sealBatch(traced, record.header, codecs.crc32c);
  return traced;
}
