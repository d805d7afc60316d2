// What the API answers, for the OpenAPI document. The compiler holds each schema to its type, and
// tests hold real answers to the schemas.
import { z } from "zod";
import {
  BROKER_FAULTS,
  type BrokerStatus,
  type ClusterStatus,
  type ConnectionDetails,
  type ElectionResult,
  type Throughput,
} from "./cluster.ts";
import { ERROR_KINDS, type ErrorBody } from "./errors.ts";
import { MAX_NAME_LENGTH } from "./limits.ts";
import type { ProduceResponse } from "./produce.ts";
import type { Gap, ReadProgress } from "./reads.ts";
import { nameSchema, settingsSchema } from "./request-schemas.ts";
import type { Topic, TopicDescription, TopicList } from "./topics.ts";
import type { TransactionList, TransactionStatus } from "./transactions.ts";
import { DISK_FAULTS } from "./vitals.ts";

export const count = z.int().min(0);
export const timeMs = count.describe("Epoch milliseconds.");
const brokerId = z.string().describe("A broker's id.");

export const groupIdSchema = z
  .string()
  .min(1)
  .max(MAX_NAME_LENGTH)
  .describe("A name, or for a Kafka client's group any text without control characters.");

export const topicPartitionSchema = z.object({ topic: nameSchema, partition: count });

const anyPartitionSchema = topicPartitionSchema.extend({
  topic: z
    .string()
    .describe("A topic's name, or `subscription:<name>` for a subscription's state."),
});

export const topicSchema = z.object({
  name: nameSchema,
  id: z.string().describe("Differs from that of any earlier topic with the same name."),
  earlierPartitions: z.array(count).optional().describe("The counts that it has grown from."),
  managedBy: z.string().optional().describe("The CloudFormation stack that declares it."),
  resizing: z.literal(true).optional().describe("Present while `replicas` is being changed."),
  kafkaConfigs: z
    .record(z.string(), z.string())
    .optional()
    .describe("Configs as a Kafka client last gave them. The settings are what counts."),
  ...settingsSchema.shape,
}) satisfies z.ZodType<Topic>;

export const topicListSchema = z.object({
  topics: z.array(topicSchema),
  next: z.string().optional().describe("Present while there are more. Send it as `after`."),
}) satisfies z.ZodType<TopicList>;

const base64 = z.string().meta({ contentEncoding: "base64" });

const hotKeySchema = z.object({
  key: z.string().optional().describe("Absent if there is a `keyBase64`."),
  keyBase64: base64.optional(),
  truncated: z.literal(true).optional().describe("Only the key's beginning is shown."),
  share: z.number().min(0).max(1).describe("Of the partition's recent records."),
});

const partitionStatusSchema = z.object({
  partition: count,
  leader: brokerId.nullable(),
  leaderUrl: z.string().nullable(),
  leaderEpoch: count,
  replicas: z.array(brokerId),
  isr: z.array(brokerId).describe("The replicas that are in sync."),
  startOffset: count.nullable().describe("The first that can be read."),
  localStartOffset: count.nullable().describe("The first on the leader's disk."),
  tieredOffset: count.nullable().describe("Everything below is in the bucket."),
  endOffset: count.nullable().describe("The next to be committed."),
  hotKeys: z.array(hotKeySchema).describe("Empty for a caller that may not read the topic."),
  localBytes: count.nullable().describe("On the leader's disk."),
  tieredBytes: count.nullable().describe("In the bucket. Some may be local too."),
  untieredBytes: count.nullable().describe("Local, and not in the bucket yet."),
  lastAppendedAt: count.nullable().describe("No record below `endOffset` was appended later."),
  offline: z.string().optional().describe("Why the partition takes no writes, if it takes none."),
});

export const topicDescriptionSchema = topicSchema.extend({
  status: z.array(partitionStatusSchema),
}) satisfies z.ZodType<TopicDescription>;

export const deletionSchema = z.object({ name: z.string(), deleted: z.literal(true) });

const resultsSchema = z.array(
  z.union([
    z.object({ partition: count, offset: count, duplicate: z.literal(true).optional() }),
    z.object({ error: z.object({ code: z.string(), written: z.enum(["no", "unknown"]) }) }),
  ]),
);

export const producedSchema = z.object({
  results: resultsSchema.describe("In the order of the request."),
}) satisfies z.ZodType<ProduceResponse>;

export const transactedSchema = z.object({
  state: z.literal("committed"),
  results: resultsSchema.optional().describe("In the order of the request. A duplicate has none."),
  duplicate: z.literal(true).optional().describe("It was committed before, and wrote nothing now."),
});

