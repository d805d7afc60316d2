// What a subscription knows. docs/formats.md says which of it is stored.
import type { Place } from "#core/protocol/cursor.ts";
import type { Gap } from "#core/protocol/reads.ts";
import type { PartitionId } from "#core/protocol/state.ts";
import type { RecordReader } from "#core/records/batch-reader.ts";
import type { Frontier, Turn } from "./frontier.ts";

/** A partition that records come from: one of the topic's, or part of the dead-letter topic's. */
export interface Source extends PartitionId {
  readonly id: number;
  readonly topic: string;
  /** The records that it covers are settled, pending, or in a backlog. */
  readonly frontier: Frontier;
  marks: Omit<Place, "offset">;
  readonly redrive?: Redrive | undefined;
}

/** Which of a partition's dead letters a redrive gives back. */
export interface Redrive {
  readonly endOffset: number;
  readonly atMs: number;
  readonly only?: readonly number[] | undefined;
  readonly except?: readonly number[] | undefined;
}

/** A record's bytes, for as long as they are in memory. */
export interface Body {
  read(): RecordReader | undefined;
}

/** A record of a source, as far as the subscription needs to know it. */
export interface Entry extends Turn {
  readonly appendedAtMs: number;
  /** A hash. It is 0 for a record that waits for no other. */
  readonly key: number;
  readonly body: Body | undefined;
}

export const STATUSES = ["ready", "leased", "lapsed", "retrying", "dying"] as const;

/** A `lapsed` record is ready, but its last holder may still settle it. */
export type Status = (typeof STATUSES)[number];

/** A record whose turn has come, until it is acknowledged or dead-lettered. */
export interface Pending {
  readonly id: number;
  readonly source: Source;
  readonly offset: number;
  readonly key: number;
  /** When it became due. */
  readonly sinceMs: number;
  status: Status;
  /** The end of its lease or its backoff. */
  untilMs: number;
  attempts: number;
  /** With the epoch that made it, this names its latest delivery. */
  deliveryNumber: number;
  deliveryEpoch: number;
  /** If that was an event with other records in it, the id of their first. Otherwise 0. */
  eventId: number;
  /** Of its last failure. It is empty if none was given, and absent if it has not failed. */
  error: string | undefined;
  body: Body | undefined;
}

/** The records of one key and one source that wait for their turn. Only their place is stored. */
export interface Backlog {
  readonly id: number;
  readonly source: Source;
  readonly key: number;
  /** They are those that the source's frontier covers, and this one does not. */
  readonly frontier: Frontier;
  count: number;
  endOffset: number;
  /** The first few, in order. */
  readonly next: Entry[];
  /** The rest lie at or above this. */
  unreadOffset: number;
  /** While a search is under way, they may also lie at or above this. */
  searchOffset?: number | undefined;
}

/** A key's records: one that is pending, and those behind it. */
export interface Line {
  head: Pending | undefined;
  /** Oldest first. */
  readonly backlogs: Backlog[];
}

/** A range of offsets that holds delayed records. Only their number is stored. */
export interface Block {
  readonly id: number;
  readonly source: Source;
  readonly startOffset: number;
  endOffset: number;
  count: number;
  /** None is due before this. */
  earliestDueMs: number;
  /** Those before this turn are in memory. Without it, all are. */
  unread: Turn | undefined;
  /** Rises each time that it is read again. */
  readCount: number;
}

/** A settled record that was handed out more than once. Only its last receipt is not stale. */
export interface Contested {
  readonly id: number;
  readonly deliveryNumber: number;
}

export interface DeadLetterLedger {
  readonly topic: string;
  readonly topicId: string;
  /** Written, and not redriven. */
  count: number;
  /** Where the topic's partitions ended before a write whose outcome is not yet recorded. */
  inDoubtFrom?: readonly number[] | undefined;
  /** By partition: all below an offset, and some beyond it. */
  redriven: Record<number, { readonly belowOffset: number; readonly offsets: readonly number[] }>;
}

/** All that is stored whole with every change. */
export interface Summary {
  nextId: number;
  /** Nothing is known any more of the deliveries of records below this id. */
  forgottenBelowId: number;
  /** Dead letters that a redrive has yet to come to. */
  redrivingCount: number;
  skipped?: (Gap & { readonly at: number }) | undefined;
}
