import type { Place } from "#core/protocol/cursor.ts";
import type { CursorEntry, GroupPartition, Session, Terms } from "#core/protocol/group-cursor.ts";
import type {
  CommitRequest,
  ExpectedMove,
  KafkaProtocol,
  MemberState,
  MemberStatus,
  NotCommitted,
  Standing,
} from "#core/protocol/groups.ts";
import type { LostRange } from "#core/protocol/state.ts";
import type { Attempt, TransactionOutcome } from "#core/protocol/transaction-state.ts";

/** A process that has no session yet. */
export interface Applicant extends Terms {
  readonly member: string;
  /** The server made the name up, so `instance` alone tells a repeated join. */
  readonly isAnonymous: boolean;
  readonly instance: string;
  readonly isTransactional: boolean;
}

/** A partition that a member holds. */
export interface PartitionGrant extends GroupPartition {
  readonly epoch: number;
  readonly committed: Place;
  readonly committedAtMs: number;
  readonly isRevoking: boolean;
  /** It cannot be read yet: a transaction may move its offset, or it waits for an ancestor. */
  readonly isPending: boolean;
}

export interface Assignment {
  readonly state: MemberState;
  readonly grants: readonly PartitionGrant[];
}

export interface SessionAssignment extends Assignment {
  readonly session: Session;
}

export interface PartitionPlace {
  readonly partition: number;
  readonly place: Place;
}

export interface StoredOffset extends GroupPartition {
  readonly committed: Place;
  readonly committedAtMs: number;
  readonly member: string | null;
  readonly waitsFor: number | undefined;
  /** The key of the transaction that has an offset pending. */
  readonly pendingUnder?: string | undefined;
  readonly skipped?: (LostRange & { readonly atMs: number }) | undefined;
}

/** The broker that claimed a group. Of two claims the one with the higher epoch holds. */
export interface Tenure {
  readonly group: string;
  readonly broker: string;
  readonly epoch: number;
}

interface InGroup {
  readonly group: string;
}

interface Committing extends InGroup {
  readonly session: Session;
  readonly entries: readonly CursorEntry[];
}

interface Committed {
  readonly notCommitted: readonly NotCommitted[];
}

type Nothing = Record<never, never>;

/**
 * The calls that only a group's coordinator answers. Each is safe to repeat.
 *
 * A broker that finds a group without a working coordinator claims it. Otherwise it answers a
 * retryable `not_coordinator`, with `details.tenure` if it knows who is.
 */
export interface CoordinatorCalls {
  /** The coordinator's part of a poll: joins, commits, hands over, and says what to read. */
  groupSync: {
    request: InGroup & {
      caller: Applicant | Session;
      from: "earliest" | "latest" | { timeMs: number };
      entries: readonly CursorEntry[];
      commit: boolean;
      /** The member has no work in flight that it could still commit. */
      handOver: boolean;
      pollId: string;
      /** The poll has been waiting. It gets no assignment if its member has since left or polled anew. */
      isResumed: boolean;
    };
    response: Committed & { assignment?: SessionAssignment };
  };
  /** Keeps a poll's member alive, and answers once the poll should sync again. */
  groupWatch: {
    request: InGroup & { incarnation: number; pollId: string; waitMs: number };
    response: Nothing;
  };
  groupCommit: { request: Committing & { release: readonly CursorEntry[] }; response: Committed };
  groupLeave: { request: Committing; response: Committed };
  groupHeartbeat: { request: InGroup & { session: Session }; response: Standing };
  /** Gives the offsets from before, in order. */
  groupSeek: {
    request: InGroup & {
      topic: string;
      topicId: string;
      places: readonly PartitionPlace[];
      dryRun: boolean;
      mayCreate: boolean;
      expected?: readonly ExpectedMove[] | undefined;
      allowProgress?: boolean | undefined;
    };
    response: {
      previous: readonly (number | null)[];
      /** The partitions that were left where they are. */
      overtaken?: readonly number[];
      created?: boolean;
    };
  };
  groupDescribe: {
    request: InGroup;
    response: {
      coordinator: string;
      kafkaProtocol?: KafkaProtocol | undefined;
      members: readonly MemberStatus[];
      offsets: readonly StoredOffset[];
    };
  };
  groupDelete: { request: InGroup; response: Nothing };
  groupPrepare: { request: Committing & { attempt: Attempt }; response: Nothing };
  groupEnd: {
    request: InGroup & { attempt: Attempt; outcome: TransactionOutcome };
    response: Nothing;
  };
}

/** With the calls that any broker answers. */
export interface GroupCalls extends CoordinatorCalls {
  /**
   * Stores a cursor's offsets as pending, if its partitions have neither moved nor had a commit
   * since it was made. It may be repeated. Only after a retryable failure can that help.
   */
  prepareOffsets: {
    request: InGroup & Pick<CommitRequest, "cursor" | "offsets"> & { attempt: Attempt };
    response: Nothing;
  };
  /** Durably applies or drops whatever the attempt has pending. A missing group counts as done. */
  endOffsets: CoordinatorCalls["groupEnd"];
  /** The caller asks to be relieved of a group. Gives the tenure that follows its own. */
  groupAdopt: { request: Tenure; response: Tenure };
  /** Tells who coordinates what, so that no broker needs the table to find a running group. */
  groupTenures: { request: { tenures: readonly Tenure[] }; response: Nothing };
}
