// These validate requests, and the OpenAPI document is made from them. Each field's error text
// completes the sentence "The field must be …".
import { z } from "zod";
import { parseIsoTime } from "../records/iso-time.ts";
import { quote } from "../runtime/quote.ts";
import {
  DEFAULT_READ_RECORDS,
  KIB,
  MAX_LIST_ITEMS,
  MAX_PARTITIONS,
  MAX_READ_RECORDS,
  MAX_RECORD_BYTES,
  MAX_REPLICAS,
  MAX_RESPONSE_BYTES,
  MAX_WAIT_MS,
  MIB,
} from "./limits.ts";
import { NAME_PATTERN, NAME_RULE } from "./names.ts";
import type { ReadRequest, TimeInput } from "./reads.ts";
import { expectedInsteadOf, isPlausibleEpochMs } from "../records/time-units.ts";
import { COMPRESSIONS, type NewTopic, type TopicPatch, type TopicSettings } from "./topics.ts";

export function integer(least: number, most = Number.MAX_SAFE_INTEGER) {
  return z.int(`an integer from ${least} to ${most}`).min(least).max(most);
}

export function oneOf<const Words extends readonly string[]>(...words: Words) {
  return z.enum(words, words.map((word) => `"${word}"`).join(" or "));
}

/** An object inside a request, whose error names any field that it should not have. */
export function nestedObject<Shape extends z.ZodRawShape>(shape: Shape, expected: string) {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `${expected}, with no field ${quote(issue.keys[0] ?? "")}`
        : expected,
  });
}

export const flag = z.boolean("true or false");

export const nameSchema = z.string(`a string of ${NAME_RULE}`).regex(NAME_PATTERN);

export const settingsSchema = z.strictObject({
  partitions: integer(1, MAX_PARTITIONS),
  replicas: integer(1, MAX_REPLICAS),
  minInSync: integer(1, MAX_REPLICAS).describe("The fewest replicas that must hold each write."),
  uncleanElection: flag.describe("Whether to lose records rather than stay offline."),
  maxRecordBytes: integer(1, MAX_RECORD_BYTES),
  compression: oneOf(...COMPRESSIONS),
  deletionProtection: flag,
  retentionMs: integer(1).nullable().describe("`null` is for ever."),
  retentionBytes: integer(1).nullable().describe("For each partition. `null` is no limit."),
  compact: flag,
  tombstoneRetentionMs: integer(0),
  minCompactionLagMs: integer(0).describe("How long compaction leaves a new record alone."),
  maxCompactionLagMs: integer(1)
    .nullable()
    .describe("By when a deleted or replaced value is erased. `null` is no deadline."),
  segmentBytes: integer(64 * KIB, 1024 * MIB),
  segmentMs: integer(1000),
  localRetentionMs: integer(0),
  dedupeWindowMs: integer(1),
  schema: z
    .record(z.string(), z.unknown(), "a JSON Schema, as an object, or null")
    .nullable()
    .describe("A JSON Schema that each value must fit. `null` is none."),
}) satisfies z.ZodType<TopicSettings>;

export const newTopicSchema = z.strictObject({
  name: nameSchema,
  ...settingsSchema.partial().shape,
}) satisfies z.ZodType<NewTopic>;

export const topicPatchSchema = settingsSchema
  .omit({ compact: true })
  .partial() satisfies z.ZodType<TopicPatch>;

export const pageSchema = z.strictObject({
  limit: integer(1, MAX_LIST_ITEMS).default(MAX_LIST_ITEMS),
  after: z.string("a string").optional().describe("The `next` of the page before."),
});

const TIME =
  'epoch milliseconds, or an ISO 8601 date or time with its zone, such as "2026-01-31T09:00:00Z"';
const START = `"earliest", "latest", ${TIME}`;
const END = `"end", ${TIME}`;

export function isoTime(error: string) {
  return z
    .string(error)
    .refine((text) => parseIsoTime(text) !== undefined, error)
    .describe("ISO 8601: a date, or a time with its zone.");
}

export function timeForms(error: string) {
  const epochMs = z
    .number(error)
    .refine(isPlausibleEpochMs, { error: ({ input }) => expectedInsteadOf(Number(input)) });
  return [
    epochMs.meta({
      type: "integer",
      minimum: 0,
      description: "Epoch milliseconds from 1980 to 2286, or 0.",
    }),
    isoTime(error),
  ] as const;
}

export const timeSchema = z.union(timeForms(TIME), TIME);
export const startSchema = z.union([z.enum(["earliest", "latest"]), ...timeForms(START)], START);

/** For a time that has passed its schema. */
export function toEpochMs(time: TimeInput): number {
  return typeof time === "number" ? time : (parseIsoTime(time) ?? NaN);
}

/** What a read and a group's poll have in common. */
export const readOptionsShape = {
  waitMs: integer(0, MAX_WAIT_MS).default(MAX_WAIT_MS).describe("How long to wait for a record."),
  maxBytes: integer(1, MAX_RESPONSE_BYTES)
    .default(MAX_RESPONSE_BYTES)
    .describe("Limits the records as sent, though never to none."),
  isolation: oneOf("committed", "uncommitted")
    .default("committed")
    .describe("`uncommitted` also shows open and aborted transactions."),
  onGap: oneOf("fail", "skip").default("fail").describe("What to do about records that are gone."),
};

export const readSchema = z.strictObject({
  from: startSchema.optional().describe("Where to start; by default `earliest`."),
  partition: integer(0, MAX_PARTITIONS - 1)
    .optional()
    .describe("Reads this partition alone."),
  offset: integer(0).optional().describe("Where to start in `partition`."),
  until: z
    .union([z.enum(["end"]), ...timeForms(END)], END)
    .optional()
    .describe(
      "Stops at what is committed at the first call, or before what was appended at a time.",
    ),
  cursor: z.string("a string").optional().describe("Continues the read that returned it."),
  maxRecords: integer(1, MAX_READ_RECORDS).default(DEFAULT_READ_RECORDS),
  ...readOptionsShape,
}) satisfies z.ZodType<ReadRequest>;

export const electionSchema = z.strictObject({
  unclean: z.literal(true, "true, to accept that the election can lose acknowledged records"),
  dryRun: flag.default(false),
});

export const noFieldsSchema = z.strictObject({});
