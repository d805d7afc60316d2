// What the calls under /v1/keys take and give. docs/access.md explains them.
import type { TimeInput } from "./reads.ts";

export const ACTIONS = ["produce", "consume", "admin", "cluster"] as const;
export type Action = (typeof ACTIONS)[number];

export const MAX_KEYS = 1000;
/** Of one key's grants as JSON. Every broker holds every key. */
export const MAX_GRANTS_BYTES = 16 * 1024;

/** Each list holds names, or prefixes that end in `*`. An omitted list means none. */
export interface Grant {
  readonly action: Action;
  readonly topics?: readonly string[] | undefined;
  readonly groups?: readonly string[] | undefined;
}

/** Each is over the whole cluster. One that is absent is no limit. */
export interface Quota {
  readonly writeBytesPerSecond?: number | undefined;
  readonly readBytesPerSecond?: number | undefined;
  readonly requestsPerSecond?: number | undefined;
}

export interface NewKey {
  /** For people and logs, and the scope of transaction ids. A rotated key keeps its name. */
  readonly name: string;
  readonly grants: readonly Grant[];
  readonly expiresAt?: TimeInput | undefined;
  /** The ARN of an IAM role or user, which then signs in with no secret. */
  readonly role?: string | undefined;
  readonly quota?: Quota | undefined;
}

export interface KeyPatch {
  /** It replaces the whole quota. `null` lifts it. */
  readonly quota: Quota | null;
}

export interface KeyDescription {
  readonly id: string;
  readonly name: string;
  readonly grants: readonly Grant[];
  readonly createdAt: number;
  readonly expiresAt: number | null;
  readonly role?: string | undefined;
  readonly quota?: Quota | undefined;
}

export interface CreatedKey extends KeyDescription {
  /** Shown this once. Only its hash is stored. It is empty for a role. */
  readonly key: string;
}

export interface KeyList {
  readonly keys: readonly KeyDescription[];
  /** Present while there are more: send it as `after`. */
  readonly next?: string;
}

/** The key that a request came with. `id` and `name` are `null` where no key is required. */
export interface CallerDescription {
  readonly id: string | null;
  readonly name: string | null;
  readonly grants: readonly Grant[];
  /** The ARN of the session that signed in, if a role did. */
  readonly role?: string | undefined;
  readonly quota?: Quota | undefined;
}
