import type { PushEvent } from "#core/protocol/push-event.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { onAbort } from "#core/runtime/cancellation.ts";
import { messageOf, MillraceError } from "#core/runtime/errors.ts";
import type { FunctionReply, Functions, Invocation } from "#core/runtime/functions.ts";
import type { SimulatedProcess } from "./process.ts";
import type { Scheduler } from "./scheduler.ts";

const LATENCY_MS = 2;

export interface SimulatedFunction {
  /** A string that it returns is the reply's text. Anything else is written as JSON. */
  readonly handler: (event: PushEvent, traceHeader?: string) => unknown;
  timeoutMs?: number;
  /** Invocations beyond it are throttled. */
  reservedConcurrency?: number;
}

/** Functions run to their end or their timeout, whatever becomes of their callers. */
export class SimulatedLambda {
  readonly functions = new Map<string, SimulatedFunction>([
    ["probe", { handler: () => undefined }],
  ]);
  /** While it is set, each call fails with this code. With `invocation_lost` the function runs too. */
  failure: string | undefined;
  openCount = 0;
  peakCount = 0;
  refusedCount = 0;

  constructor(private readonly scheduler: Scheduler) {}

  seenBy(process: SimulatedProcess): Functions {
    const reach = <T>(work: () => Promise<T>, signal?: Invocation["signal"]) =>
      new Promise<T>((resolve, reject) => {
        onAbort(signal, () => reject(refusal("invocation_lost")));
        this.scheduler.after(LATENCY_MS, () => {
          work().then(
            (result) => process.after(LATENCY_MS, () => resolve(result)),
            (error) => process.after(LATENCY_MS, () => reject(error)),
          );
        });
      });
    return {
      region: "us-east-2",
      invoke: (invocation) => reach(() => this.invoke(invocation), invocation.signal),
      timeoutMsOf: (name) => reach(async () => this.find(name).timeoutMs ?? 3000),
    };
  }

  private find(name: string): SimulatedFunction {
    const found = this.functions.get(name);
    if (!found) throw refusal("function_not_found");
    return found;
  }

  private async invoke(invocation: Invocation): Promise<FunctionReply> {
    const found = this.find(invocation.lambda);
    const isFull = this.openCount >= (found.reservedConcurrency ?? Infinity);
    const code = isFull ? "function_throttled" : this.failure;
    if (!code) return this.run(found, invocation);
    if (code === "invocation_lost") void this.run(found, invocation);
    this.refusedCount++;
    throw refusal(code);
  }

  private async run(
    { handler, timeoutMs = 3000 }: SimulatedFunction,
    { event, traceHeader }: Invocation,
  ): Promise<FunctionReply> {
    this.peakCount = Math.max(this.peakCount, ++this.openCount);
    let cancel;
    try {
      const result = await new Promise((resolve, reject) => {
        cancel = this.scheduler.after(timeoutMs, () => reject(new Error("Task timed out")));
        Promise.resolve(handler(JSON.parse(decodeText(event)), traceHeader)).then(resolve, reject);
      });
      const payload = typeof result === "string" ? result : JSON.stringify(result ?? null);
      return { hasFailed: false, payload };
    } catch (error) {
      return { hasFailed: true, payload: JSON.stringify({ errorMessage: messageOf(error) }) };
    } finally {
      cancel();
      this.openCount--;
    }
  }
}

function refusal(code: string): MillraceError {
  return new MillraceError(code, `Lambda answered with ${code}.`, { retryable: true });
}
