// What each subscription operation takes and gives, for the OpenAPI document.
import * as z from "zod";
import { nameSchema, pageSchema } from "#core/protocol/request-schemas.ts";
import {
  count,
  deletionSchema,
  gapSchema,
  storedRecordSchema,
} from "#core/protocol/response-schemas.ts";
import * as requests from "#core/protocol/subscription-schemas.ts";
import type * as Wire from "#core/protocol/subscriptions.ts";
import { seekResult } from "./group-contracts.ts";

const subscription = z.object({
  name: nameSchema,
  id: z.string(),
  topic: nameSchema,
  ordering: z.enum(["key", "none"]),
  leaseMs: count,
  maxAttempts: count,
  backoff: z.object({ firstMs: count, mostMs: count }),
  deadLetter: nameSchema.nullable(),
  paused: z.boolean(),
  push: z.object({ lambda: z.string(), maxRecords: count, concurrency: count }).optional(),
  managedBy: z.string().optional().describe("The CloudFormation stack that declares it."),
}) satisfies z.ZodType<Wire.Subscription>;

const subscriptionList = z.object({
  subscriptions: z.array(subscription),
  next: z.string().optional().describe("Present while there are more. Send it as `after`."),
}) satisfies z.ZodType<Wire.SubscriptionList>;

const blockedKey = z.object({
  key: z.string().optional(),
  keyBase64: z.string().optional(),
  partition: count,
  offset: count,
  attempts: count,
  waiting: count.describe("How many records are known to wait behind it."),
  retryAt: count.nullable().describe("`null` while a worker has it, or it is ready for one."),
  error: z.string().optional(),
}) satisfies z.ZodType<Wire.BlockedKey>;

const subscriptionDescription = subscription.extend({
  dispatcher: z.string().describe("A broker's id."),
  backlog: count.describe("Records that are neither settled nor known to be delayed."),
  oldestAgeMs: count,
  inFlight: count,
  retrying: count,
  delayed: count,
  dead: count.describe("Dead letters that have not been redriven."),
  blockedKeyCount: count,
  blockedKeys: z.array(blockedKey).describe("Those with the most records behind them."),
  problem: z.object({ code: z.string(), message: z.string() }).optional(),
  invocations: z
    .object({
      open: count,
      limit: count.describe("How many may be open now."),
      errors: z.array(z.object({ at: count, message: z.string() })).describe("Newest first."),
    })
    .optional()
    .describe("Present if it pushes."),
  skipped: gapSchema.extend({ at: count }).optional().describe("The last gap that was skipped."),
}) satisfies z.ZodType<Wire.SubscriptionDescription>;

const settled = z.object({
  stale: z.array(z.string()).describe("Receipts of records that have gone to someone else."),
}) satisfies z.ZodType<Wire.Settled>;

const received = z.object({
  records: z.array(storedRecordSchema.extend({ receipt: z.string(), attempt: count })),
  leaseMs: count,
  stale: settled.shape.stale.optional(),
  gaps: z.array(gapSchema).optional(),
}) satisfies z.ZodType<Wire.ReceiveProgress>;

const redriven = z.object({ count }) satisfies z.ZodType<Wire.Redriven>;

export const SUBSCRIPTION_CONTRACTS = {
  createSubscription: {
    summary: "Create a subscription, and its dead-letter topic",
    body: requests.newSubscriptionSchema,
    answer: subscription,
    statuses: { 201: "Created", 200: "It exists with the same settings" },
  },
  listSubscriptions: { summary: "List subscriptions", query: pageSchema, answer: subscriptionList },
  describeSubscription: {
    summary: "Get a subscription's settings, backlog and blocked keys",
    answer: subscriptionDescription,
  },
  updateSubscription: {
    summary: "Change a subscription's settings, or pause it",
    body: requests.subscriptionPatchSchema,
    answer: subscription,
  },
  deleteSubscription: { summary: "Delete a subscription", answer: deletionSchema },
  receive: {
    summary: "Lease records, waiting for some",
    body: requests.receiveSchema,
    answer: received,
    batchesIn: "answer",
  },
  settle: {
    summary: "Acknowledge, retry or reject records, or extend their leases",
    body: requests.settleSchema,
    answer: settled,
  },
  redrive: {
    summary: "Give dead letters back to their subscription",
    body: requests.redriveSchema,
    answer: redriven,
  },
  seekSubscription: {
    summary: "Replay or skip a subscription's records",
    body: requests.subscriptionSeekSchema,
    answer: seekResult,
  },
} as const;

/** The names under which generated clients will know these shapes. */
export const SUBSCRIPTION_SCHEMAS = {
  NewSubscription: requests.newSubscriptionSchema,
  SubscriptionPatch: requests.subscriptionPatchSchema,
  Subscription: subscription,
  SubscriptionList: subscriptionList,
  SubscriptionDescription: subscriptionDescription,
  ReceiveRequest: requests.receiveSchema,
  Received: received,
  Settlement: requests.settleSchema,
  Settled: settled,
  RedriveRequest: requests.redriveSchema,
  Redriven: redriven,
  SubscriptionSeek: requests.subscriptionSeekSchema,
};
