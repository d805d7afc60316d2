export const COMPRESSIONS = ["none", "gzip", "snappy", "lz4", "zstd"] as const;

export type Compression = (typeof COMPRESSIONS)[number];

export type JsonSchema = Readonly<Record<string, unknown>>;

export interface TopicSettings {
  readonly partitions: number;
  readonly replicas: number;
  readonly minInSync: number;
  readonly uncleanElection: boolean;
  readonly maxRecordBytes: number;
  readonly compression: Compression;
  readonly deletionProtection: boolean;
  readonly retentionMs: number | null;
  readonly retentionBytes: number | null;
  readonly compact: boolean;
  readonly tombstoneRetentionMs: number;
  readonly minCompactionLagMs: number;
  /** By when a value that was deleted or replaced is erased. `null` is no deadline. */
  readonly maxCompactionLagMs: number | null;
  readonly segmentBytes: number;
  readonly segmentMs: number;
  readonly localRetentionMs: number;
  readonly dedupeWindowMs: number;
  /** What each value that is written must fit. */
  readonly schema: JsonSchema | null;
}

/** The names under which the command line and CDK take a setting with its unit. */
export const DURATION_SETTINGS = {
  retention: "retentionMs",
  tombstoneRetention: "tombstoneRetentionMs",
  minCompactionLag: "minCompactionLagMs",
  maxCompactionLag: "maxCompactionLagMs",
  segmentAge: "segmentMs",
  localRetention: "localRetentionMs",
  dedupeWindow: "dedupeWindowMs",
} as const;
export const SIZE_SETTINGS = {
  retentionSize: "retentionBytes",
  maxRecordSize: "maxRecordBytes",
  segmentSize: "segmentBytes",
} as const;

type LaterSetting = "minCompactionLagMs" | "maxCompactionLagMs" | "schema";

/** A topic that 0.1.0 stored lacks the later settings. `withDefaults` fills them in. */
export type StoredSettings = Omit<TopicSettings, LaterSetting> & Partial<TopicSettings>;

export type TopicPatch = Partial<Omit<TopicSettings, "compact">>;

/** The body of `POST /v1/topics`. */
export type NewTopic = Partial<TopicSettings> & { readonly name: string };

/** Configs by Kafka's names, each as a Kafka client gave it. The settings are what counts. */
export type KafkaConfigs = Readonly<Record<string, string>>;

export interface Topic extends TopicSettings {
  readonly name: string;
  readonly id: string;
  /** The partition counts that it has grown from, oldest first. */
  readonly earlierPartitions?: readonly number[];
  /** The CloudFormation stack that declares it, whose next change overwrites settings made here. */
  readonly managedBy?: string;
  /** Present while `replicas` is being changed. A higher `minInSync` holds only afterwards. */
  readonly resizing?: true;
  /** Present if a Kafka client has given it any. */
  readonly kafkaConfigs?: KafkaConfigs;
}

/** A key that takes a large share of its partition's recent records. */
export interface HotKey {
  /** Absent if the key is not UTF-8. */
  readonly key?: string;
  readonly keyBase64?: string;
  /** Only the key's beginning is shown. */
  readonly truncated?: true;
  /** From 0 to 1. */
  readonly share: number;
}

export interface PartitionStatus {
  readonly partition: number;
  readonly leader: string | null;
  /** The leader's own address, for clients that can reach brokers directly. */
  readonly leaderUrl: string | null;
  readonly leaderEpoch: number;
  readonly replicas: readonly string[];
  readonly isr: readonly string[];
  /** The offsets and sizes are `null` while no leader answers. */
  readonly startOffset: number | null;
  readonly localStartOffset: number | null;
  readonly tieredOffset: number | null;
  readonly endOffset: number | null;
  /** The hottest first. Only a caller that may read the topic is shown any. */
  readonly hotKeys: readonly HotKey[];
  /** On the leader's disk, and in the bucket. Some records are in both. */
  readonly localBytes: number | null;
  readonly tieredBytes: number | null;
  /** Those of `localBytes` that are not in the bucket yet. */
  readonly untieredBytes: number | null;
  /** No record below `endOffset` was appended later. `null` if none ever was, or no leader answers. */
  readonly lastAppendedAt: number | null;
  /** Why the partition takes no writes, when it takes none. */
  readonly offline?: string;
}

export interface TopicDescription extends Topic {
  readonly status: readonly PartitionStatus[];
}

export interface TopicList {
  readonly topics: readonly Topic[];
  /** Present while there are more: send it as `after`. */
  readonly next?: string;
}
