import { APIS } from "#core/kafka/apis.ts";
import { failure } from "#core/protocol/errors.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import { every, sleep, within } from "#core/runtime/clock.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { Connection } from "#core/runtime/network.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { type Deferred, deferred } from "#core/runtime/tasks.ts";
import type { TurnQueue } from "#core/runtime/turn-queue.ts";
import type { KeyLookup } from "#services/access/authentication.ts";
import type { Caller } from "#services/access/caller.ts";
import type { QuotaKeeper } from "#services/access/quota-keeper.ts";
import type { KafkaHandlers } from "./call.ts";
import { Dispatcher } from "./dispatch.ts";
import { type FrameStart, Inbox } from "./inbox.ts";
import type { KafkaLimits } from "./limits.ts";
import type { Holder, MemoryBudget, WriteGate } from "./memory.ts";
import { SignIn } from "./sign-in.ts";
import { throttleMsOf, usageOf } from "./throttle.ts";

const CHECK_INTERVAL_MS = 1000;

/** What all of a broker's sessions share. */
export interface SessionParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs">;
  readonly keys: KeyLookup;
  readonly quotas: QuotaKeeper;
  readonly handlers: KafkaHandlers;
  readonly limits: KafkaLimits;
  readonly budget: MemoryBudget;
  readonly writes: WriteGate;
  readonly turns: TurnQueue;
  /** Told why a connection is closed. */
  readonly report: (clientHost: string, error: unknown) => void;
}

/** One client's connection. It runs the requests in order, and answers them in order. */
export class Session implements Holder {
  private readonly inbox: Inbox;
  private readonly signIn: SignIn;
  private readonly dispatcher: Dispatcher;
  private readonly closed = new Canceller();
  /** Oldest first. Each resolves once its reply is queued, which is after those before it. */
  private readonly unanswered: Promise<void>[] = [];
  private readonly openedAtMs: number;
  private activeAtMs: number;
  /** Present while the rest of a frame is awaited. */
  private arrival: Deferred<void> | undefined;
  /** The frame of a request that is held, such as a Fetch. */
  private servingBytes = 0;
  private isFlushing = false;
  /** Unlike a client's close, this leaves nothing to be run. */
  private isDismissed = false;

  constructor(
    private readonly parts: SessionParts,
    private readonly connection: Connection,
    private readonly connectionNumber: number,
  ) {
    const { runtime, keys, handlers } = parts;
    this.inbox = new Inbox(runtime.codecs.joinSpentChunks);
    this.signIn = new SignIn(runtime, keys);
    this.dispatcher = new Dispatcher(handlers, this.signIn, parts.quotas);
    this.openedAtMs = this.activeAtMs = runtime.clock.monotonicMs();
  }

  get isStranger(): boolean {
    return this.signIn.isStranger;
  }

  /** Resolves once the connection has ended, and all that it started. It never rejects. */
  async run(): Promise<void> {
    const { runtime, limits } = this.parts;
    const stopChecking = every(runtime.clock, CHECK_INTERVAL_MS, () => this.check());
    this.connection.receive({ data: (chunk) => this.receive(chunk), closed: () => this.end() });
    try {
      for (let next; (next = await this.nextFrame());) await this.serve(next);
    } catch (error) {
      await this.unanswered.at(-1);
      this.refuse(error);
    }
    await this.unanswered.at(-1);
    stopChecking();
    await within(runtime.clock, limits.lingerMs, this.connection.flushed());
    this.hangUp();
  }

  readonly hangUp = (): void => {
    this.dismiss();
    this.connection.close();
    this.parts.budget.set(this, 0);
  };

  evict(): void {
    const message = "Clients hold too much memory, and this one has held the most for longest.";
    this.fail(failure("overloaded", message));
  }

  /** Gives `undefined` once no more can come. */
  private async nextFrame(): Promise<FrameStart | undefined> {
    for (;;) {
      const start = this.inbox.peek();
      if (start) this.checkSize(start);
      if (start?.isWhole) return start;
      if (this.closed.signal.aborted) return undefined;
      this.connection.resume();
      await (this.arrival = deferred()).promise;
    }
  }

  private checkSize({ sizeBytes, key = APIS.produce.key }: FrameStart): void {
    const { produceFrameBytes, otherFrameBytes, strangerFrameBytes } = this.parts.limits;
    const usualBytes = key === APIS.produce.key ? produceFrameBytes : otherFrameBytes;
    const limitBytes = this.isStranger ? strangerFrameBytes : usualBytes;
    if (sizeBytes <= limitBytes) return;
    const message = `A frame claims ${sizeBytes} bytes, and the limit is ${limitBytes}. Send less, and check that the client uses no HTTP, and TLS only if the cluster does.`;
    throw failure("too_large", message);
  }

