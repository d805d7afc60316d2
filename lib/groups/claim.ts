// Becoming a group's coordinator.
import { TABLE_CONCURRENCY } from "../metadata/metadata.ts";
import type { Stored } from "../protocol/state.ts";
import type { Tenure } from "../rpc/group-messages.ts";
import { mapConcurrently } from "../runtime/tasks.ts";
import { groupNotFound, notCoordinator } from "./errors.ts";
import {
  fromItem,
  type GroupItem,
  type GroupItems,
  offsetsKey,
  SHARD_PARTITIONS,
  type ShardId,
  shardsOf,
  toItem,
  withOffsetRows,
} from "./items.ts";
import { absentGroup, type Group, mapSlots } from "./state.ts";

/** A group that no earlier coordinator can write to any more. */
export interface Claimed {
  readonly tenure: Tenure;
  readonly group: Group;
  readonly itemVersion: number;
  /** By partition key. */
  readonly shardVersions: ReadonlyMap<string, number>;
}

export interface Bid {
  readonly group: string;
  readonly broker: string;
  /** The id to give the group if it has no item. Without one, a missing group is refused. */
  readonly newId: string | undefined;
  /** Whether the coordinator that is found should keep the group. */
  readonly yieldsTo: (tenure: Tenure) => boolean;
}

function tenureOf({ name, coordinator, coordinatorEpoch }: GroupItem): Tenure {
  return { group: name, broker: coordinator, epoch: coordinatorEpoch };
}

/** Fails with `not_coordinator` if another broker has the group, or gets it first. */
export async function claim(items: GroupItems, bid: Bid): Promise<Claimed> {
  const item = await raiseEpoch(items, bid);
  const tenure = tenureOf(item);
  const group = fromItem(item);
  const shards = await mapConcurrently(shardsOf(group), TABLE_CONCURRENCY, async (id) => {
    return [offsetsKey(id).partitionKey, await fence(items, id, tenure)] as const;
  });
  const byKey = new Map(shards);
  const withCommits = mapSlots(group, (slot, { topicId, partition }) => {
    const shard = Math.floor(partition / SHARD_PARTITIONS);
    const found = byKey.get(offsetsKey({ groupId: group.id, topicId, shard }).partitionKey);
    return withOffsetRows(slot, found, partition % SHARD_PARTITIONS);
  });
  const shardVersions = new Map(shards.map(([key, found]) => [key, found?.version ?? 0]));
  return { tenure, group: withCommits, itemVersion: item.version, shardVersions };
}

async function raiseEpoch(items: GroupItems, bid: Bid): Promise<Stored<GroupItem>> {
  const { group, broker, newId } = bid;
  const change = (found: GroupItem | undefined): GroupItem => {
    if (!found?.exists && newId === undefined) throw groupNotFound(group);
    if (!found) return toItem(absentGroup(group, newId ?? ""), broker, 1);
    const tenure = tenureOf(found);
    if (tenure.broker !== broker && bid.yieldsTo(tenure)) throw notCoordinator(group, tenure);
    return { ...found, coordinator: broker, coordinatorEpoch: tenure.epoch + 1 };
  };
  const item = await items.groups.update(await items.getGroup(group), change);
  if (!item) throw notCoordinator(group);
  return item;
}

/** An item that is missing is written too, or an earlier coordinator could still create it. */
async function fence(items: GroupItems, { groupId, topicId, shard }: ShardId, tenure: Tenure) {
  const id = { groupId, topicId, shard };
  return items.offsets.update(await items.offsets.get(offsetsKey(id)), (found) => {
    if (found && found.coordinatorEpoch > tenure.epoch) throw notCoordinator(tenure.group);
    return { ...id, commits: [], ...found, coordinatorEpoch: tenure.epoch };
  });
}
