// How a role signs in, and what it gets. docs/access.md explains it.

export const TOKEN_PREFIX = "millrace_token_";
export const DEFAULT_TOKEN_LIFETIME_MS = 3_600_000;
export const MOST_TOKEN_LIFETIME_MS = 12 * 3_600_000;

/** A proof is signed with this header, so that no other server can use it. */
export const AUDIENCE_HEADER = "x-millrace-audience";

/** The STS that a proof must be signed for. */
export interface Signing {
  readonly url: string;
  readonly region: string;
}

export interface TokenOptions {
  /** @default an hour */
  readonly lifetimeMs?: number | undefined;
}

export interface Proof extends TokenOptions {
  /** A presigned GET of STS's `GetCallerIdentity`. */
  readonly url: string;
  /** The host that the proof is sent to, with its port if the URL has one. */
  readonly audience: string;
}

/** It is sent wherever an API key is. */
export interface Token {
  readonly token: string;
  readonly expiresAt: number;
}

const IAM_ARN = /^arn:(aws[a-z-]*):iam::(\d{12}):(role|user)\/(?:[!-~]*\/)?([\w+=,.@-]{1,64})$/;
const SESSION_ARN =
  /^arn:(aws[a-z-]*):sts::(\d{12}):assumed-(role)\/([\w+=,.@-]{1,64})\/[\w+=,.@-]+$/;

/**
 * What two ARNs share if they mean one role or user. STS leaves a role's path out, and IAM does not
 * tell names apart by case. Gives `undefined` for anything else, such as an account's root.
 */
export function principalOf(arn: string): string | undefined {
  return (IAM_ARN.exec(arn) ?? SESSION_ARN.exec(arn))?.slice(1).join(":").toLowerCase();
}
