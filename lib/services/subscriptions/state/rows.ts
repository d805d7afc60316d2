// A subscription's state as it is stored: tables of rows, each of which starts with its id.
import { invariant } from "#core/runtime/errors.ts";
import type { Frontier } from "./frontier.ts";
import { type Backlog, type Source, STATUSES, type Summary } from "./model.ts";
import type { TrackedMap } from "./tracked-map.ts";
import { WorkQueue } from "./work-queue.ts";

type Row = readonly [id: number, ...unknown[]];

/** Changes to one table. */
export interface Section {
  readonly table: TableName;
  readonly rows: readonly Row[];
  readonly removedIds: readonly number[];
}

interface Codec {
  readonly map: (queue: WorkQueue) => Pick<TrackedMap<{ id: number }>, "changedIds" | "values">;
  readonly encode: (queue: WorkQueue, id: number) => Row | undefined;
  readonly decode: (queue: WorkQueue, row: Row) => void;
}

function codec<Value extends { readonly id: number }, const Stored extends Row>(
  map: (queue: WorkQueue) => TrackedMap<Value>,
  encode: (value: Value) => Stored,
  decode: (row: Stored, sourceOf: (id: number) => Source) => Value,
): Codec {
  return {
    map,
    encode(queue, id) {
      const value = map(queue).get(id);
      return value && encode(value);
    },
    decode(queue, row) {
      const sourceOf = (id: number) => {
        const source = queue.sources.get(id);
        invariant(source, "a source is stored for as long as anything names it");
        return source;
      };
      map(queue).add(decode(row as Stored, sourceOf));
    },
  };
}

const frontierRow = ({ offset, due }: Frontier) => [offset, due.dueMs, due.offset] as const;

function frontierOf([offset, dueMs, dueOffset]: ReturnType<typeof frontierRow>): Frontier {
  return { offset, due: { dueMs, offset: dueOffset } };
}

/** Sources come first, since the others name them. */
const CODECS = {
  sources: codec(
    (queue) => queue.sources,
    ({ id, frontier, ...rest }) => [id, frontierRow(frontier), rest],
    ([id, frontier, rest]) => ({ id, frontier: frontierOf(frontier), ...rest }),
  ),
  pending: codec(
    (queue) => queue.pending,
    (one) => [
      one.id,
      one.source.id,
      one.offset,
      one.key,
      one.sinceMs,
      STATUSES.indexOf(one.status),
      one.untilMs,
      one.attempts,
      one.deliveryNumber,
      one.deliveryEpoch,
      one.error ?? null,
      ...(one.eventId === 0 ? [] : [one.eventId]),
    ],
    ([id, source, offset, key, sinceMs, status, untilMs, attempts, ...rest], sourceOf) => ({
      id,
      source: sourceOf(source),
      offset,
      key,
      sinceMs,
      status: STATUSES[status] ?? "ready",
      untilMs,
      attempts,
      deliveryNumber: rest[0],
      deliveryEpoch: rest[1],
      error: rest[2] ?? undefined,
      eventId: rest[3] ?? 0,
      body: undefined,
    }),
  ),
  backlogs: codec(
    (queue) => queue.backlogs,
    (one) => [
      one.id,
      one.source.id,
      one.key,
      frontierRow(one.frontier),
      one.count,
      startOf(one),
      one.endOffset,
    ],
    ([id, source, key, frontier, count, unreadOffset, endOffset], sourceOf) => ({
      ...{ id, source: sourceOf(source), key, frontier: frontierOf(frontier) },
      ...{ count, endOffset, next: [], unreadOffset },
    }),
  ),
  blocks: codec(
    (queue) => queue.blocks,
    (one) => [one.id, one.source.id, one.startOffset, one.endOffset, one.count, one.earliestDueMs],
    ([id, source, startOffset, endOffset, count, earliestDueMs], sourceOf) => ({
      ...{ id, source: sourceOf(source), startOffset, endOffset, count, earliestDueMs },
      ...{ unread: { dueMs: earliestDueMs, offset: startOffset }, readCount: 0 },
    }),
  ),
  contested: codec(
    (queue) => queue.contested,
    ({ id, deliveryNumber }) => [id, deliveryNumber],
    ([id, deliveryNumber]) => ({ id, deliveryNumber }),
  ),
  ledgers: codec(
    (queue) => queue.ledgers,
    ({ id, ...ledger }) => [id, ledger],
    ([id, ledger]) => ({ id, ...ledger }),
  ),
};

type TableName = keyof typeof CODECS;

const TABLE_NAMES = Object.keys(CODECS) as TableName[];

/** None of its records lies below this. */
export function startOf({ next, unreadOffset, searchOffset = Infinity }: Backlog): number {
  return next.reduce(
    (least, { offset }) => Math.min(least, offset),
    Math.min(unreadOffset, searchOffset),
  );
}

export function hasChanges(queue: WorkQueue): boolean {
  return TABLE_NAMES.some((table) => CODECS[table].map(queue).changedIds.size > 0);
}

export function forgetChanges(queue: WorkQueue): void {
  for (const table of TABLE_NAMES) CODECS[table].map(queue).changedIds.clear();
}

/** What has changed, or everything, in sections of at most so many rows. */
export function* sectionsOf(
  queue: WorkQueue,
  isWhole: boolean,
  mostRows: number,
): Generator<Section> {
  for (const table of TABLE_NAMES) {
    const { map, encode } = CODECS[table];
    const ids = isWhole
      ? Array.from(map(queue).values(), ({ id }) => id)
      : [...map(queue).changedIds];
    for (let start = 0; start < ids.length; start += mostRows) {
      const [rows, removedIds]: [Row[], number[]] = [[], []];
      for (const id of ids.slice(start, start + mostRows)) {
        const row = encode(queue, id);
        if (row) rows.push(row);
        else removedIds.push(id);
      }
      yield { table, rows, removedIds };
    }
  }
}

/** Tables that are being read back. */
export class StoredTables {
  private readonly tables = new Map(TABLE_NAMES.map((table) => [table, new Map<number, Row>()]));

  apply({ table, rows, removedIds }: Section): void {
    const byId = this.tables.get(table);
    for (const row of rows) byId?.set(row[0], row);
    for (const id of removedIds) byId?.delete(id);
  }

  toQueue(summary: Summary): WorkQueue {
    const queue = new WorkQueue(summary);
    for (const [table, byId] of this.tables) {
      for (const row of byId.values()) CODECS[table].decode(queue, row);
    }
    queue.index();
    forgetChanges(queue);
    return queue;
  }
}
