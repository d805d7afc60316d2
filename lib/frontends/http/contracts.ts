// What each operation takes and gives. The OpenAPI document is made from this.
import type { z } from "zod";
import { countRequestSchema, countResultSchema } from "#core/protocol/count-schemas.ts";
import * as keys from "#core/protocol/key-schemas.ts";
import {
  newRecordSchema,
  produceSchema,
  transactionSchema,
} from "#core/protocol/record-schemas.ts";
import { recoveryOptionsSchema, recoveryReportSchema } from "#core/protocol/recovery-schemas.ts";
import * as requests from "#core/protocol/request-schemas.ts";
import * as responses from "#core/protocol/response-schemas.ts";
import type { OperationName } from "#core/protocol/routes.ts";
import { truncationRequestSchema, truncationSchema } from "#core/protocol/truncation-schemas.ts";
import { GROUP_CONTRACTS, GROUP_SCHEMAS } from "./group-contracts.ts";
import type { InputSchema } from "./input.ts";
import { SUBSCRIPTION_CONTRACTS, SUBSCRIPTION_SCHEMAS } from "./subscription-contracts.ts";

export interface Contract {
  readonly summary: string;
  readonly query?: InputSchema;
  /** What the optional header `Idempotency-Key` does, if anything. */
  readonly idempotencyKey?: string;
  readonly body?: z.ZodType;
  /** The body of a success. */
  readonly answer?: z.ZodType | "text";
  /** What each successful status means, if there is more to say than "200". */
  readonly statuses?: Readonly<Record<number, string>>;
  /** Where the client library uses whole batches in place of JSON. */
  readonly batchesIn?: "body" | "answer";
}

const read = { answer: responses.readPageSchema, batchesIn: "answer" } as const;

export const CONTRACTS: Record<OperationName, Contract> = {
  produce: {
    summary: "Write records, and answer once every in-sync replica has synced them",
    idempotencyKey: "Makes a repeat of the identical request safe, within `dedupeWindowMs`.",
    body: produceSchema,
    answer: responses.producedSchema,
    batchesIn: "body",
  },
  transact: {
    summary: "Write to any topics and commit a consumer's position, all or nothing",
    idempotencyKey: "Names the transaction, in place of its `id`.",
    body: transactionSchema,
    answer: responses.transactedSchema,
  },
  listTransactions: {
    summary: "List the unfinished transactions of Kafka's clients",
    answer: responses.transactionListSchema,
  },
  read: { summary: "Read records, waiting for some", query: requests.readSchema, ...read },
  readByBody: {
    summary: "Read with a cursor too long for a URL",
    body: requests.readSchema,
    ...read,
  },
  countRecords: {
    summary: "Count the records in ranges of offsets",
    body: countRequestSchema,
    answer: countResultSchema,
  },
  createTopic: {
    summary: "Create a topic",
    body: requests.newTopicSchema,
    answer: responses.topicSchema,
    statuses: { 201: "Created, and writable", 200: "It exists with the same settings" },
  },
  listTopics: {
    summary: "List topics",
    query: requests.pageSchema,
    answer: responses.topicListSchema,
  },
  describeTopic: {
    summary: "Get a topic's settings and the state of its partitions",
    answer: responses.topicDescriptionSchema,
  },
  updateTopic: {
    summary: "Change a topic's settings",
    body: requests.topicPatchSchema,
    answer: responses.topicSchema,
  },
  deleteTopic: { summary: "Delete a topic and its records", answer: responses.deletionSchema },
  truncateTopic: {
    summary: "Remove a topic's records before a time or some offsets",
    body: truncationRequestSchema,
    answer: truncationSchema,
  },
  ...GROUP_CONTRACTS,
  ...SUBSCRIPTION_CONTRACTS,
  elect: {
    summary: "Bring an offline partition back, at the cost of records",
    body: requests.electionSchema,
    answer: responses.electionResultSchema,
  },
  recover: {
    summary: "Bring the cluster back after the loss of its table or its disks",
    body: recoveryOptionsSchema,
    answer: recoveryReportSchema,
  },
  drain: { summary: "Move every replica off a broker", answer: responses.brokerSchema },
  undrain: { summary: "Take back a drain", answer: responses.brokerSchema },
  cluster: {
    summary: "Get the brokers, and the partitions in trouble",
    answer: responses.clusterSchema,
  },
  throughput: {
    summary: "Get each broker's traffic over the last 15 minutes",
    answer: responses.throughputSchema,
  },
  describeCaller: { summary: "Get the grants of the key that is sent", answer: keys.callerSchema },
  connection: {
    summary: "Get the brokers' addresses and zones, and their certificate authority",
    answer: responses.connectionSchema,
  },
  createCallerToken: {
    summary: "Get a short-lived token for the API key that is sent",
    body: keys.tokenOptionsSchema,
    answer: keys.tokenSchema,
  },
  describeSigning: { summary: "Get the STS to sign a proof for", answer: keys.signingSchema },
  createToken: {
    summary: "Sign in as an IAM role, and get a short-lived token",
    body: keys.proofSchema,
    answer: keys.tokenSchema,
  },
  updateKey: { summary: "Change a key's quota", body: keys.keyPatchSchema, answer: keys.keySchema },
  createKey: {
    summary: "Create an API key",
    body: keys.newKeySchema,
    answer: keys.createdKeySchema,
    statuses: { 201: "Created, and working everywhere" },
  },
  listKeys: { summary: "List API keys", query: requests.pageSchema, answer: keys.keyListSchema },
  revokeKey: { summary: "Revoke an API key, within 30 seconds", answer: keys.revocationSchema },
  metrics: { summary: "Get one broker's metrics, for Prometheus", answer: "text" },
  health: { summary: "Ask whether this server can serve", answer: responses.healthSchema },
  openApi: { summary: "Get this document" },
};

