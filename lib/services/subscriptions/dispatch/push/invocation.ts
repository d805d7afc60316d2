import { FAILOVER_WAIT_MS } from "#core/protocol/limits.ts";
import type { Settlement } from "#core/protocol/subscriptions.ts";
import { Canceller, onAbort } from "#core/runtime/cancellation.ts";
import { Deadline, every, sleep } from "#core/runtime/clock.ts";
import { expectFailure, type MillraceError } from "#core/runtime/errors.ts";
import { MOST_FUNCTION_TIMEOUT_MS } from "#core/runtime/functions.ts";
import { type LeaseTerms, recall, settle } from "../../state/leases.ts";
import type { DispatchContext } from "../context.ts";
import type { Event } from "./event.ts";
import { START_MARGIN_MS } from "./function-timeout.ts";
import { failuresIn } from "./reply.ts";

/** An event whose lease took longer to store goes back, since too little of its margin is left. */
const SAVE_TIMEOUT_MS = 3000;

export interface InvocationParts {
  readonly terms: () => LeaseTerms;
  readonly save: () => Promise<unknown>;
  /** The function has run, and perhaps failed. */
  readonly onReply: (error: string | undefined) => void;
  /** It has not, or Lambda did not say. */
  readonly onRefusal: (error: MillraceError) => void;
}

export interface InvocationTerms {
  readonly lambda: string;
  /** The function's, if Lambda says. */
  readonly timeoutMs: number | undefined;
  readonly leaseMs: number;
}

/** Takes one event to the function, and settles its records. It outlives a dispatcher that moves. */
export class Invocation {
  private readonly receipts: readonly string[];

  constructor(
    private readonly context: DispatchContext,
    private readonly parts: InvocationParts,
    private readonly event: Event,
    private readonly terms: InvocationTerms,
  ) {
    this.receipts = [...event.receipts.values()];
  }

  /** Rejects only for a bug. */
  async run(): Promise<void> {
    const { clock } = this.context.runtime;
    const { leaseMs } = this.terms;
    const [saving, leased] = [new Deadline(clock, SAVE_TIMEOUT_MS), new Deadline(clock, leaseMs)];
    const extend = this.receipts.map((receipt) => ({ receipt, leaseMs }));
    const stopExtending = every(clock, leaseMs / 3, () => void this.settle({ extend }));
    // ▲ A successor would otherwise invoke the function with them while this one still does.
    const isSaved = await this.parts.save().then(() => true, expectFailure);
    const settlement = isSaved && !saving.passed ? await this.invoke(leased) : undefined;
    stopExtending();
    if (settlement) return this.settle(settlement);
    recall(this.context.queue, this.receipts, this.parts.terms());
    await this.parts.save().catch(expectFailure);
  }

  /** Gives nothing if it was no attempt. */
  private async invoke(leased: Deadline): Promise<Settlement | undefined> {
    const { functions, runtime, openEvents } = this.context;
    const { lambda, timeoutMs = MOST_FUNCTION_TIMEOUT_MS } = this.terms;
    const { json: event, traceHeader, receipts } = this.event;
    const signal = new Canceller();
    const cancels = [
      runtime.clock.after(timeoutMs + START_MARGIN_MS, () => signal.abort()),
      onAbort(openEvents.abandoning, () => signal.abort()),
    ];
    try {
      const reply = await functions.invoke({ lambda, event, traceHeader, signal });
      const { messageIds = [], error } = failuresIn(reply, [...receipts.keys()]) ?? {};
      this.parts.onReply(error);
      const failed = new Set(messageIds.flatMap((id) => receipts.get(id) ?? []));
      return {
        ack: this.receipts.filter((receipt) => !failed.has(receipt)),
        retry: Array.from(failed, (receipt) => ({ receipt, error })),
      };
    } catch (error) {
      expectFailure(error);
      this.parts.onRefusal(error);
      // ▲ The function may be at work on them until its timeout.
      if (error.code === "invocation_lost") await sleep(runtime.clock, leased.remainingMs, signal);
      return undefined;
    } finally {
      for (const cancel of cancels) cancel();
    }
  }

  /** If nobody can store it, the lease runs out and the records go again. */
  private async settle(settlement: Settlement): Promise<void> {
    const { queue, router, runtime, id: topicId, signal, stir } = this.context;
    try {
      if (!signal.aborted) {
        settle(queue, settlement, this.parts.terms());
        stir();
        if (await this.parts.save().then(() => true, expectFailure)) return;
      }
      const deadline = new Deadline(runtime.clock, FAILOVER_WAIT_MS);
      await router.callLeader("settle", { topicId, partition: 0, ...settlement }, { deadline });
    } catch (error) {
      expectFailure(error);
    }
  }
}