export const transactionStatusSchema = z.object({
  transactionalId: z.string(),
  keyName: z.string().describe("The name of the producer's API key. Empty where none is required."),
  state: z.enum(["open", "committing", "aborting"]),
  startedAt: timeMs,
  timeoutMs: count.describe("It is aborted if it is still open so long after its start."),
  topics: z
    .array(z.object({ name: nameSchema, partitions: z.array(count) }))
    .describe("Where it may have written, of the topics that the caller may describe."),
  groups: z.array(groupIdSchema).describe("Whose offsets it may move, likewise."),
}) satisfies z.ZodType<TransactionStatus>;

export const transactionListSchema = z.object({
  transactions: z.array(transactionStatusSchema).describe("The oldest first."),
  total: count.describe("Counts also the younger ones for which the answer had no room."),
}) satisfies z.ZodType<TransactionList>;

const headerPartSchema = z.union([z.string(), z.object({ base64 })]);

export const storedRecordSchema = topicPartitionSchema.extend({
  offset: count,
  appendedAt: timeMs,
  timestamp: timeMs,
  key: z.string().nullable().optional().describe("Absent if there is a `keyBase64`."),
  keyBase64: base64.optional(),
  value: z.unknown().optional().describe("As it was written. Absent if there is a `valueBase64`."),
  valueBase64: base64.optional(),
  dedupeId: z.string().optional(),
  headers: z.array(z.tuple([headerPartSchema, headerPartSchema.nullable()])),
});

export const gapSchema = topicPartitionSchema.extend({
  from: count,
  to: count.describe("Exclusive."),
  reason: z.enum(["retention", "unclean_election", "damage", "missed_deletes"]),
}) satisfies z.ZodType<Gap>;

export const readPageSchema = z.object({
  records: z.array(storedRecordSchema),
  cursor: z.string().describe("Send it with the next read."),
  lag: count.describe("How many offsets are left to deliver. It is 0 only when none is."),
  done: z.boolean().optional().describe("Present under `until=end`."),
  gaps: z.array(gapSchema).optional().describe("What `onGap=skip` passed over."),
}) satisfies z.ZodType<ReadProgress>;

export const brokerSchema = z.object({
  id: brokerId,
  zone: z.string(),
  slot: z.string(),
  url: z.string(),
  kafkaAddress: z.string().optional().describe("As `host:port`, if it serves Kafka's protocol."),
  live: z.boolean(),
  draining: z.boolean(),
  replicas: count.describe("A drain is done when this reaches 0."),
  leaders: count,
  faults: z.array(z.enum(BROKER_FAULTS)).optional().describe("Present if a live broker has any."),
  diskFault: z.enum(DISK_FAULTS).optional().describe("Present while its disk is sick."),
  clockSkewMs: z.number().optional().describe("Present while its clock is wrong: how far ahead."),
}) satisfies z.ZodType<BrokerStatus>;

export const clusterSchema = z.object({
  controller: brokerId.nullable(),
  brokers: z.array(brokerSchema),
  underReplicated: z.array(anyPartitionSchema),
  offline: z.array(anyPartitionSchema),
}) satisfies z.ZodType<ClusterStatus>;

export const throughputSchema = z.object({
  from: count.describe("When the first interval began, in epoch milliseconds."),
  intervalMs: count,
  brokers: z
    .array(
      z.object({
        id: brokerId,
        writtenRecords: z.array(count).describe("Committed as a leader, in each interval."),
        writtenBytes: z.array(count),
        readBytes: z.array(count).describe("Of its answers to reads and polls."),
      }),
    )
    .describe("Those that answered. A broker counts from its last start."),
}) satisfies z.ZodType<Throughput>;

export const electionResultSchema = anyPartitionSchema.extend({
  dryRun: z.boolean(),
  leader: brokerId,
  keptBelowOffset: count.describe("Whatever was written from this offset on is lost."),
  nextOffset: count.describe("The offset of the next record written."),
}) satisfies z.ZodType<ElectionResult>;

export const connectionSchema = z.object({
  brokers: z.array(brokerSchema.pick({ url: true, zone: true, kafkaAddress: true })),
  certificate: z.string().nullable().describe("Of their authority, in PEM. `null` without TLS."),
  plainHttp: z.boolean(),
  privateUrl: z.string().optional(),
  probeFunction: z.string().optional(),
}) satisfies z.ZodType<ConnectionDetails>;

export const healthSchema = z.object({ status: z.literal("ok") });

export const errorSchema = z.object({
  error: z.object({
    code: z.string().meta({ examples: Object.keys(ERROR_KINDS) }),
    message: z.string().describe("The cause, and what to do."),
    retryable: z.boolean(),
  }),
  gaps: z.array(gapSchema).optional().describe("With the code `gap`."),
  results: resultsSchema.optional().describe("When a produce request failed on some partition."),
  notCommitted: z
    .array(topicPartitionSchema.extend({ reason: z.string() }))
    .optional()
    .describe("When a group's commit failed on some partition."),
}) satisfies z.ZodType<ErrorBody>;