/** The names under which generated clients will know these shapes. */
export const NAMED_SCHEMAS: Record<string, z.ZodType> = {
  NewRecord: newRecordSchema,
  ProduceRequest: produceSchema,
  Produced: responses.producedSchema,
  Transaction: transactionSchema,
  Transacted: responses.transactedSchema,
  TransactionStatus: responses.transactionStatusSchema,
  TransactionList: responses.transactionListSchema,
  Record: responses.storedRecordSchema,
  ReadRequest: requests.readSchema,
  ReadPage: responses.readPageSchema,
  Gap: responses.gapSchema,
  CountRequest: countRequestSchema,
  CountResult: countResultSchema,
  NewTopic: requests.newTopicSchema,
  TopicPatch: requests.topicPatchSchema,
  Topic: responses.topicSchema,
  TopicList: responses.topicListSchema,
  TopicDescription: responses.topicDescriptionSchema,
  TopicPartition: responses.topicPartitionSchema,
  Deletion: responses.deletionSchema,
  ...GROUP_SCHEMAS,
  ...SUBSCRIPTION_SCHEMAS,
  Election: requests.electionSchema,
  ElectionResult: responses.electionResultSchema,
  Recovery: recoveryOptionsSchema,
  RecoveryReport: recoveryReportSchema,
  Broker: responses.brokerSchema,
  Cluster: responses.clusterSchema,
  Throughput: responses.throughputSchema,
  Caller: keys.callerSchema,
  NewKey: keys.newKeySchema,
  Grant: keys.grantSchema,
  Key: keys.keySchema,
  CreatedKey: keys.createdKeySchema,
  KeyList: keys.keyListSchema,
  KeyPatch: keys.keyPatchSchema,
  Proof: keys.proofSchema,
  Signing: keys.signingSchema,
  TokenOptions: keys.tokenOptionsSchema,
  Token: keys.tokenSchema,
  Connection: responses.connectionSchema,
  Health: responses.healthSchema,
  Error: responses.errorSchema,
};
