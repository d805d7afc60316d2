// The partitions that a new topic, or one that grows, is given.
import type { BrokerView } from "#cluster/controller/cluster-view.ts";
import { BrokerLoad } from "#cluster/controller/load.ts";
import { placePartition } from "#cluster/controller/placement.ts";
import { TABLE_CONCURRENCY } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import type { PartitionId, TopicItem } from "#core/protocol/state.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { StoredSettings } from "#core/protocol/topics.ts";
import { range } from "#core/runtime/collections.ts";
import { waitUntil } from "#core/runtime/events.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import type { AdminContext } from "./context.ts";
import { intendedSettings } from "./topic-rules.ts";

const BROKER_TIMEOUT_MS = 3000;
const WRITABLE_TIMEOUT_MS = 10_000;

/** Those that it is about to grow by too. */
export function partitionsOf(topic: TopicItem): PartitionId[] {
  return range(intendedSettings(topic).partitions).map((partition) => ({
    topicId: topic.id,
    partition,
  }));
}

/** Three, unless the cluster is smaller. */
export function usualReplicas({ liveness }: AdminContext): number {
  const brokers = liveness.view().members.filter(({ isOutgoing }) => !isOutgoing);
  return Math.max(1, Math.min(withDefaults({}).replicas, brokers.length));
}

/** The brokers that can take new partitions, provided that enough of them are live. */
export async function brokersFor(
  { liveness, metadata, runtime }: AdminContext,
  { replicas, minInSync }: StoredSettings,
): Promise<BrokerView[]> {
  const eligible = () => liveness.view().members.filter((member) => !member.isOutgoing);
  const liveCount = () => eligible().filter((member) => member.isLive).length;
  const options = { clock: runtime.clock, limitMs: BROKER_TIMEOUT_MS };
  // The refusal is final, so it must not rest on news that is a moment late.
  if (eligible().length < replicas) await metadata.loadBrokers();
  if (eligible().length >= replicas) {
    await waitUntil(() => liveCount() >= minInSync, [liveness.changed], options);
  }
  const brokers = eligible();
  if (brokers.length < replicas) {
    throw failure(
      "not_enough_brokers",
      `The topic needs ${replicas} brokers for its replicas, and the cluster has ${brokers.length}. Lower "replicas", or add brokers.`,
    );
  }
  if (liveCount() >= minInSync) return brokers;
  throw failure(
    "not_enough_replicas",
    `The topic needs ${minInSync} live brokers, and the cluster has ${liveCount()}. Retry once they are back.`,
  );
}

/** Places and stores those that are missing. */
export async function makePartitions(context: AdminContext, topic: TopicItem): Promise<void> {
  const { metadata } = context;
  const brokers = await brokersFor(context, topic.settings);
  const load = new BrokerLoad(Array.from(metadata.cache.partitions(), ({ item }) => item));
  const missing = partitionsOf(topic).filter((id) => !metadata.cache.partition(id));
  const placed = missing.map((id) => {
    const partition = placePartition(id, topic.settings.replicas, brokers, load);
    load.add(partition);
    return partition;
  });
  // A conflict is as good: someone else has made the partition, or has marked it deleted.
  await mapConcurrently(placed, TABLE_CONCURRENCY, (one) => metadata.writePartition(one, 0));
}

/** A leader reserves its first offsets once every in-sync replica is ready. */
export function awaitWritable(
  { metadata: { cache }, runtime }: AdminContext,
  topic: TopicItem,
): Promise<boolean> {
  const isOpening = () =>
    cache.partitionsOf(topic.id).some((one) => !one.deleted && !one.offsetCeiling);
  const options = { clock: runtime.clock, limitMs: WRITABLE_TIMEOUT_MS };
  return waitUntil(() => !isOpening(), [cache.changed], options);
}
