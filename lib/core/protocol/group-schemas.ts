// Requests under /v1/groups. As in request-schemas.ts, each error text completes the sentence
// "The field must be …".
import { z } from "zod";
import {
  type CommitRequest,
  DEFAULT_POLL_RECORDS,
  DEFAULT_PROCESSING_TIMEOUT_MS,
  DEFAULT_SESSION_TIMEOUT_MS,
  type HeartbeatRequest,
  LEAST_GROUP_TIMEOUT_MS,
  type LeaveRequest,
  MAX_GROUP_PARTITIONS,
  MAX_GROUP_TOPICS,
  MOST_GROUP_TIMEOUT_MS,
  type PollRequest,
  type SeekRequest,
} from "./groups.ts";
import { MAX_PARTITIONS, MAX_READ_RECORDS } from "./limits.ts";
import { NAME_PATTERN, NAME_RULE } from "./names.ts";
import {
  flag,
  integer,
  nameSchema,
  nestedObject,
  readOptionsShape,
  startSchema,
  timeSchema,
} from "./request-schemas.ts";

const cursor = z.string("a string, as a poll returned it");
const session = z.string("a string, as a poll returned it");
const timeoutMs = integer(LEAST_GROUP_TIMEOUT_MS, MOST_GROUP_TIMEOUT_MS);

const TOPICS = `a list of 1 to ${MAX_GROUP_TOPICS} names, each of ${NAME_RULE}`;
const topics = z.array(z.string(TOPICS).regex(NAME_PATTERN), TOPICS).min(1).max(MAX_GROUP_TOPICS);

function partitionShape(list: string) {
  const topic = `${list}, each "topic" a name of ${NAME_RULE}`;
  const partition = `${list}, each "partition" an integer from 0 to ${MAX_PARTITIONS - 1}`;
  return {
    topic: z.string(topic).regex(NAME_PATTERN),
    partition: z.int(partition).min(0).lt(MAX_PARTITIONS),
  };
}

const PARTITIONS = `a list of at most ${MAX_GROUP_PARTITIONS} {"topic", "partition"}`;
const partitions = z
  .array(nestedObject(partitionShape(PARTITIONS), PARTITIONS), PARTITIONS)
  .max(MAX_GROUP_PARTITIONS);

const OFFSETS = `a list of at most ${MAX_GROUP_PARTITIONS} {"topic", "partition", "offset"}`;
const offset = z.int(`${OFFSETS}, each "offset" an integer from 0`).min(0);
const offsets = z
  .array(nestedObject({ ...partitionShape(OFFSETS), offset }, OFFSETS), OFFSETS)
  .max(MAX_GROUP_PARTITIONS)
  .describe("Commits only these, each the next offset to read and no further than the cursor.");

export const pollSchema = z.strictObject({
  cursor: cursor.optional().describe("Commits the last poll's records, and reads on after them."),
  session: session.optional().describe("Alone, it reads again from the committed offsets."),
  member: nameSchema.optional().describe("A join takes over this name and its partitions."),
  instance: z
    .string("a string of 1 to 128 printable ASCII characters")
    .regex(/^[ -~]{1,128}$/)
    .optional()
    .describe("A random word per process, so that a repeated join is no takeover."),
  topics: topics.optional().describe("Needed to join."),
  from: startSchema.default("earliest").describe("Where to start in a topic new to the group."),
  sessionTimeoutMs: timeoutMs
    .optional()
    .describe(`How long the member may be silent. It joins with ${DEFAULT_SESSION_TIMEOUT_MS}.`),
  processingTimeoutMs: timeoutMs
    .optional()
    .describe(`The most between two polls. It joins with ${DEFAULT_PROCESSING_TIMEOUT_MS}.`),
  transactional: flag
    .optional()
    .describe("On joining. Only transactions may then commit its cursors."),
  commit: flag.default(true).describe("If false, nothing is committed or handed over."),
  pause: partitions.default([]).describe("Left out of this poll."),
  maxRecords: integer(1, MAX_READ_RECORDS).default(DEFAULT_POLL_RECORDS),
  ...readOptionsShape,
}) satisfies z.ZodType<PollRequest>;

export const commitSchema = z.strictObject({
  cursor,
  offsets: offsets.optional(),
  release: partitions.optional().describe("Handed over once the commit is stored."),
}) satisfies z.ZodType<CommitRequest>;

export const heartbeatSchema = z.strictObject({ session }) satisfies z.ZodType<HeartbeatRequest>;

export const leaveSchema = z.strictObject({
  session,
  cursor: cursor.optional().describe("Without it, nothing is committed."),
  offsets: offsets.optional(),
}) satisfies z.ZodType<LeaveRequest>;

const TARGET =
  '"earliest", "latest", {"offset": an integer from 0}, {"time": epoch milliseconds or ISO 8601}, {"timestamp": the same} or {"cursor": from a read without a group}';

const MOVES = `the "offsets" of a dry run: a list of at most ${MAX_PARTITIONS} {"topic", "partition", "offset", "previous"}`;
const movedOffset = z.int(MOVES).min(0);
const move = nestedObject(
  { ...partitionShape(MOVES), offset: movedOffset, previous: movedOffset.nullable().default(null) },
  MOVES,
);

export const seekSchema = z.strictObject({
  topic: nameSchema,
  partition: integer(0, MAX_PARTITIONS - 1)
    .optional()
    .describe("By default, every partition."),
  to: z.union(
    [
      z.enum(["earliest", "latest"]),
      nestedObject({ offset: z.int(TARGET).min(0) }, TARGET),
      nestedObject({ time: timeSchema }, TARGET),
      nestedObject({ timestamp: timeSchema }, TARGET),
      nestedObject({ cursor: z.string(TARGET) }, TARGET),
    ],
    TARGET,
  ),
  dryRun: flag.default(false),
  expected: z
    .array(move, MOVES)
    .max(MAX_PARTITIONS)
    .optional()
    .describe("The `offsets` of a dry run. Exactly those moves are made, or none."),
  allowProgress: flag.default(false).describe("With `expected`: the group may have read on since."),
}) satisfies z.ZodType<SeekRequest>;
