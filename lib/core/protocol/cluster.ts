import type { DiskFault } from "./vitals.ts";

export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

/** `impaired` is whatever else makes the controller prefer other brokers. */
export const BROKER_FAULTS = [
  "table_unavailable",
  "bucket_unavailable",
  "disk_full",
  "disk_sick",
  "clock_wrong",
  "impaired",
] as const;
export type BrokerFault = (typeof BROKER_FAULTS)[number];

export interface BrokerStatus {
  readonly id: string;
  readonly zone: string;
  readonly slot: string;
  readonly url: string;
  /** As `host:port`. Present if it serves Kafka's protocol. */
  readonly kafkaAddress?: string | undefined;
  readonly live: boolean;
  /** A drain is done when `replicas` reaches 0. */
  readonly draining: boolean;
  readonly replicas: number;
  readonly leaders: number;
  /** Present if it is live and has any. */
  readonly faults?: readonly BrokerFault[];
  /** Present while its disk is sick. The others then lead and replicate without it, where they can. */
  readonly diskFault?: DiskFault | undefined;
  /** Present while its machine's clock is wrong: how far that is ahead of the cluster's time. */
  readonly clockSkewMs?: number | undefined;
}

export interface ClusterStatus {
  readonly controller: string | null;
  readonly brokers: readonly BrokerStatus[];
  readonly underReplicated: readonly TopicPartition[];
  readonly offline: readonly TopicPartition[];
}

/** What an unclean election did, or in a dry run would do. */
export interface ElectionResult extends TopicPartition {
  readonly dryRun: boolean;
  readonly leader: string;
  /** Records below this offset are kept. Whatever was written from here on is lost. */
  readonly keptBelowOffset: number;
  /** The offset of the next record written. */
  readonly nextOffset: number;
}

/** Each list has a total for each interval, oldest first. */
export interface Traffic {
  /** Committed as a leader. */
  readonly writtenRecords: readonly number[];
  readonly writtenBytes: readonly number[];
  /** Of its answers to reads and polls. */
  readonly readBytes: readonly number[];
}

export interface BrokerThroughput extends Traffic {
  readonly id: string;
}

export interface Throughput {
  /** When the first interval began. */
  readonly from: number;
  readonly intervalMs: number;
  /** Those that answered. A broker counts from its last start. */
  readonly brokers: readonly BrokerThroughput[];
}

/** How to reach the brokers directly. Any key may ask. */
export interface ConnectionDetails {
  readonly brokers: readonly Pick<BrokerStatus, "url" | "zone" | "kafkaAddress">[];
  /** Of the authority behind the brokers' certificates, in PEM. `null` if they speak no TLS. */
  readonly certificate: string | null;
  /** Whether they take HTTP without TLS. */
  readonly plainHttp: boolean;
  /** It leads to some broker, and stays the same while they are replaced. */
  readonly privateUrl?: string | undefined;
  /** A function that does nothing, for `millrace doctor` to push to. */
  readonly probeFunction?: string | undefined;
}
