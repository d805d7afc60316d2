// Changing a topic's replicas: the intent, then the controller's moves, then the new `minInSync`.
import { stayingIn } from "#cluster/controller/load.ts";
import { isInSync, type PartitionItem, type TopicItem } from "#core/protocol/state.ts";
import type { TopicState } from "#core/protocol/state.ts";
import { subscriptionNameOf } from "#core/protocol/subscriptions.ts";
import { waitUntil } from "#core/runtime/events.ts";
import { type AdminContext, tellLiveBrokers } from "./context.ts";
import { usualReplicas } from "./partitions.ts";
import { stateTopicSettings } from "./subscription-rules.ts";
import { intendedSettings, patched, type SettingsChange } from "./topic-rules.ts";

const REPLICAS_TIMEOUT_MS = 10_000;

/** Waits a while for the new replicas to catch up, and the surplus ones to go. */
export async function awaitReplicas({ metadata, runtime }: AdminContext, topic: TopicItem) {
  const { cache } = metadata;
  const { replicas } = topic.settings;
  const isWhole = (item: PartitionItem) =>
    item.replicas.length === replicas && inSyncCount(item) === replicas;
  const options = { clock: runtime.clock, limitMs: REPLICAS_TIMEOUT_MS };
  await waitUntil(() => cache.partitionsOf(topic.id).every(isWhole), [cache.changed], options);
}

/** Ends the intent, unless some partition could not take writes under it yet. */
export async function finishResizing(context: AdminContext, topic: TopicItem): Promise<void> {
  const { metadata, runtime } = context;
  const settings = intendedSettings(topic);
  const { replicas, minInSync } = settings;
  const isReady = (item: PartitionItem) =>
    stayingIn(item).length === replicas && inSyncCount(item) >= minInSync;
  if (!metadata.cache.partitionsOf(topic.id).every(isReady)) return;
  await resizeSubscriptions(context, { ...topic, settings });
  const resized = await metadata.updateTopic(topic.name, (found) =>
    found?.version === topic.version
      ? { ...found, settings: { ...found.settings, minInSync }, resizing: undefined }
      : undefined,
  );
  if (!resized || resized.resizing) return;
  await tellLiveBrokers(context, { topics: [resized] });
  runtime.logger.info("resized a topic", { topic: topic.name, replicas, minInSync });
}

function inSyncCount(item: PartitionItem): number {
  return stayingIn(item).filter((broker) => isInSync(item, broker)).length;
}

/** An acknowledgement, and a dead letter in a topic made for it, survive whatever a record would. */
async function resizeSubscriptions(context: AdminContext, source: TopicState): Promise<void> {
  const { metadata } = context;
  const resize = async (name: string, decide: (found: TopicState) => SettingsChange) => {
    const topic = await metadata.updateTopic(name, (found) =>
      found?.phase === "ready" ? patched(found, decide(found)) : undefined,
    );
    if (topic?.resizing) await tellLiveBrokers(context, { topics: [topic] });
  };
  const { replicas, minInSync } = stateTopicSettings(source, usualReplicas(context));
  for (const { name, subscription } of metadata.cache.topics()) {
    if (subscription?.topic !== source.name) continue;
    await resize(name, () => ({ replicas, minInSync }));
    const { deadLetter } = subscription.settings;
    if (deadLetter === null) continue;
    await resize(deadLetter, ({ deadLettersOf, settings }) =>
      deadLettersOf === subscriptionNameOf(name) && settings.replicas < source.settings.replicas
        ? { replicas: source.settings.replicas }
        : {},
    );
  }
}
