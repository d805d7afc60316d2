import { z } from "zod";
import { isValidPattern, type Kind } from "./grants.ts";
import {
  ACTIONS,
  type CallerDescription,
  type CreatedKey,
  type KeyDescription,
  type KeyList,
  type KeyPatch,
} from "./keys.ts";
import {
  MOST_TOKEN_LIFETIME_MS,
  principalOf,
  type Proof,
  type Signing,
  type Token,
  type TokenOptions,
} from "./tokens.ts";
import { integer, nameSchema, nestedObject, timeSchema } from "./request-schemas.ts";
import { timeMs } from "./response-schemas.ts";

const GRANTS = 'a list of at least one {"action", "topics", "groups"}';
const ACTION = `${GRANTS}, each "action" one of ${ACTIONS.join(", ")}`;
const PATTERNS = `${GRANTS}, each "topics" and "groups" a list of names, or of prefixes that end in "*"`;

const patterns = (kind: Kind) =>
  z
    .array(
      z.string(PATTERNS).refine((text) => isValidPattern(kind, text), PATTERNS),
      PATTERNS,
    )
    .nullish()
    .transform((list) => list ?? undefined)
    .describe("Names, or prefixes that end in `*`. By default, none.");

export const grantSchema = nestedObject(
  { action: z.enum(ACTIONS, ACTION), topics: patterns("topic"), groups: patterns("group") },
  GRANTS,
)
  // Its maker would believe that the lists confine it.
  .refine(
    ({ action, topics, groups }) => action !== "cluster" || !(topics ?? groups),
    `${GRANTS}, where "cluster" takes no lists, since it allows everything`,
  );

const QUOTA =
  '{"writeBytesPerSecond", "readBytesPerSecond", "requestsPerSecond"}, each an integer from 1 up';
const rate = z.int(QUOTA).min(1).optional();

export const quotaSchema = nestedObject(
  { writeBytesPerSecond: rate, readBytesPerSecond: rate, requestsPerSecond: rate },
  QUOTA,
);

const ROLE = "the ARN of an IAM role or user, such as arn:aws:iam::123456789012:role/billing";

export const keyPatchSchema = z.strictObject({
  quota: quotaSchema.nullable().describe("It replaces the whole quota. `null` lifts it."),
}) satisfies z.ZodType<KeyPatch>;

export const tokenOptionsSchema = z.strictObject({
  lifetimeMs: integer(1000, MOST_TOKEN_LIFETIME_MS).optional().describe("By default, an hour."),
}) satisfies z.ZodType<TokenOptions>;

export const proofSchema = z.strictObject({
  url: z.string("a presigned URL of STS's GetCallerIdentity"),
  audience: z.string("the host that this request is sent to").max(300),
  ...tokenOptionsSchema.shape,
}) satisfies z.ZodType<Proof>;

export const signingSchema = z.object({
  url: z.string(),
  region: z.string(),
}) satisfies z.ZodType<Signing>;

export const tokenSchema = z.object({
  token: z.string(),
  expiresAt: timeMs,
}) satisfies z.ZodType<Token>;

export const newKeySchema = z.strictObject({
  name: nameSchema,
  grants: z.array(grantSchema, GRANTS).min(1),
  expiresAt: timeSchema.optional().describe("By default, never."),
  role: z
    .string(ROLE)
    .max(2048)
    .refine(principalOf, ROLE)
    .optional()
    .describe("It then signs in with no secret."),
  quota: quotaSchema.optional(),
});

export const keySchema = z.object({
  id: z.string(),
  name: nameSchema,
  grants: z.array(grantSchema),
  createdAt: timeMs,
  expiresAt: timeMs.nullable(),
  role: z.string().optional(),
  quota: quotaSchema.optional(),
}) satisfies z.ZodType<KeyDescription>;

export const createdKeySchema = keySchema.extend({
  key: z.string().describe("Shown this once. It is empty for a role."),
}) satisfies z.ZodType<CreatedKey>;

export const keyListSchema = z.object({
  keys: z.array(keySchema),
  next: z.string().optional().describe("Present while there are more. Send it as `after`."),
}) satisfies z.ZodType<KeyList>;

export const revocationSchema = z.object({ id: z.string(), revoked: z.literal(true) });

export const callerSchema = z.object({
  id: z.string().nullable().describe("`null`, as is `name`, where no key is required."),
  name: nameSchema.nullable(),
  grants: z.array(grantSchema),
  role: z.string().optional(),
  quota: quotaSchema.optional(),
}) satisfies z.ZodType<CallerDescription>;
