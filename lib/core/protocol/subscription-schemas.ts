// Requests under /v1/subscriptions. As in request-schemas.ts, each error text completes the sentence
// "The field must be …".
import * as z from "zod";
import { seekSchema } from "./group-schemas.ts";
import { MAX_PARTITIONS } from "./limits.ts";
import { NAME_PATTERN } from "./names.ts";
import {
  flag,
  integer,
  nameSchema,
  nestedObject,
  oneOf,
  readOptionsShape,
  startSchema,
} from "./request-schemas.ts";
import {
  DEFAULT_RECEIVE_RECORDS,
  LEAST_LEASE_MS,
  MAX_PUSH_CONCURRENCY,
  MAX_RECEIPTS,
  MAX_RECEIVE_RECORDS,
  MAX_SUBSCRIPTION_NAME_LENGTH,
  MOST_LEASE_MS,
  MOST_RETRY_DELAY_MS,
  type NewSubscription,
  type ReceiveRequest,
  type RedriveRequest,
  type Settlement,
  type SubscriptionPatch,
} from "./subscriptions.ts";

export const RECEIPT_PATTERN = /^[0-9a-z]{1,16}(-[0-9a-z]{1,10}){3}$/;

const leaseMs = integer(LEAST_LEASE_MS, MOST_LEASE_MS);

const BACKOFF = `{"firstMs", "mostMs"}, each an integer from 0 to ${MOST_RETRY_DELAY_MS}`;
const backoffMs = z.int(BACKOFF).min(0).max(MOST_RETRY_DELAY_MS).optional();

/** A name or an ARN, with or without a version or an alias. */
const FUNCTION_PATTERN =
  /^(arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:)?[\w-]{1,64}(:(\$LATEST|[\w-]{1,128}))?$/;
const PUSH = 'null, or {"lambda", "maxRecords", "concurrency"}';
const pushCount = (name: string, most: number) =>
  z.int(`${PUSH} with "${name}" an integer from 1 to ${most}`).min(1).max(most).optional();

const pushSchema = nestedObject(
  {
    lambda: z
      .string(`${PUSH} with "lambda" the name or ARN of a function`)
      .regex(FUNCTION_PATTERN)
      .optional(),
    maxRecords: pushCount("maxRecords", MAX_RECEIVE_RECORDS),
    concurrency: pushCount("concurrency", MAX_PUSH_CONCURRENCY),
  },
  PUSH,
);

export const subscriptionPatchSchema = z
  .strictObject({
    leaseMs: leaseMs.describe("How long a worker has a record. Running out counts as an attempt."),
    maxAttempts: integer(1, 1_000_000),
    backoff: nestedObject({ firstMs: backoffMs, mostMs: backoffMs }, BACKOFF).describe(
      "The wait before a retry doubles from `firstMs` to `mostMs`.",
    ),
    deadLetter: nameSchema.nullable().describe("A topic. `null` retries without end."),
    paused: flag,
    push: pushSchema
      .nullable()
      .describe("The function that the brokers invoke. It takes a `cluster` key."),
  })
  .partial() satisfies z.ZodType<SubscriptionPatch>;

const NAME = `a string of 1 to ${MAX_SUBSCRIPTION_NAME_LENGTH} letters, digits, ".", "_" or "-", and not "." or ".."`;

export const newSubscriptionSchema = z.strictObject({
  name: z.string(NAME).regex(NAME_PATTERN).max(MAX_SUBSCRIPTION_NAME_LENGTH),
  topic: nameSchema,
  from: startSchema.optional().describe("Where to start; by default `earliest`."),
  ordering: oneOf("key", "none").optional(),
  ...subscriptionPatchSchema.shape,
}) satisfies z.ZodType<NewSubscription>;

function settlementShape(where: string) {
  const list = (name: string, items: string) =>
    `${where.replace("%", name)}a list of at most ${MAX_RECEIPTS} ${items}`;
  const receipt = (expected: string) =>
    z.string(expected).regex(RECEIPT_PATTERN, `${expected}, each receipt as a receive returned it`);
  const error = (expected: string) => z.string(`${expected}, each "error" a string`).nullish();
  const timeMs = (expected: string, name: string, least: number, most: number) =>
    z
      .int(`${expected}, each "${name}" an integer from ${least} to ${most}`)
      .min(least)
      .max(most)
      .nullish();
  const listOf = <Item extends z.ZodType>(item: Item, expected: string) =>
    z.array(item, expected).max(MAX_RECEIPTS).optional();

  const ACKS = list("ack", "receipts");
  const RETRIES = list("retry", '{"receipt", "delayMs", "error"}');
  const REJECTS = list("reject", '{"receipt", "error"}');
  const EXTENDS = list("extend", '{"receipt", "leaseMs"}');
  const delayMs = timeMs(RETRIES, "delayMs", 0, MOST_RETRY_DELAY_MS);
  const newLeaseMs = timeMs(EXTENDS, "leaseMs", LEAST_LEASE_MS, MOST_LEASE_MS);
  return {
    ack: listOf(receipt(ACKS), ACKS).describe("These are done, and never come again."),
    retry: listOf(
      nestedObject({ receipt: receipt(RETRIES), delayMs, error: error(RETRIES) }, RETRIES),
      RETRIES,
    ).describe("These come again after `delayMs`, or else after the backoff."),
    reject: listOf(
      nestedObject({ receipt: receipt(REJECTS), error: error(REJECTS) }, REJECTS),
      REJECTS,
    ).describe("These become dead letters at once."),
    extend: listOf(
      nestedObject({ receipt: receipt(EXTENDS), leaseMs: newLeaseMs }, EXTENDS),
      EXTENDS,
    ).describe("These are leased for `leaseMs` from now."),
  };
}

export const settleSchema = z.strictObject(settlementShape("")) satisfies z.ZodType<Settlement>;

const SETTLE = 'an object with "ack", "retry", "reject" or "extend"';

export const receiveSchema = z.strictObject({
  maxRecords: integer(1, MAX_RECEIVE_RECORDS).default(DEFAULT_RECEIVE_RECORDS),
  waitMs: readOptionsShape.waitMs,
  leaseMs: leaseMs.optional().describe("By default, the subscription's."),
  onGap: readOptionsShape.onGap,
  settle: nestedObject(settlementShape('an object whose "%" is '), SETTLE)
    .optional()
    .describe("Carried out first, as a call to `settle` would be."),
}) satisfies z.ZodType<ReceiveRequest>;

const LETTERS = `a list of at most ${MAX_RECEIPTS} {"partition", "offset"} of the dead-letter topic`;

export const redriveSchema = z.strictObject({
  letters: z
    .array(
      nestedObject(
        { partition: z.int(LETTERS).min(0).lt(MAX_PARTITIONS), offset: z.int(LETTERS).min(0) },
        LETTERS,
      ),
      LETTERS,
    )
    .max(MAX_RECEIPTS)
    .optional()
    .describe("By default, all that have not been redriven."),
}) satisfies z.ZodType<RedriveRequest>;

export const subscriptionSeekSchema = seekSchema.pick({ partition: true, to: true, dryRun: true });
