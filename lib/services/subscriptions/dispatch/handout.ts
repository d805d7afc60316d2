import { KIB } from "#core/protocol/limits.ts";
import type { Delivered } from "#core/protocol/subscriptions.ts";
import { BatchBuilder } from "#core/records/batch-builder.ts";
import type { RecordReader } from "#core/records/batch-reader.ts";
import { ownHeaders } from "#core/records/dead-letter.ts";
import { NO_HEADERS } from "#core/records/record.ts";
import { lease, type LeaseTerms } from "../state/leases.ts";
import type { Pending, Source } from "../state/model.ts";
import type { DispatchContext } from "./context.ts";
import { placeOfOrigin, type RecordPlace } from "./dead-letters.ts";

/** JSON can make it six times as large. A first record goes whatever its size. */
const HANDOUT_BYTES = 512 * KIB;

/** Records that are leased together: one batch, and what goes with each record of it. */
export interface Handout {
  readonly batches: readonly Uint8Array[];
  readonly deliveries: readonly Delivered[];
}

export const NO_HANDOUT: Handout = { batches: [], deliveries: [] };

/** Leases the first of the ready records. */
export function handOut(
  context: DispatchContext,
  terms: LeaseTerms,
  { maxRecords, leaseMs }: { maxRecords: number; leaseMs: number },
): Handout {
  const builder = new BatchBuilder();
  const deliveries: Delivered[] = [];
  eachReady(context, (record, found, { partition, offset }) => {
    const sizeBytes = builder.sizeBytes + found.endPosition - found.startPosition;
    if (deliveries.length > 0 && sizeBytes > HANDOUT_BYTES) return false;
    builder.append(found);
    const receipt = lease(context.queue, record, terms, leaseMs);
    deliveries.push([receipt, record.attempts, partition, offset, found.header.appendedAtMs]);
    return deliveries.length < maxRecords;
  });
  return deliveries.length > 0 ? { batches: [builder.finish()], deliveries } : NO_HANDOUT;
}

/** Visits the ready records until told to stop. Those whose bodies are not at hand are set aside. */
export function eachReady(
  { queue, tier }: DispatchContext,
  visit: (record: Pending, found: RecordReader, origin: RecordPlace) => boolean,
): void {
  let last: { source: Source; startOffset: number } | undefined;
  for (const record of queue.ready) {
    const { source } = record;
    if (last?.source !== source) last = { source, startOffset: tier.boundsOf(source).startOffset };
    // What has expired or was truncated must not go out from memory.
    const found = record.offset >= last.startOffset && record.body?.read();
    if (!found) {
      queue.ready.delete(record);
      queue.unloaded.add(record);
      continue;
    }
    const origin = placeOfOrigin(record, found);
    if (source.redrive)
      [found.headers, found.reservedHeaders] = [ownHeaders(found.headers), NO_HEADERS];
    if (!visit(record, found, origin)) return;
  }
}
