// What the package offers on every platform, beside the `Millrace` class.
export type { TruncateOptions } from "#client/admin.ts";
export { type Outcome, SendError, type SendTally } from "#client/errors.ts";
export type { GroupClient } from "#client/group/group-client.ts";
export type {
  BatchHandler,
  BatchOptions,
  Failure,
  HandlerContext,
  MemberOptions,
  RecordHandler,
  RunOptions,
  TransformOptions,
} from "#client/group/group-options.ts";
export type { MillraceOptions } from "#client/options.ts";
export type { ReadBatch, ReadOptions } from "#client/consumer/pages.ts";
export type { Position } from "#client/producer/receipt.ts";
export { type OutgoingRecord, RawJson } from "#client/producer/record-encoder.ts";
export type { StoredRecord } from "#client/consumer/stored-record.ts";
export type { StandardSchema } from "#client/standard-schema.ts";
export type { SeekOptions } from "#client/seek.ts";
export { type PushedRecord, recordsOf } from "#client/subscription/pushed-records.ts";
export type {
  NewSubscriptionOptions,
  RedriveOptions,
  SubscriptionClient,
} from "#client/subscription/subscription-client.ts";
export {
  RejectError,
  RetryError,
  type WorkContext,
  type WorkerOptions,
  type WorkFailure,
  type WorkHandler,
} from "#client/subscription/worker-options.ts";
export type { TopicClient } from "#client/topic-client.ts";
export type { MapOptions, MapSnapshot, TopicMap } from "#client/consumer/topic-map.ts";
export type {
  Transaction,
  TransactionOptions,
  TransactionResult,
} from "#client/group/transaction.ts";
export type { TransformHandler } from "#client/group/transformer.ts";
export type {
  BrokerStatus,
  ClusterStatus,
  ConnectionDetails,
  ElectionResult,
} from "#core/protocol/cluster.ts";
export type {
  GroupDescription,
  GroupSummary,
  SeekResult,
  SeekTarget,
} from "#core/protocol/groups.ts";
export type { CreatedKey, Grant, KeyDescription, NewKey, Quota } from "#core/protocol/keys.ts";
export type { PushEvent, PushRecord, PushReply } from "#core/protocol/push-event.ts";
export type { Gap } from "#core/protocol/reads.ts";
export type { RecoveryOptions, RecoveryReport } from "#core/protocol/recovery.ts";
export type {
  BlockedKey,
  Subscription,
  SubscriptionDescription,
  SubscriptionPatch,
} from "#core/protocol/subscriptions.ts";
export type {
  PartitionStatus,
  Topic,
  TopicDescription,
  TopicPatch,
  TopicSettings,
} from "#core/protocol/topics.ts";
export type { Token } from "#core/protocol/tokens.ts";
export type { TransactionList, TransactionStatus } from "#core/protocol/transactions.ts";
export type { Truncation, TruncationPoint } from "#core/protocol/truncation.ts";
export { MillraceError } from "#core/runtime/errors.ts";
