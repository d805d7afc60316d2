import { onAbort } from "#core/runtime/cancellation.ts";
import type { Emitter } from "#core/runtime/events.ts";
import type { Links } from "./links.ts";
import { invalidOption } from "./option-check.ts";

/** A client, as the members and workers that it runs see it. */
export interface RunOwner extends Links {
  /** The client starts to close. */
  readonly closing: Emitter;
  /** The client closes only once each of these has ended. */
  readonly runs: Set<Promise<unknown>>;
}

export interface Run {
  run(): Promise<void>;
  readonly stop: () => void;
}

/** Runs it until the signal aborts or the client closes, and it has then stopped. */
export async function drive(
  { closing, runs }: RunOwner,
  run: Run,
  signal: AbortSignal | undefined,
): Promise<void> {
  if (signal?.aborted) return;
  const cancels = [onAbort(signal, run.stop), closing.on(run.stop)];
  const running = run.run();
  runs.add(running);
  try {
    await running;
  } finally {
    runs.delete(running);
    for (const cancel of cancels) cancel();
  }
}

export function checkHandler(handler: unknown): void {
  if (typeof handler !== "function") throw invalidOption("The handler must be a function.");
}
