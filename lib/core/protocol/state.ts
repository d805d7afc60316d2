// The cluster's state as the table holds it. It is defined here because it also travels in RPC.
import type { Place } from "./cursor.ts";
import type { SubscriptionSettings } from "./subscriptions.ts";
import type { KafkaConfigs, StoredSettings } from "./topics.ts";
import type { DiskFault, Vitals } from "./vitals.ts";

/** A value as it stood in the table at one version. */
export type Stored<T> = T & { readonly version: number };

export interface TopicState {
  readonly name: string;
  readonly id: string;
  /** `creating` and `deleting` are intents, which anyone may finish. */
  readonly phase: "creating" | "ready" | "deleting" | "deleted";
  readonly settings: StoredSettings;
  /** The intent to grow. The count in `settings` changes once the new partitions are ready. */
  readonly growingTo?: number | undefined;
  /** The intent to reach `settings.replicas`. A higher `minInSync` would stop writes until then. */
  readonly resizing?: { readonly minInSync: number } | undefined;
  /** `minInSync` was given, and so does not follow `replicas`. */
  readonly isMinInSyncSet?: boolean | undefined;
  /** The counts that it has grown from, oldest first. Absent if it has never grown. */
  readonly earlierPartitions?: readonly number[];
  /** Present while a CloudFormation stack declares the topic. */
  readonly claim?: StackClaim | undefined;
  readonly kafkaConfigs?: KafkaConfigs | undefined;
  /** Present if the topic is no user's, and holds the state of this subscription. */
  readonly subscription?: SubscriptionState | undefined;
  /** The name of the subscription for whose dead letters it was made. */
  readonly deadLettersOf?: string | undefined;
}

/** Whether users can read and write it. */
export function isUsable<Topic extends TopicState>(
  topic: Topic | undefined,
): topic is Topic & { phase: "ready" } {
  return topic?.phase === "ready" && !topic.subscription;
}

export interface SubscriptionState {
  readonly topic: string;
  readonly settings: SubscriptionSettings;
  /** Where it began. Places go by partition, and a stack, which cannot ask a leader, gives none. */
  readonly start: {
    readonly topicId: string;
    readonly at: readonly Place[] | "earliest" | { readonly timeMs: number };
  };
}

export interface StackClaim {
  readonly stack: string;
  /** Logical ids. There are two while a deploy renames one. */
  readonly resources: readonly string[];
  /** The resource that created the topic, unless it was found. No other may delete it. */
  readonly creator?: string;
}

export interface PartitionId {
  readonly topicId: string;
  readonly partition: number;
}

export function partitionKey({ topicId, partition }: PartitionId): string {
  return `${topicId}/${partition}`;
}

/** One run of a broker. `process` rises with each start. */
export interface BrokerProcess {
  readonly broker: string;
  readonly process: number;
}

/** A replica that lost bytes. A torn one lost only a write that it never acknowledged. */
export interface Suspect {
  readonly broker: string;
  /** The kind of fault, under the name that is stored. */
  readonly harm: "torn" | "damaged";
  /** It has cut nothing yet, and counts as torn once it has repaired its damage. */
  readonly isRepairing?: boolean | undefined;
  readonly lastEpoch: number;
  readonly endOffset: number;
}

/** `to` is exclusive. */
export interface OffsetRange {
  readonly from: number;
  readonly to: number;
}

export interface LostRange extends OffsetRange {
  /** It was damaged on every replica. Otherwise an unclean election lost it. */
  readonly isDamage?: boolean;
}

/** The place in a partition from which its records are routed over more partitions. */
export interface Seam {
  readonly partitionCount: number;
  /** Every record that was routed over fewer lies below, and is committed. */
  readonly offset: number;
  readonly appendedAtMs: number;
}

/** `offsetCeiling` is always a multiple of this. */
export const OFFSET_CEILING_STEP = 2 ** 32;

export interface PartitionState extends PartitionId {
  readonly replicas: readonly string[];
  /** The replicas that will be removed once all the others are in sync. */
  readonly leaving: readonly string[];
  readonly isr: readonly string[];
  readonly suspects: readonly Suspect[];
  readonly leader: BrokerProcess | null;
  readonly leaderEpoch: number;
  /** No offset at or above this was ever assigned. At zero, no replica can have lost anything. */
  readonly offsetCeiling: number;
  /** No offset below this is assigned again. */
  readonly startAt: number;
  /** Set by an unclean election, until its leader has recorded what was lost. */
  readonly unclean: boolean;
  /** What unclean elections and damage have lost, in order. */
  readonly gaps: readonly LostRange[];
  /** In order. They are kept here because retention takes them out of the log. */
  readonly seams?: readonly Seam[];
  /** It takes no records. The bucket's catalog may say that it is whole, until one says otherwise. */
  readonly isClosed?: boolean | undefined;
  /** Present only while it is closed: the bucket holds all of it, and this is its next offset. */
  readonly wholeOffset?: number | undefined;
  readonly deleted: boolean;
}

/** In the ISR, and not flagged. */
export function isInSync({ isr, suspects }: PartitionState, broker: string): boolean {
  return isr.includes(broker) && !suspects.some((suspect) => suspect.broker === broker);
}

export interface BrokerState {
  /** Belongs to the data directory. */
  readonly id: string;
  readonly slot: string;
  readonly zone: string;
  /** Rises with each data directory that joins the cluster, so the newest in a slot is known. */
  readonly generation: number;
  readonly process: number;
  readonly rpcAddress: string;
  /** Its callers then use TLS. */
  readonly speaksTls?: boolean | undefined;
  readonly url: string;
  /** Absent if it has no listener for Kafka's protocol. */
  readonly kafkaAddress?: string | undefined;
  readonly draining: boolean;
  /** It is gone, and no partition names it. */
  readonly retired: boolean;
  /** The highest that its release can read. Absent for level 1. */
  readonly formatLevel?: number;
  /** It closes the partitions that it leads, for an orderly stop. A restart ends that. */
  readonly closing?: boolean;
}

export type TopicItem = Stored<TopicState>;
export type PartitionItem = Stored<PartitionState>;
export type BrokerItem = Stored<BrokerState>;

/** Items passed on as a hint. Each was once in the table, so it is as good as a slow read. */
export interface Items {
  readonly topics?: readonly TopicItem[];
  readonly partitions?: readonly PartitionItem[];
  readonly brokers?: readonly BrokerItem[];
}

export interface Hint extends Items {
  /** Partitions whose pointers are to be read again. */
  readonly truncated?: readonly PartitionId[];
}

/** The version at which a process knows each of a topic's partitions, by partition number. */
export interface TopicVersions {
  readonly topicId: string;
  readonly versions: readonly number[];
}

/** What a broker says of itself, to its peers and in the table. */
export interface Heartbeat extends BrokerProcess {
  readonly phase: "starting" | "serving" | "stopping";
  /** The peers that answer it. */
  readonly reaches: readonly string[];
  readonly reachesTable: boolean;
  /** Its disk can take writes. */
  readonly hasRoom: boolean;
  /** Present while its disk is sick. */
  readonly diskFault?: DiskFault | undefined;
  /** Absent from a broker of release 0.1.0. */
  readonly vitals?: Vitals | undefined;
}

/** The offsets from `startOffset` up to `endOffset` were written under `epoch`. */
export interface EpochSpan {
  readonly epoch: number;
  readonly startOffset: number;
  readonly endOffset: number;
}
