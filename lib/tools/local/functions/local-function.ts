import { randomUUID } from "node:crypto";
import pLimit, { type LimitFunction } from "p-limit";
import { nodeClock } from "#adapters/node-clock.ts";
import { type Cancel, Deadline, within } from "#core/runtime/clock.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { FunctionReply } from "#core/runtime/functions.ts";
import { failedReply } from "./handler-call.ts";
import { type Instance, startInstance, type Surroundings } from "./instance.ts";
import type { FunctionPlan } from "./options.ts";

/** An invocation that cannot start in time is throttled. Lambda's own limit on a start is as long. */
const START_TIMEOUT_MS = 10_000;
const IDLE_MS = 60_000;
const WAITING_LIMIT = 1024;
/** A start keeps a core busy. More at once would only make each of them late. */
const starts = pLimit(4);

/** A function's instances, which keep their state between invocations. */
export class LocalFunction {
  private readonly all = new Set<Instance>();
  private readonly idle = new Map<Instance, Cancel>();
  private readonly places: LimitFunction;
  private isStopped = false;

  constructor(
    readonly plan: FunctionPlan,
    private readonly around: Surroundings,
  ) {
    this.places = pLimit(plan.concurrency);
  }

  /** So that code that cannot be loaded is found at once. */
  async warmUp(): Promise<void> {
    const instance = this.add();
    const failed = await instance.loaded;
    if (!failed) return this.keep(instance);
    const { errorMessage } = JSON.parse(failed.payload) as { errorMessage: string };
    const message = `The function "${this.plan.name}" cannot be loaded: ${errorMessage}.`;
    throw new MillraceError("start_failed", message);
  }

  /** Gives nothing for a throttle. */
  async invoke(event: unknown, traceHeader: string): Promise<FunctionReply | undefined> {
    if (this.places.pendingCount >= WAITING_LIMIT) return undefined;
    const starting = new Deadline(nodeClock, START_TIMEOUT_MS);
    const begin = async () => {
      const instance = starting.passed ? undefined : await this.take(starting);
      if (!instance) return undefined;
      const reply = (await instance.loaded) ?? (await this.call(instance, event, traceHeader));
      if (reply.hasFailed) this.around.log(reply.payload);
      this.keep(instance);
      return reply;
    };
    return this.places(begin);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(Array.from(this.all, (instance) => this.end(instance)));
  }

  private async take(starting: Deadline): Promise<Instance | undefined> {
    const start = async () => {
      if (this.isStopped || starting.passed) return undefined;
      const instance = this.takeIdle() ?? this.add();
      const hasLoaded = await within(
        nodeClock,
        starting.remainingMs,
        instance.loaded.then(() => true),
      );
      return hasLoaded ? instance : void this.end(instance);
    };
    return this.takeIdle() ?? starts(start);
  }

  private async call(instance: Instance, event: unknown, traceHeader: string) {
    const { name, timeoutMs } = this.plan;
    const call = { name, requestId: randomUUID(), event, timeoutMs, traceHeader };
    const reply = await within(nodeClock, timeoutMs, instance.call(call));
    if (reply) return reply;
    await this.end(instance);
    const seconds = (timeoutMs / 1000).toFixed(2);
    return failedReply("Sandbox.Timedout", `Task timed out after ${seconds} seconds`);
  }

  private add(): Instance {
    const instance = startInstance(this.plan, this.around);
    this.all.add(instance);
    return instance;
  }

  /** The last to have worked, so that the others get to end. */
  private takeIdle(): Instance | undefined {
    for (const [instance, cancelEnd] of [...this.idle].reverse()) {
      if (!instance.isAlive) continue;
      cancelEnd();
      this.idle.delete(instance);
      return instance;
    }
    return undefined;
  }

  private keep(instance: Instance): void {
    if (!instance.isAlive || !this.all.has(instance)) return void this.end(instance);
    this.idle.set(
      instance,
      nodeClock.after(IDLE_MS, () => void this.end(instance)),
    );
  }

  private end(instance: Instance): Promise<unknown> {
    this.idle.get(instance)?.();
    this.idle.delete(instance);
    this.all.delete(instance);
    return instance.end();
  }
}
