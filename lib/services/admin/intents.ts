// Creating, growing, resizing and deleting a topic take many writes. Its item records the intent first,
// each step can be repeated, and any broker may finish the work.
import { blankPartition } from "#cluster/controller/placement.ts";
import { TABLE_CONCURRENCY } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import type { TopicItem, TopicState } from "#core/protocol/state.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import { tellLiveBrokers, type AdminContext } from "./context.ts";
import { finishGrowth } from "./growth.ts";
import { makePartitions, partitionsOf } from "./partitions.ts";
import { finishResizing } from "./resizing.ts";

/** Carries out whatever intent the item holds. */
export async function finishIntent(context: AdminContext, topic: TopicItem): Promise<void> {
  const { phase, growingTo, resizing } = topic;
  if (phase === "creating") await finishCreation(context, topic);
  else if (phase === "deleting") await finishDeletion(context, topic);
  else if (phase === "ready" && growingTo) await finishGrowth(context, topic, growingTo);
  else if (phase === "ready" && resizing) await finishResizing(context, topic);
}

async function finishCreation(context: AdminContext, topic: TopicItem): Promise<void> {
  await makePartitions(context, topic);
  await advance(context, topic, "ready");
}

async function finishDeletion(context: AdminContext, topic: TopicItem): Promise<void> {
  const { metadata, liveness } = context;
  // Even a partition that was never made gets its marker, lest a slow creation make it later.
  const markers = await mapConcurrently(partitionsOf(topic), TABLE_CONCURRENCY, (id) =>
    metadata.updatePartition(id, (item) =>
      item?.deleted ? undefined : { ...(item ?? blankPartition(id)), deleted: true },
    ),
  );
  const partitions = markers.flatMap((marker) => marker ?? []);
  const confirmed = await tellLiveBrokers(context, { topics: [topic], partitions });
  // A commit needs every member, so one that refuses is enough.
  const mayCommit = partitions.some(
    ({ isr }) =>
      !isr.some((id) => confirmed.includes(id)) && isr.some((id) => !liveness.isDown(id)),
  );
  if (mayCommit) {
    throw failure("unavailable", "A broker has yet to confirm that the topic is deleted. Retry.");
  }
  await advance(context, topic, "deleted");
}

async function advance(context: AdminContext, topic: TopicItem, phase: TopicState["phase"]) {
  const { metadata } = context;
  const stored = await metadata.updateTopic(topic.name, (found) =>
    found?.id === topic.id && found.phase === topic.phase ? { ...found, phase } : undefined,
  );
  if (!stored) return;
  const partitions = metadata.cache.partitionsOf(stored.id);
  await tellLiveBrokers(context, { topics: [stored], partitions });
}
