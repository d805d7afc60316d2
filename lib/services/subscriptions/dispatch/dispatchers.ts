import type { Handlers, InEpoch } from "#cluster/rpc/messages.ts";
import { Canceller, onAbort } from "#core/runtime/cancellation.ts";
import { type Cancel, every } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { waitUntil } from "#core/runtime/events.ts";
import type { Leaders } from "#storage/partition/leaders.ts";
import type { Leader } from "#storage/replication/leader.ts";
import { BatchCache } from "./batch-cache.ts";
import type { DispatchParts } from "./context.ts";
import { Dispatcher } from "./dispatcher.ts";
import { OpenEvents } from "./push/open-events.ts";

const REVIEW_INTERVAL_MS = 1000;
const DRAIN_TIMEOUT_MS = 15_000;

interface Running {
  readonly dispatcher: Promise<Dispatcher>;
  readonly stopping: Canceller;
}

/** Keeps a dispatcher for each subscription whose state this broker leads. */
export class Dispatchers {
  private readonly parts: DispatchParts;
  private readonly running = new Map<Leader, Running>();
  private stopReviewing: Cancel | undefined;

  readonly handlers = {
    receive: async (request, { signal }) => (await this.find(request)).receive(request, signal),
    settle: async (request) => (await this.find(request)).settle(request),
    redrive: async (request) => (await this.find(request)).redrive(request),
    seekSubscription: async (request) => (await this.find(request)).seek(request),
    subscriptionStatus: async (request) => (await this.find(request)).status(),
  } satisfies Partial<Handlers>;

  constructor(
    parts: Omit<DispatchParts, "batchCache" | "openEvents">,
    private readonly leaders: Pick<Leaders, "current" | "require">,
  ) {
    this.parts = {
      ...parts,
      batchCache: new BatchCache(parts.runtime.clock),
      openEvents: new OpenEvents(),
    };
  }

  /** Leases run out and letters are written whether or not a worker calls. */
  start(): void {
    const { runtime, router } = this.parts;
    this.stopReviewing = every(runtime.clock, REVIEW_INTERVAL_MS, () => {
      for (const { id: topicId, subscription, phase } of router.cache.topics()) {
        const leader = subscription && this.leaders.current({ topicId, partition: 0, epoch: 0 });
        if (leader && phase === "ready") this.dispatcherOf(leader).catch(expectFailure);
      }
    });
  }

  /** Waits a while for open invocations, whose records would otherwise go to the function again. */
  async drain(): Promise<void> {
    const { openEvents, runtime } = this.parts;
    openEvents.isDraining = true;
    const limits = { clock: runtime.clock, limitMs: DRAIN_TIMEOUT_MS };
    await waitUntil(() => openEvents.sizeBytes === 0, [openEvents.closed], limits);
  }

  stop(): void {
    this.stopReviewing?.();
    this.parts.openEvents.abandoning.abort();
    for (const { stopping } of this.running.values()) stopping.abort();
  }

  private async find(call: InEpoch): Promise<Dispatcher> {
    return this.dispatcherOf(this.leaders.current(call) ?? (await this.leaders.require(call)));
  }

  private dispatcherOf(leader: Leader): Promise<Dispatcher> {
    const known = this.running.get(leader);
    if (known) return known.dispatcher;
    const stopping = new Canceller();
    const dispatcher = Dispatcher.start(this.parts, leader, stopping.signal);
    this.running.set(leader, { dispatcher, stopping });
    let { version } = leader.topic;
    const stopListening = leader.changed.on(() => {
      if (leader.isDeposed) return stopping.abort();
      if (version === leader.topic.version) return;
      ({ version } = leader.topic);
      dispatcher.then(({ stir }) => stir(), expectFailure);
    });
    onAbort(stopping.signal, () => {
      stopListening();
      this.running.delete(leader);
    });
    dispatcher.catch(() => stopping.abort());
    return dispatcher;
  }
}
