// What the calls under /v1/groups take and give. docs/groups.md explains them.
import type { TopicPartition } from "./cluster.ts";
import { decodeReadEnvelope, type ReadEnvelope } from "./envelope.ts";
import type { Gap, ReadProgress, ReadRequest, TimeInput } from "./reads.ts";
import type { TransactionStatus } from "./transactions.ts";

export const DEFAULT_POLL_RECORDS = 100;
export const DEFAULT_SESSION_TIMEOUT_MS = 30_000;
export const DEFAULT_PROCESSING_TIMEOUT_MS = 300_000;
export const LEAST_GROUP_TIMEOUT_MS = 1000;
export const MOST_GROUP_TIMEOUT_MS = 24 * 60 * 60 * 1000;
export const MAX_GROUP_TOPICS = 100;
/** Of all a group's topics together. */
export const MAX_GROUP_PARTITIONS = 4096;

type ReadOptions = Pick<ReadRequest, "waitMs" | "maxRecords" | "maxBytes" | "isolation" | "onGap">;

/** With neither `cursor` nor `session`, a poll joins. */
export interface PollRequest extends ReadOptions {
  /** Commits the batch that came with it, unless `commit` is false, and reads on after it. */
  readonly cursor?: string;
  /** Alone, it commits nothing and reads again from the committed offsets. */
  readonly session?: string;
  readonly member?: string;
  /** A random word per process, so that a repeated join is no takeover. */
  readonly instance?: string;
  /** Needed to join. After that it and the timeouts stay as they are unless they are sent. */
  readonly topics?: readonly string[];
  /** Where to start in a topic that is new to the group: `earliest`, `latest`, or a time. */
  readonly from?: TimeInput;
  readonly sessionTimeoutMs?: number;
  readonly processingTimeoutMs?: number;
  /** On joining. The member then polls with `session`, and only transactions commit for it. */
  readonly transactional?: boolean;
  /** If false, the poll commits nothing and hands nothing over. */
  readonly commit?: boolean;
  /** Left out of this poll. */
  readonly pause?: readonly TopicPartition[];
}

/** `waiting` is for another member to hand over. `standby` has no partition to expect. */
export type MemberState = "active" | "waiting" | "standby";

/** A member's place in its group, which is also the answer to a heartbeat. */
export interface Standing {
  readonly state: MemberState;
  readonly assigned: readonly TopicPartition[];
  /** Those of `assigned` that are wanted back. They are delivered until they are released. */
  readonly revoking: readonly TopicPartition[];
}

export interface NotCommitted extends TopicPartition {
  readonly reason: "reassigned" | "seek" | "store_unavailable";
}

/** What a poll's answer holds beside its records. */
export interface PollProgress extends Omit<ReadProgress, "done">, Standing {
  readonly member: string;
  readonly session: string;
  readonly notCommitted: readonly NotCommitted[];
  /**
   * Those of `assigned` that do not go on from the cursor sent, but from the group's offset: they
   * are newly assigned, or were sought. Work that is left from before must not be committed.
   */
  readonly reset: readonly TopicPartition[];
}

/** A poll answers in a read's envelope, with more in its head. */
export function decodePollEnvelope(body: Uint8Array) {
  return decodeReadEnvelope(body) as ReadEnvelope<Uint8Array> & PollProgress;
}

export interface PartitionOffset extends TopicPartition {
  /** The next to read. */
  readonly offset: number;
}

export interface CommitRequest {
  readonly cursor: string;
  /** Commits these and no others, each no further than the cursor. */
  readonly offsets?: readonly PartitionOffset[];
  /** Handed over once the commit is stored. */
  readonly release?: readonly TopicPartition[];
}

export interface HeartbeatRequest {
  readonly session: string;
}

export interface LeaveRequest extends HeartbeatRequest {
  readonly cursor?: string;
  readonly offsets?: readonly PartitionOffset[];
}

/** The answer to a commit or a leave. When a commit fails, the list stands beside `error`. */
export interface CommitResult {
  readonly notCommitted: readonly NotCommitted[];
}

export type SeekTarget =
  | "earliest"
  | "latest"
  | { readonly offset: number }
  /** By when the broker appended the records. */
  | { readonly time: TimeInput }
  /** By the records' own timestamps, which a copy from another system keeps. */
  | { readonly timestamp: TimeInput }
  | { readonly cursor: string };

export interface SeekRequest {
  readonly topic: string;
  /** By default, every partition. */
  readonly partition?: number;
  readonly to: SeekTarget;
  readonly dryRun?: boolean;
  /** The `offsets` of a dry run. The seek then makes exactly those moves, or none. */
  readonly expected?: readonly ExpectedMove[];
  /** With `expected`: the group may have read on since. A skip never takes it back. */
  readonly allowProgress?: boolean;
}

export interface ExpectedMove extends PartitionOffset {
  /** Where the group was at the dry run. */
  readonly previous: number | null;
}

export interface SeekResult {
  readonly dryRun: boolean;
  /** Present if there was no such group before. */
  readonly created?: true;
  readonly offsets: readonly (PartitionOffset & { readonly previous: number | null })[];
}

/** Kafka's two ways of forming a group. */
export type KafkaProtocol = "classic" | "consumer";

export interface GroupSummary {
  readonly name: string;
  /** Present if Kafka's clients were the last to use it. */
  readonly kafkaProtocol?: KafkaProtocol | undefined;
  /** Those in which it has offsets. */
  readonly topics: readonly string[];
  readonly memberCount: number;
}

export interface GroupList {
  readonly groups: readonly GroupSummary[];
  /** Present while there are more: send it as `after`. */
  readonly next?: string;
}

export interface MemberStatus extends Standing {
  readonly member: string;
  readonly topics: readonly string[];
  /** `null` if it has not polled since the coordinator changed. */
  readonly lastPollAt: number | null;
}

export interface OffsetStatus extends TopicPartition {
  /** The next offset to read. */
  readonly committed: number;
  readonly committedAt: number;
  /** These three are `null` while the partition cannot be read. */
  readonly endOffset: number | null;
  readonly lag: number | null;
  /** The age of the oldest record that is not committed, or 0. */
  readonly lagMs: number | null;
  readonly member: string | null;
  /** The gap that a poll from `committed` meets. */
  readonly gap?: Gap;
  /** Where an open transaction holds back the partition's readers. `lag` ends there. */
  readonly openTransactionOffset?: number;
  /** The Kafka client's transaction that does so, or that has an offset pending here. */
  readonly transaction?: TransactionStatus | undefined;
  /** A lost range that Kafka's clients went past, since they cannot be told of one. A seek clears it. */
  readonly skipped?: (Gap & { readonly at: number }) | undefined;
  /** The topic has grown, and nothing is delivered until this partition's older records are done. */
  readonly waitsFor?: number | undefined;
}

export interface GroupDescription {
  readonly name: string;
  readonly kafkaProtocol?: KafkaProtocol | undefined;
  /** A broker's id. */
  readonly coordinator: string;
  readonly lag: number;
  readonly members: readonly MemberStatus[];
  readonly offsets: readonly OffsetStatus[];
}