  /** Resolves once the next request may be looked at. */
  private async serve(start: FrameStart): Promise<void> {
    const { limits, writes, turns } = this.parts;
    const isProduce = start.key === APIS.produce.key && !this.signIn.expectsBareToken;
    await this.unanswered.at(isProduce ? -limits.unansweredProduces : -1);
    if (this.connection.queuedBytes > limits.unsentBytes) await this.connection.flushed();
    const caller = await this.signIn.caller();
    if (caller.details.quota) await this.awaitQuota(caller, start);
    const writeBytes = isProduce && !this.isStranger ? start.sizeBytes : 0;
    if (writeBytes > 0) await writes.enter(writeBytes);
    await new Promise<void>((proceed) => {
      turns.run(() => {
        const admitNext = isProduce ? proceed : () => undefined;
        void this.start(start, isProduce, { caller, admitNext }).then(() => {
          writes.leave(writeBytes);
          proceed();
        });
      });
    });
  }

  /** It goes by the key, so a new connection is no way around it. */
  private async awaitQuota(caller: Caller, { key }: FrameStart): Promise<void> {
    const { runtime, quotas } = this.parts;
    const throttleMs = throttleMsOf(quotas, caller, usageOf(key));
    if (throttleMs > 0) await sleep(runtime.clock, throttleMs);
  }

  /** Resolves once the request has been answered or dropped. */
  private async start(
    start: FrameStart,
    isProduce: boolean,
    given: { readonly caller: Caller; readonly admitNext: () => void },
  ): Promise<void> {
    if (this.isDismissed) return;
    const { connection, connectionNumber, hangUp, closed, unanswered } = this;
    const frame = this.inbox.take(start);
    // A producer that wants no answers closes as soon as it has sent. Nobody awaits anything else.
    if (closed.signal.aborted && !isProduce) return;
    this.servingBytes = isProduce ? 0 : frame.length;
    this.account();
    this.readOn();

    const origin = { clientHost: connection.peerHost, connectionNumber, signal: closed.signal };
    const reply = this.dispatcher
      .answer(frame, { hangUp, ...given, ...origin })
      .catch((error: unknown) => ({ error }));
    const answered = Promise.all([reply, unanswered.at(-1)]).then(([outcome]) => {
      void unanswered.shift();
      this.servingBytes = 0;
      if (Array.isArray(outcome)) this.send(outcome);
      else this.refuse(outcome.error);
      if (this.signIn.failure) this.refuse(this.signIn.failure);
    });
    unanswered.push(answered);
    await answered;
  }

  private receive(chunk: Uint8Array): void {
    if (this.isDismissed) return;
    this.inbox.add(chunk);
    if (!this.arrival) this.readOn();
    this.account();
    this.wake();
  }

  /** While a request is served, only a little of what follows it is read. */
  private readOn(): void {
    if (this.inbox.heldBytes > this.parts.limits.readAheadBytes) this.connection.pause();
    else this.connection.resume();
  }

  private send(chunks: readonly Uint8Array[]): void {
    if (this.isDismissed) return;
    this.activeAtMs = this.parts.runtime.clock.monotonicMs();
    if (chunks.length > 0) this.connection.send(chunks);
    this.account();
    if (this.isFlushing || this.connection.queuedBytes <= this.parts.limits.unsentBytes) return;
    this.isFlushing = true;
    void this.connection.flushed().then(() => {
      this.isFlushing = false;
      this.account();
    });
  }

  private account(): void {
    if (this.isDismissed) return;
    const { inbox, servingBytes, connection } = this;
    this.parts.budget.set(this, inbox.heldBytes + servingBytes + connection.queuedBytes);
  }

  /** A revoked key's connection ends even while it only waits. */
  private check(): void {
    const { runtime, limits } = this.parts;
    const nowMs = runtime.clock.monotonicMs();
    if (this.isStranger && nowMs - this.openedAtMs >= limits.signInMs) {
      this.fail(
        failure("unauthorized", `The client did not sign in within ${limits.signInMs} ms.`),
      );
    } else if (this.unanswered.length === 0 && nowMs - this.activeAtMs >= limits.idleMs) {
      this.hangUp();
    } else {
      this.account();
      this.signIn.caller().catch((error: unknown) => this.fail(error));
    }
  }

  private fail(error: unknown): void {
    this.refuse(error);
    this.hangUp();
  }

  /** The replies that are queued still go out. */
  private refuse(error: unknown): void {
    const isNews = !this.isDismissed || !(error instanceof MillraceError);
    if (isNews) this.parts.report(this.connection.peerHost, error);
    this.dismiss();
  }

  private dismiss(): void {
    this.isDismissed = true;
    this.inbox.clear();
    this.end();
  }

  private end(): void {
    this.closed.abort();
    this.wake();
  }

  private wake(): void {
    this.arrival?.resolve();
    this.arrival = undefined;
  }
}
