import type { Quota } from "./keys.ts";

/** An amount for each limit that a request counts against: bytes, or requests. */
export type Usage = Readonly<Partial<Record<keyof Quota, number>>>;

export interface Spending {
  readonly keyId: string;
  readonly quota: Quota;
  readonly usage: Usage;
  /** The work is yet to be done, so a key that is over one of these limits spends nothing. */
  readonly mayRefuse: boolean;
}

export interface Balance {
  readonly isRefused: boolean;
  /** For each of those limits, how long until the key is within it again. */
  readonly waitsMs: Usage;
}
