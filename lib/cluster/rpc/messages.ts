import type { BrokerFault, Traffic } from "#core/protocol/cluster.ts";
import type { Balance, Spending } from "#core/protocol/quotas.ts";
import type { InDoubt, LogSurvey } from "#core/protocol/recovery.ts";
import type { Sender } from "#core/protocol/sender.ts";
import type {
  EpochSpan,
  Heartbeat,
  Hint,
  Items,
  LostRange,
  PartitionId,
  TopicVersions,
} from "#core/protocol/state.ts";
import type {
  IdPart,
  Placement,
  RequestId,
  StateSnapshot,
  TierBounds,
} from "#core/protocol/tier-state.ts";
import type { Attempt, TransactionOutcome } from "#core/protocol/transaction-state.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import type { GroupCalls } from "./group-messages.ts";
import type { SubscriptionCalls } from "./subscription-messages.ts";

/** Batches, which travel beside a message's JSON and are never parsed on the way. */
export interface WithBatches {
  readonly batches: readonly Uint8Array[];
}

/** Names a partition, and the leader epoch that the caller believes it to be in. */
export interface InEpoch extends PartitionId {
  readonly epoch: number;
}

/** The state of its topic that a batch was checked and routed under. */
export interface Routing {
  readonly topicVersion: number;
  /** Absent where a Kafka client chose the partition. No seam holds such a batch back. */
  readonly partitionCount?: number | undefined;
}

/** Where a leader's batches go in a follower's log, and what the leader knows. */
export interface Push extends InEpoch {
  readonly previousEndOffset: number;
  readonly segmentOffset: number;
  readonly commitOffset: number;
  readonly tieredOffset: number;
}

/** A `MillraceError` as plain data. */
export interface ErrorData {
  readonly code: string;
  readonly message: string;
  readonly retryable: boolean;
  readonly details: Record<string, unknown>;
}

/** How far a partition can be read, as its leader sees it. */
export interface Bounds extends TierBounds {
  readonly epoch: number;
  readonly localStartOffset: number;
  /** Local data below this was sealed long ago, so reads of it take the cold lane. */
  readonly coldOffset: number;
  /** The high watermark: everything below is committed. It steps over a gap that it has reached. */
  readonly commitOffset: number;
  /** The last stable offset: below it every transaction is decided too. It steps likewise. */
  readonly stableOffset: number;
  /** The key of the open transaction that holds `stableOffset` back. */
  readonly heldBy?: string | undefined;
  /** Where the log ends. A position up to here is valid, and waits for the commit. */
  readonly endOffset: number;
  /**
   * False while a new leader holds records that its predecessor may have committed.
   * `commitOffset` is then only a lower bound: it is not "latest", and reaching it is not lag 0.
   */
  readonly settled: boolean;
  /** Of its topic, by which a reader can tell that it has missed a growth. */
  readonly partitionCount: number;
  /** What unclean elections and damage have lost, in order. */
  readonly gaps: readonly LostRange[];
  /** Why writes are refused, when they are. */
  readonly refusal?: string | undefined;
  /** If asked for. */
  readonly sizes?: { readonly localBytes: number; readonly tieredBytes: number };
  /** Given with the sizes: the local bytes that are not in the bucket yet. */
  readonly untieredBytes?: number;
  /** Given with the sizes, unless nothing was ever appended. */
  readonly lastAppendedAtMs?: number | undefined;
}

export type BoundsAnswer = { readonly bounds: Bounds } | { readonly error: ErrorData };

/** One partition's recent records, as its leader's sample has them. The counts are estimates. */
export interface KeyTraffic {
  readonly recordCount: number;
  readonly keyedCount: number;
  /** The distinct keys in the sample. */
  readonly keyCount: number;
  readonly busiest: readonly {
    /** A character for each byte. Anything past `MAX_HOT_KEY_BYTES` stands for the rest. */
    readonly key: string;
    /** How often the sample holds it. */
    readonly hits: number;
    readonly recordCount: number;
  }[];
}

type Nothing = Record<never, never>;

/**
 * Every call between Millrace's own processes.
 *
 * A broker that does not lead a partition answers a retryable `not_leader`. One that knows the
 * partition to be deleted answers `topic_deleted`. Newer items ride in an error's `details.items`.
 */
