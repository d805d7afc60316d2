// The rules that concern more than one setting, or a topic's present ones.
import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import { failure } from "#core/protocol/errors.ts";
import { MAX_PARTITIONS } from "#core/protocol/limits.ts";
import type { TopicState } from "#core/protocol/state.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";

export type SettingsChange = Partial<TopicSettings>;

export function checkSettings(settings: TopicSettings): void {
  const { replicas, minInSync, compact, minCompactionLagMs, maxCompactionLagMs } = settings;
  if (minInSync > replicas) {
    const message = `"minInSync" is ${minInSync}, so no write could succeed with ${replicas} replicas. Set it to ${replicas} or less.`;
    throw failure("invalid_request", message);
  }
  if (maxCompactionLagMs === null) return;
  if (!compact) {
    const message = `"maxCompactionLagMs" would erase nothing, since the topic is not compacted. Use a compacted topic, or shorten the retention.`;
    throw failure("invalid_request", message);
  }
  if (maxCompactionLagMs < minCompactionLagMs) {
    const message = `"maxCompactionLagMs" is ${maxCompactionLagMs}, and no record is compacted for ${minCompactionLagMs} ms. Set it to that or more.`;
    throw failure("invalid_request", message);
  }
}

/** Refuses what the release before could not handle, while it may yet take over. */
export function checkFormatLevel(
  formatLevel: FormatLevel,
  name: string,
  { compression = "none", minCompactionLagMs, maxCompactionLagMs, schema }: Partial<TopicSettings>,
): void {
  formatLevel.requireForName(name);
  if (minCompactionLagMs || maxCompactionLagMs) formatLevel.require("A compaction lag");
  if (schema) formatLevel.require("A topic's schema");
  if (compression !== "none" && compression !== "gzip") {
    formatLevel.require("Compression with snappy, lz4 or zstd");
  }
}

/** The same, for what only shows once a change is applied to the topic. */
export function checkIntentLevel(formatLevel: FormatLevel, next: TopicState | undefined): void {
  if (next?.resizing) formatLevel.require("A change of replicas");
}

export function checkUnprotected({ name, settings }: TopicState): void {
  if (!settings.deletionProtection) return;
  const message = `The topic "${name}" is protected. PATCH it with {"deletionProtection": false} first.`;
  throw failure("topic_protected", message);
}

/** Whether it is being created, grown, resized or deleted. */
export function hasIntent({ phase, growingTo, resizing }: TopicState): boolean {
  return phase !== "ready" || (growingTo ?? resizing) !== undefined;
}

/** As they will be once its intents are carried out. */
export function intendedSettings({ settings, growingTo, resizing }: TopicState): TopicSettings {
  return { ...withDefaults(settings), partitions: growingTo ?? settings.partitions, ...resizing };
}

/** Gives `undefined` if nothing would change. A new count of partitions or replicas is an intent. */
export function patched(topic: TopicState, patch: SettingsChange): TopicState | undefined {
  const present = intendedSettings(topic);
  const wanted = { ...present, minInSync: minInSyncUnder(topic, patch.replicas), ...patch };
  checkSettings(wanted);
  if (differences(present, wanted).length === 0) return undefined;
  if (wanted.compact !== present.compact) checkCompactionChange(topic);
  let next: TopicState = {
    ...topic,
    settings: { ...wanted, partitions: topic.settings.partitions },
  };
  if (topic.resizing || wanted.replicas !== present.replicas) {
    const minInSync = Math.min(wanted.minInSync, topic.settings.minInSync);
    const resizing = { minInSync: wanted.minInSync };
    next = { ...next, settings: { ...next.settings, minInSync }, resizing };
  }
  if (wanted.partitions === present.partitions) return next;
  checkGrowth(topic.name, present, wanted.partitions);
  return { ...next, growingTo: wanted.partitions };
}

/** It follows the replicas, unless it was set. Release 0.1.0 did not note that, so its value tells. */
function minInSyncUnder(topic: TopicState, replicas = topic.settings.replicas): number {
  const { minInSync } = intendedSettings(topic);
  const isSet =
    topic.isMinInSyncSet ||
    topic.kafkaConfigs?.["min.insync.replicas"] !== undefined ||
    minInSync !== withDefaults({ replicas: topic.settings.replicas }).minInSync;
  return isSet ? minInSync : withDefaults({ replicas }).minInSync;
}

/** The bucket's manifest says what has been compacted, so readers and maintenance need no more. */
function checkCompactionChange({ name, claim, earlierPartitions, growingTo }: TopicState): void {
  if (claim) {
    const message = `The stack ${claim.stack} declares whether "${name}" is compacted, and its next deploy would fail. Declare a new topic there.`;
    throw failure("invalid_request", message);
  }
  if (earlierPartitions ?? growingTo) {
    const message = `The topic "${name}" has grown, so a key that moved would keep its old value in its old partition. Create a compacted topic, and copy the records to it.`;
    throw failure("invalid_request", message);
  }
}

function checkGrowth(name: string, { partitions, compact }: TopicSettings, wanted: number): void {
  const refusal = (reason: string, otherwise = "Instead,") =>
    failure(
      "invalid_request",
      `"partitions" cannot be changed from ${partitions} to ${wanted}: ${reason}. ${otherwise} copy it with: millrace topics copy ${name} <new topic> --partitions ${wanted}`,
    );
  if (compact) {
    throw refusal("the topic is compacted, so a key that moved would leave its old value behind");
  }
  if (wanted < partitions) throw refusal("a topic cannot shrink");
  if (wanted % partitions === 0) return;
  const below = wanted - (wanted % partitions);
  const near = [below, below + partitions].filter((n) => n > partitions && n <= MAX_PARTITIONS);
  throw refusal(
    "only a whole multiple keeps each key's order",
    near.length > 0 ? `Grow it to ${near.join(" or ")}, or` : undefined,
  );
}

/** Says how each setting stands, among those that are not as wanted. */
export function differences<Settings extends object>(
  present: Settings,
  wanted: Settings,
): string[] {
  const names = Object.keys(wanted) as (keyof Settings & string)[];
  return names
    .filter((name) => JSON.stringify(present[name]) !== JSON.stringify(wanted[name]))
    .map((name) =>
      name === "schema"
        ? `"schema" differs`
        : `"${name}" is ${String(present[name])}, not ${String(wanted[name])}`,
    );
}
