import { BackgroundTask } from "#core/runtime/background-task.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { expectFailure, type MillraceError } from "#core/runtime/errors.ts";
import { MOST_FUNCTION_TIMEOUT_MS } from "#core/runtime/functions.ts";
import type { DispatchContext } from "../context.ts";

const FRESH_MS = 60_000;
/** For a cold start, which a function's timeout does not count, and for the way there. */
export const START_MARGIN_MS = 15_000;

/** How long an invocation can last. Lambda is asked now and then, while there are records to push. */
export class FunctionTimeout {
  private known: { lambda: string; timeoutMs: number | undefined; fresh: Deadline } | undefined;
  private readonly lookups: BackgroundTask;

  constructor(
    private readonly context: DispatchContext,
    onFailure: (error: MillraceError) => void,
  ) {
    this.lookups = new BackgroundTask(context.runtime, () => this.lookUp(), { onFailure });
  }

  /** Gives nothing until it has an answer for this function. */
  of(lambda: string): { readonly timeoutMs: number | undefined } | undefined {
    const known = this.known?.lambda === lambda ? this.known : undefined;
    if (!known || known.fresh.passed) this.lookups.request();
    return known;
  }

  stop(): Promise<void> {
    return this.lookups.stop();
  }

  private async lookUp(): Promise<void> {
    const { functions, runtime, definition, stir } = this.context;
    const lambda = definition().settings.push?.lambda;
    if (!lambda || (this.known?.lambda === lambda && !this.known.fresh.passed)) return;
    const timeoutMs = await functions.timeoutMsOf(lambda).catch((error: unknown) => {
      expectFailure(error);
      if (error.code === "function_not_found") throw error;
      // Invoking may work all the same, and no function outlasts this.
      return this.known?.lambda === lambda ? this.known.timeoutMs : MOST_FUNCTION_TIMEOUT_MS;
    });
    this.known = { lambda, timeoutMs, fresh: new Deadline(runtime.clock, FRESH_MS) };
    stir();
  }
}