export interface Calls extends GroupCalls, SubscriptionCalls {
  /**
   * Appends one batch, which the caller has validated, and answers once it is committed.
   * A repeat under the same producer id and sequence gives the original's offset.
   *
   * An error with `details.written === "no"` proves that this call appended nothing. After any
   * other, only a repeat can tell. `stale_topic` means that the topic's settings have changed
   * since `topicVersion`, against which the batch was validated. `topic_grown` proves that the log
   * neither holds the batch nor ever will, since it was routed over too few partitions.
   */
  append: {
    request: InEpoch &
      WithBatches &
      Routing & {
        requestId?: RequestId | undefined;
        sender?: Sender | undefined;
        /** The batch adds its partition to its transaction. */
        joinsTransaction?: boolean | undefined;
      };
    response: Placement & { duplicate: boolean };
  };
  /**
   * Which of some dedupe ids the partition stored before its seam for a count, and where. Their
   * hashes travel back to back as one batch, and are given by their number in it.
   */
  findIds: {
    request: InEpoch & WithBatches & { partitionCount: number };
    response: { found: readonly (readonly [number: number, offset: number])[] };
  };
  /** Ends an attempt on one partition, and answers once the marker is committed. */
  mark: {
    request: InEpoch & {
      attempt: Attempt;
      outcome: TransactionOutcome;
      /** A Kafka client's next transaction has another epoch. Then only writes need a marker. */
      endsEpoch?: boolean | undefined;
    };
    response: { hadWrites: boolean };
  };
  /** Answers for each partition, in order. */
  bounds: {
    request: {
      partitions: readonly (InEpoch & { position?: number })[];
      /** Proves first that no newer leader exists, so that the answer cannot be stale. */
      confirm?: boolean;
      /** Waits this long for a commit beyond some `position`, or for one to settle or fail. */
      waitMs?: number;
      /** Waits for the last stable offset instead. */
      committedOnly?: boolean;
      withSizes?: boolean;
    };
    response: { answers: readonly BoundsAnswer[] };
  };
  /**
   * Gives checked, whole batches: the first that ends after `offset`, whatever its size, and more
   * while they fit `maxBytes` and start below `endOffset`. It may stop early at a segment's end.
   * `endOffset` must be known to be committed in `epoch`. Any replica that is reconciled in that
   * epoch and holds the offset answers; another fails with a retryable `replica_behind`.
   *
   * It leaves out markers, and aborted batches if asked, so it may give only a `nextOffset`.
   */
  fetch: {
    request: InEpoch & {
      offset: number;
      endOffset: number;
      maxBytes: number;
      committedOnly?: boolean;
    };
    response: WithBatches & { nextOffset: number };
  };
  /** Answers for each partition, in order, with what this broker took while it led. */
  keyTraffic: {
    request: { partitions: readonly PartitionId[] };
    response: { traffic: readonly KeyTraffic[] };
  };
  /** The first offset appended at or after a time, or the confirmed high watermark if none was. */
  seekTime: {
    /** For the end of a read, it first waits until all from before that time is committed. */
    request: InEpoch & { timeMs: number; isEnd?: boolean };
    response: { offset: number };
  };
  /** The first committed record whose own timestamp is at or after a time, or else the end. */
  seekTimestamp: {
    request: InEpoch & { timeMs: number };
    response: { offset: number };
  };

  /** Cuts a follower back to the last point that it shares with the leader's history. */
  reconcile: {
    request: InEpoch & {
      history: readonly EpochSpan[];
      /** The leader's credentials, so that a follower needs no table to accept it. */
      items: Items;
    };
    response: { endOffset: number };
  };
  /**
   * Has a reconciled follower drop its log, and go on from the end of what is tiered. It is sent
   * once for each part of the dedupe window, and takes effect with the last.
   */
  restart: {
    request: InEpoch & IdPart & { state: StateSnapshot };
    response: { endOffset: number };
  };
  /** Appends batches of one segment, perhaps none, and answers once they are synced. */
  push: { request: Push & WithBatches; response: Nothing };
  /** A push for each of many partitions, which take their batches in turn. Only failures are listed. */
  replicate: {
    request: WithBatches & { pushes: readonly (readonly [push: Push, batchCount: number])[] };
    response: { errors: readonly (readonly [index: number, error: ErrorData])[] };
  };
  /**
   * For a replica that is damaged at a position of a segment: this one's batches from there on, if
   * it has them in that epoch. One that is being repaired too gives its next sound ones.
   */
  copy: {
    request: InEpoch & { segmentOffset: number; offset: number; position: number };
    response: WithBatches & { position: number; isOpen: boolean };
  };
  /** How much of its log a replica would keep if it were elected uncleanly. */
  salvage: { request: PartitionId; response: { keptBelowOffset: number } };

  /** Only while the cluster needs recovery. It fails as `unavailable` until the broker is ready. */
  surveyDisk: { request: Nothing; response: { revision: number; logs: readonly LogSurvey[] } };
  /** Likewise. Gives the `attemptKey` of each that a log on the disk shows to be committed. */
  findCommits: {
    request: { doubts: readonly InDoubt[] };
    response: { committed: readonly string[] };
  };

  /** Both sides say how they are. */
  heartbeat: { request: Heartbeat; response: Heartbeat };
  /** What the broker has heard of an API key, for a peer that the table does not answer. */
  keyStatus: { request: { id: string }; response: { isRevoked: boolean } };
  /** To the broker that keeps the key's account. */
  spendQuota: { request: Spending; response: Balance };
  /** The broker's traffic in each interval from that time on. */
  throughput: { request: { fromMs: number }; response: Traffic };
  /** What the broker itself lacks. */
  faults: { request: Nothing; response: { faults: readonly BrokerFault[] } };
  /** What the broker knows of a topic, its partitions and the brokers, less what is `known`. */
  routes: { request: { name: string; known: TopicVersions | undefined }; response: Items };
  /** Once this is answered, the broker acts on these items or newer ones. */
  hint: { request: Hint; response: Nothing };
}

export type CallName = keyof Calls;
export type RequestOf<Name extends CallName> = Calls[Name]["request"];
export type ResponseOf<Name extends CallName> = Calls[Name]["response"];

export interface CallContext {
  /** Aborts when the caller cancels or disconnects. */
  readonly signal: CancelSignal;
  /** The call has crossed the network, where a batch can be corrupted. */
  readonly isRemote: boolean;
  /** Told once an append has its place in the log, which is before it is committed. */
  readonly onPlaced?: () => void;
}

export type Handlers = {
  readonly [Name in CallName]: (
    request: RequestOf<Name>,
    context: CallContext,
  ) => Promise<ResponseOf<Name>> | ResponseOf<Name>;
};
