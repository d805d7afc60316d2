import type { TopicPartition } from "./cluster.ts";

/** Epoch milliseconds, or ISO 8601. */
export type TimeInput = number | string;

/** The query of `GET …/records`, or the body of `POST …/read`. */
export interface ReadRequest {
  /** `earliest` (the default), `latest`, or a time. */
  readonly from?: TimeInput;
  readonly partition?: number;
  /** Needs `partition`. */
  readonly offset?: number;
  /** `end`, or a time that has passed. What was appended at that time is left out. */
  readonly until?: TimeInput;
  /** Continues a read. It takes the place of `from` and `offset`, and remembers the other two. */
  readonly cursor?: string;
  readonly waitMs?: number;
  readonly maxRecords?: number;
  readonly maxBytes?: number;
  readonly isolation?: "committed" | "uncommitted";
  readonly onGap?: "fail" | "skip";
}

/** Offsets that a reader can no longer get. `to` is exclusive. */
export interface Gap extends TopicPartition {
  readonly from: number;
  readonly to: number;
  readonly reason: "retention" | "unclean_election" | "damage" | "missed_deletes";
}

/** What a read's answer holds beside its records. */
export interface ReadProgress {
  readonly cursor: string;
  /** The records left to deliver. */
  readonly lag: number;
  /** Present under `until`. */
  readonly done?: boolean;
  /** Present when `onGap=skip` skipped some. */
  readonly gaps?: readonly Gap[];
}
