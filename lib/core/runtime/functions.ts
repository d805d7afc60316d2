import type { CancelSignal } from "./cancellation.ts";

/** Lambda lets no function run for longer. */
export const MOST_FUNCTION_TIMEOUT_MS = 900_000;

export interface Invocation {
  /** A name or an ARN. */
  readonly lambda: string;
  /** JSON. */
  readonly event: Uint8Array;
  readonly traceHeader: string | undefined;
  readonly signal: CancelSignal;
}

export interface FunctionReply {
  /** It threw, timed out or crashed, or Lambda would not run it on this event. */
  readonly hasFailed: boolean;
  /** What it returned or threw. Nothing says that it is JSON. */
  readonly payload: string;
}

/** Lambda, as far as a push needs it. */
export interface Functions {
  readonly region: string;
  /**
   * Runs the function, once. If it did not run, this fails with `function_throttled`,
   * `function_not_found`, `function_forbidden` or `lambda_unavailable`. If it may be running still,
   * it fails with `invocation_lost`.
   */
  invoke(invocation: Invocation): Promise<FunctionReply>;
  /** Fails as `invoke` does. A stand-in for Lambda may be unable to say. */
  timeoutMsOf(lambda: string): Promise<number | undefined>;
}
