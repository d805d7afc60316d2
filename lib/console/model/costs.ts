// What a risky setting costs, said before it is made.
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { formatSetting } from "./edits.ts";
import { formatDuration } from "./format.ts";
import type { SettingName } from "./settings.ts";

export type Costs = Partial<Record<SettingName, string>>;

export function isLowered(before: number | null, after: number | null): boolean {
  return (after ?? Infinity) < (before ?? Infinity);
}

/** A new topic has no `present`, and is compared with the defaults. */
export function costsOf(present: TopicSettings | undefined, next: TopicSettings): Costs {
  const before = present ?? withDefaults({ compact: next.compact });
  const lowers = (name: SettingName & `${string}${"Ms" | "Bytes"}`) =>
    isLowered(before[name], next[name]);
  const shown = (name: SettingName) => formatSetting(name, next[name]);
  const delay = `They go a segment at a time, so some can stay for about ${formatDuration(next.segmentMs)} more.`;
  const costs: Costs = {};
  if (next.uncleanElection && !before.uncleanElection) {
    costs.uncleanElection =
      "Acknowledged records can be lost. If every in-sync replica is down, one that is behind takes over, and whatever it lacks is gone for good.";
  }
  if (next.minInSync === 1 && before.minInSync > 1) {
    costs.minInSync =
      "A write can be acknowledged while only one disk holds it. If that disk is lost, so is the write.";
  } else if (next.minInSync === next.replicas && before.minInSync !== before.replicas) {
    costs.minInSync =
      "Writes stop whenever any one of a partition's brokers is down or restarting.";
  }
  if (next.compact && lowers("tombstoneRetentionMs")) {
    costs.tombstoneRetentionMs = `A reader that falls ${shown("tombstoneRetentionMs")} behind can miss deletes. It is told so, and must then rebuild its state from the start.`;
  }
  if (lowers("dedupeWindowMs")) {
    costs.dedupeWindowMs = `A request or an event that is sent again after ${shown("dedupeWindowMs")} is stored twice.`;
  }
  if (lowers("retentionMs") && (present || next.compact)) {
    const keys = next.compact ? " A key that is not written for that long disappears." : "";
    costs.retentionMs = `Records older than ${shown("retentionMs")} are removed for good, whether or not they were read. ${delay}${keys}`;
  }
  if (!present) return costs;
  if (lowers("retentionBytes")) {
    costs.retentionBytes = `Each partition's oldest records beyond ${shown("retentionBytes")} are removed for good, whether or not they were read. They go a segment at a time, once it is in S3.`;
  }
  if (lowers("maxRecordBytes")) {
    costs.maxRecordBytes = `Producers' records of more than ${shown("maxRecordBytes")} will be refused.`;
  }
  if (next.replicas < present.replicas) {
    costs.replicas = `Each partition keeps only ${next.replicas} of its ${present.replicas} copies, so it takes fewer failures to lose records.`;
  }
  if (next.schema && next.schema !== present.schema) {
    costs.schema =
      "Producers' values that do not fit will be refused. Stored ones are not checked.";
  }
  if (next.partitions > present.partitions) {
    costs.partitions =
      "This cannot be undone. Writes pause briefly, each key keeps its order, and a group reads a new partition only once it has caught up with the old one.";
  }
  return costs;
}
