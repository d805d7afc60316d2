import {
  type InvocationStatus,
  MAX_ERROR_LENGTH,
  type PushSettings,
} from "#core/protocol/subscriptions.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { expectFailure, type MillraceError } from "#core/runtime/errors.ts";
import type { Pending } from "../../state/model.ts";
import type { DispatchContext } from "../context.ts";
import { ConcurrencyLimit } from "./concurrency-limit.ts";
import { type Event, takeEvent } from "./event.ts";
import { FunctionTimeout, START_MARGIN_MS } from "./function-timeout.ts";
import { Invocation, type InvocationParts, type InvocationTerms } from "./invocation.ts";

const ERRORS_SHOWN = 10;
/** Longer than any pause, so that a lasting refusal shows without a break. */
const REFUSAL_SHOWN_MS = 10_000;

export interface PusherParts extends Pick<InvocationParts, "terms" | "save"> {
  /** Throws if a lease could not be stored. */
  readonly checkOpen: () => void;
}

/** Invokes a subscription's function with its ready records, as often as the limits allow. */
export class Pusher {
  /** Until it can do more without being stirred. */
  waitMs = Infinity;
  private readonly limit = new ConcurrencyLimit();
  private readonly timeout: FunctionTimeout;
  private openCount = 0;
  /** Leased by earlier dispatchers, whose invocations may be open still. */
  private inherited: readonly Pending[];
  private refusal: { readonly error: MillraceError; readonly shown: Deadline } | undefined;
  private errors: InvocationStatus["errors"] = [];

  constructor(
    private readonly context: DispatchContext,
    private readonly parts: PusherParts,
  ) {
    this.timeout = new FunctionTimeout(context, (error) => this.noteRefusal(error));
    this.inherited = [...context.queue.timed];
  }

  get problem(): MillraceError | undefined {
    const { refusal } = this;
    return refusal && !refusal.shown.passed && this.push ? refusal.error : undefined;
  }

  status(): InvocationStatus | undefined {
    const { push, errors } = this;
    if (!push) return undefined;
    const limit = this.limit.at(this.nowMs, push.concurrency);
    return { open: this.openCount + this.inheritedCount(), limit, errors };
  }

  serve(): void {
    const { queue, openEvents, definition } = this.context;
    const { push, paused, leaseMs: ownLeaseMs } = definition().settings;
    this.waitMs = Infinity;
    if (!push || paused || queue.ready.size === 0) return;
    const known = this.timeout.of(push.lambda);
    if (!known || !this.isOpen()) return;
    const { timeoutMs } = known;
    // ▲ After a failover, the lease must outlast an invocation that nobody waits for any more.
    const leaseMs = timeoutMs === undefined ? ownLeaseMs : timeoutMs + START_MARGIN_MS;
    const inheritedCount = this.inheritedCount();
    while (queue.ready.size > 0 && openEvents.hasRoom && this.hasPlace(push, inheritedCount)) {
      const event = takeEvent(this.context, this.parts.terms(), { ...push, leaseMs });
      if (event) void this.invoke(event, { lambda: push.lambda, timeoutMs, leaseMs });
    }
  }

  stop(): Promise<void> {
    return this.timeout.stop();
  }

  private get push(): PushSettings | undefined {
    return this.context.definition().settings.push;
  }

  private get nowMs(): number {
    return this.context.runtime.clock.monotonicMs();
  }

  private isOpen(): boolean {
    try {
      this.parts.checkOpen();
      return true;
    } catch (error) {
      expectFailure(error);
      return false;
    }
  }

  private inheritedCount(): number {
    const { queue } = this.context;
    const { epoch } = this.parts.terms();
    this.inherited = this.inherited.filter(
      (record) =>
        record.status === "leased" && record.deliveryEpoch !== epoch && queue.timed.has(record),
    );
    return new Set(this.inherited.map(({ eventId, id }) => eventId || id)).size;
  }

  private hasPlace({ concurrency }: PushSettings, inheritedCount: number): boolean {
    const { limit, nowMs, openCount } = this;
    // ▲ The setting bounds the invocations of all brokers together.
    const most = concurrency - inheritedCount;
    while (openCount >= limit.at(nowMs, most)) {
      const waitMs = limit.press(nowMs, most);
      if (waitMs === 0) continue;
      this.waitMs = waitMs;
      return false;
    }
    return true;
  }

  private async invoke(event: Event, terms: InvocationTerms): Promise<void> {
    const { openEvents, stir } = this.context;
    const parts: InvocationParts = {
      ...this.parts,
      onReply: (error) => this.noteReply(error),
      onRefusal: (error) => {
        this.limit.refused(this.nowMs, this.openCount - 1);
        this.noteRefusal(error);
      },
    };
    this.openCount++;
    await openEvents.holding(event.json, () =>
      new Invocation(this.context, parts, event, terms).run(),
    );
    this.openCount--;
    stir();
  }

  private noteReply(error: string | undefined): void {
    this.limit.ran();
    // Under a throttle some invocations get through, and the rest are held up all the same.
    const isThrottled = this.refusal?.error.code === "function_throttled";
    if (!isThrottled || this.context.queue.ready.size === 0) this.refusal = undefined;
    if (error !== undefined) this.noteError(error.slice(0, MAX_ERROR_LENGTH));
  }

  private noteRefusal(error: MillraceError): void {
    const { runtime, name: subscription } = this.context;
    const { code, message } = error;
    if (this.problem?.code !== code)
      runtime.logger.warn("a push was refused", { subscription, code, reason: message });
    this.refusal = { error, shown: new Deadline(runtime.clock, REFUSAL_SHOWN_MS) };
    this.noteError(message);
  }

  private noteError(message: string): void {
    const others = this.errors.filter((error) => error.message !== message);
    const at = Math.floor(this.context.runtime.clock.nowMs());
    this.errors = [{ at, message }, ...others].slice(0, ERRORS_SHOWN);
  }
}
