// What each group operation takes and gives, for the OpenAPI document.
import { z } from "zod";
import * as requests from "#core/protocol/group-schemas.ts";
import type * as Wire from "#core/protocol/groups.ts";
import { nameSchema, pageSchema } from "#core/protocol/request-schemas.ts";
import {
  count,
  deletionSchema,
  gapSchema,
  groupIdSchema,
  readPageSchema,
  topicPartitionSchema,
  transactionStatusSchema,
} from "#core/protocol/response-schemas.ts";

const partitions = z.array(topicPartitionSchema);

const standing = z.object({
  state: z.enum(["active", "waiting", "standby"]),
  assigned: partitions,
  revoking: partitions.describe("Wanted back. They are delivered until they are released."),
}) satisfies z.ZodType<Wire.Standing>;

const commitResult = z.object({
  notCommitted: z.array(
    topicPartitionSchema.extend({ reason: z.enum(["reassigned", "seek", "store_unavailable"]) }),
  ),
}) satisfies z.ZodType<Wire.CommitResult>;

const pollPage = readPageSchema.omit({ done: true }).extend({
  session: z.string().describe("Send it with a heartbeat or a leave."),
  member: nameSchema,
  ...standing.shape,
  ...commitResult.shape,
  reset: partitions.describe("Read from the group's offset, and not on from the cursor sent."),
}) satisfies z.ZodType<Wire.PollProgress>;

export const seekResult = z.object({
  dryRun: z.boolean(),
  created: z.literal(true).optional().describe("Present if there was no such group before."),
  offsets: z.array(topicPartitionSchema.extend({ offset: count, previous: count.nullable() })),
}) satisfies z.ZodType<Wire.SeekResult>;

const kafkaProtocol = z
  .enum(["classic", "consumer"])
  .optional()
  .describe("Present if Kafka's clients were the last to use the group.");

/** A Kafka client chooses its member's id, and the leader of a classic group what each is assigned. */
const anyPartitions = z.array(z.object({ topic: z.string(), partition: z.int() }));

const groupList = z.object({
  groups: z.array(
    z.object({
      name: groupIdSchema,
      kafkaProtocol,
      topics: z.array(nameSchema),
      memberCount: count,
    }),
  ),
  next: z.string().optional().describe("Present while there are more. Send it as `after`."),
}) satisfies z.ZodType<Wire.GroupList>;

const groupDescription = z.object({
  name: groupIdSchema,
  kafkaProtocol,
  coordinator: z.string().describe("A broker's id."),
  lag: count.describe("The sum over the partitions whose lag is known."),
  members: z.array(
    standing.extend({
      member: z.string(),
      topics: z.array(z.string()),
      assigned: anyPartitions,
      lastPollAt: count
        .nullable()
        .describe(
          "Or a Kafka member's last heartbeat. `null` if none since the coordinator changed.",
        ),
    }),
  ),
  offsets: z.array(
    topicPartitionSchema.extend({
      committed: count.describe("The next offset to read."),
      committedAt: count,
      endOffset: count.nullable(),
      lag: count.nullable(),
      lagMs: count.nullable().describe("The age of the oldest record that is not committed."),
      member: z.string().nullable(),
      gap: gapSchema.optional().describe("The gap that a poll from `committed` meets."),
      openTransactionOffset: count
        .optional()
        .describe("Where an open transaction holds readers back. `lag` ends there."),
      transaction: transactionStatusSchema
        .optional()
        .describe(
          "The Kafka client's transaction that does so, or that has an offset pending here.",
        ),
      skipped: gapSchema
        .extend({ at: count })
        .optional()
        .describe("A lost range that Kafka's clients went past, and when. A seek clears it."),
      waitsFor: count
        .optional()
        .describe("The ancestor whose older records must be committed first."),
    }),
  ),
}) satisfies z.ZodType<Wire.GroupDescription>;

export const GROUP_CONTRACTS = {
  poll: {
    summary: "Join a group, commit the last batch and read the next",
    body: requests.pollSchema,
    answer: pollPage,
    batchesIn: "answer",
  },
  commit: {
    summary: "Commit a cursor or part of it, and hand partitions over",
    body: requests.commitSchema,
    answer: commitResult,
  },
  heartbeat: {
    summary: "Keep a member's partitions during slow work",
    body: requests.heartbeatSchema,
    answer: standing,
  },
  leave: { summary: "Leave a group", body: requests.leaveSchema, answer: commitResult },
  seek: { summary: "Move a group's offsets", body: requests.seekSchema, answer: seekResult },
  listGroups: { summary: "List groups", query: pageSchema, answer: groupList },
  describeGroup: { summary: "Get a group's members, offsets and lag", answer: groupDescription },
  deleteGroup: { summary: "Delete a group and its offsets", answer: deletionSchema },
} as const;

/** The names under which generated clients will know these shapes. */
export const GROUP_SCHEMAS = {
  PollRequest: requests.pollSchema,
  PollPage: pollPage,
  CommitRequest: requests.commitSchema,
  CommitResult: commitResult,
  HeartbeatRequest: requests.heartbeatSchema,
  Standing: standing,
  LeaveRequest: requests.leaveSchema,
  SeekRequest: requests.seekSchema,
  SeekResult: seekResult,
  GroupList: groupList,
  GroupDescription: groupDescription,
};
