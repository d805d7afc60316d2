// The newest of each item, from the table and from the catalog. All of it is pure.
import type { KeyItem } from "#cluster/metadata/key-store.ts";
import { partitionKey, type TopicItem } from "#core/protocol/state.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { offsetsKey, type StoredGroup } from "../groups/store/items.ts";
import type { TableContents } from "./catalog-contents.ts";

export interface Sources {
  readonly table: TableContents;
  readonly catalog: TableContents | undefined;
  /** Whether the catalog is the later of the two. */
  readonly isTableOlder: boolean;
  /** The version of whatever this recovery has written already. */
  readonly version: number;
}

export function mergeSources(sources: Sources): Omit<TableContents, "pointers"> {
  const { table, catalog = table } = sources;
  const both = <T>(pick: (contents: TableContents) => readonly T[]) => [
    ...pick(table),
    ...pick(catalog),
  ];
  const topics = both(({ topics }) => topics);
  const keys = both(({ keys }) => keys);
  const groups = both(({ groups }) => groups);
  return {
    topics: merge(
      topics,
      ({ name }) => name,
      (one, other) => newerTopic(one, other, sources),
    ),
    partitions: merge(
      both(({ partitions }) => partitions),
      partitionKey,
      newer,
    ),
    brokers: merge(
      both(({ brokers }) => brokers),
      ({ id }) => id,
      (inTable) => inTable,
    ),
    keys: merge(keys, ({ id }) => id, newerKey),
    groups: merge(groups, ({ item }) => item.name, newerGroup),
    transactions: merge(
      both(({ transactions }) => transactions),
      ({ key }) => key,
      newer,
    ),
  };
}

/** A revocation stands, whichever source knows of it. */
export function newerKey(one: KeyItem, other: KeyItem): KeyItem {
  return [one, other].find(({ revoked }) => revoked) ?? newer(one, other);
}

function merge<T>(items: readonly T[], keyOf: (item: T) => string, pick: (one: T, other: T) => T) {
  return Array.from(groupBy(items, keyOf).values(), (versions) => versions.reduce(pick));
}

function newer<T extends { version: number }>(one: T, other: T): T {
  return other.version > one.version ? other : one;
}

function newerGroup(one: StoredGroup, other: StoredGroup): StoredGroup {
  const offsets = [...one.offsets, ...other.offsets];
  return {
    item: newer(one.item, other.item),
    offsets: merge(offsets, (item) => offsetsKey(item).partitionKey, newer),
  };
}

/** A stack may have declared the topic in the old table, under an id that never held a record. */
function newerTopic(inTable: TopicItem, inCatalog: TopicItem, sources: Sources): TopicItem {
  const areRivals = inTable.id !== inCatalog.id && inTable.version < sources.version;
  if (!areRivals || !sources.isTableOlder) return newer(inTable, inCatalog);
  // Without a claim, it is an earlier topic that the backup caught in the middle of its creation.
  if (inTable.phase !== "creating" || !inTable.claim) return inCatalog;
  if (isGone(inCatalog)) return inTable;
  const { stack, resources } = inTable.claim;
  return { ...inCatalog, claim: { stack, resources } };
}

export function isGone({ phase }: Pick<TopicItem, "phase">): boolean {
  return phase === "deleting" || phase === "deleted";
}
