// A topic's settings as a form shows them. A test holds the limits to the API's own.
import { KIB, MAX_PARTITIONS, MAX_RECORD_BYTES, MAX_REPLICAS, MIB } from "#core/protocol/limits.ts";
import { COMPRESSIONS, type TopicSettings } from "#core/protocol/topics.ts";
import { SIZE_UNITS, TIME_UNITS, type Units } from "./format.ts";

export type SettingName = keyof TopicSettings;

export interface Setting {
  readonly section: (typeof SECTIONS)[number];
  readonly label: string;
  readonly help: string;
  /** A setting with none of these three is on or off. */
  readonly isJson?: true;
  readonly choices?: readonly string[];
  readonly least?: number;
  readonly most?: number;
  readonly units?: Units;
  /** What `null` is called, where it is allowed. */
  readonly none?: string;
  /** Once the topic exists. */
  readonly isFixed?: true;
}

export const SECTIONS = ["Partitions and safety", "Retention", "Writes", "Storage"] as const;

export const SETTINGS: Record<SettingName, Setting> = {
  partitions: {
    section: "Partitions and safety",
    label: "Partitions",
    help: "Order holds within a partition. The count can grow later, by a whole multiple.",
    least: 1,
    most: MAX_PARTITIONS,
  },
  replicas: {
    section: "Partitions and safety",
    label: "Replicas",
    help: "Copies on brokers, in different zones.",
    least: 1,
    most: MAX_REPLICAS,
  },
  minInSync: {
    section: "Partitions and safety",
    label: "Minimum in sync",
    help: "The fewest replicas that must hold each write.",
    least: 1,
    most: MAX_REPLICAS,
  },
  uncleanElection: {
    section: "Partitions and safety",
    label: "Unclean election",
    help: "Lose records rather than stay offline, when no in-sync replica is left.",
  },
  deletionProtection: {
    section: "Partitions and safety",
    label: "Deletion protection",
    help: "Refuse to delete the topic.",
  },
  retentionMs: {
    section: "Retention",
    label: "Keep records for",
    help: "Counted from when the broker appended them.",
    least: 1,
    units: TIME_UNITS,
    none: "for ever",
  },
  retentionBytes: {
    section: "Retention",
    label: "Size limit per partition",
    help: "Beyond this much, the oldest segments go.",
    least: 1,
    units: SIZE_UNITS,
    none: "no limit",
  },
  compact: {
    section: "Retention",
    label: "Compact",
    help: "Keep only the latest record of each key. Such a topic cannot gain partitions.",
    isFixed: true,
  },
  tombstoneRetentionMs: {
    section: "Retention",
    label: "Keep tombstones for",
    help: "How long compaction keeps a delete for readers to see.",
    least: 0,
    units: TIME_UNITS,
  },
  minCompactionLagMs: {
    section: "Retention",
    label: "Compact only after",
    help: "Until a record is this old, compaction keeps it and the one that it replaces.",
    least: 0,
    units: TIME_UNITS,
  },
  maxCompactionLagMs: {
    section: "Retention",
    label: "Erase within",
    help: "Of a compacted topic: by then, a value that was deleted or replaced leaves the disks and S3.",
    least: 1,
    units: TIME_UNITS,
    none: "no deadline",
  },
  maxRecordBytes: {
    section: "Writes",
    label: "Largest record",
    help: "Of key, value and headers together.",
    least: 1,
    most: MAX_RECORD_BYTES,
    units: SIZE_UNITS,
  },
  dedupeWindowMs: {
    section: "Writes",
    label: "Dedupe window",
    help: "How long a dedupe id or an Idempotency-Key is remembered.",
    least: 1,
    units: TIME_UNITS,
  },
  compression: {
    section: "Writes",
    label: "Compression",
    help: "Of the batches that are written from now on.",
    choices: COMPRESSIONS,
  },
  schema: {
    section: "Writes",
    label: "JSON Schema",
    help: "A write whose value does not fit it is refused. Leave it empty to take any value.",
    isJson: true,
  },
  segmentBytes: {
    section: "Storage",
    label: "Segment size",
    help: "A segment is sealed and uploaded to S3 at this size.",
    least: 64 * KIB,
    most: 1024 * MIB,
    units: SIZE_UNITS,
  },
  segmentMs: {
    section: "Storage",
    label: "Segment age",
    help: "Or at this age, if that comes first.",
    least: 1000,
    units: TIME_UNITS,
  },
  localRetentionMs: {
    section: "Storage",
    label: "Keep on brokers for",
    help: "How long brokers keep what is already in S3.",
    least: 0,
    units: TIME_UNITS,
  },
};

export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];
