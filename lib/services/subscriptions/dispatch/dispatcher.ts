import { rpcFailure } from "#cluster/rpc/errors.ts";
import type { RequestOf, ResponseOf } from "#cluster/rpc/messages.ts";
import {
  type Redriven,
  type RedriveRequest,
  type Settled,
  type Settlement,
  subscriptionNameOf,
  type SubscriptionStatus,
} from "#core/protocol/subscriptions.ts";
import { BackgroundTask } from "#core/runtime/background-task.ts";
import { Canceller, type CancelSignal, onAbort } from "#core/runtime/cancellation.ts";
import { type Cancel, every } from "#core/runtime/clock.ts";
import type { Leader } from "#storage/replication/leader.ts";
import { definitionIn } from "../../admin/subscription-rules.ts";
import { expire, type LeaseTerms, recall, settle } from "../state/leases.ts";
import type { Source } from "../state/model.ts";
import { hasChanges, startOf } from "../state/rows.ts";
import { WorkQueue } from "../state/work-queue.ts";
import type { DispatchContext, DispatchParts } from "./context.ts";
import { DeadLetters } from "./dead-letters.ts";
import { moved, Obstacles } from "./obstacles.ts";
import { Pusher } from "./push/pusher.ts";
import { Receivers } from "./receivers.ts";
import { dropSpentRedrives, redrive } from "./redrive.ts";
import { Rereader } from "./rereader.ts";
import { Scanner } from "./scanner.ts";
import { SourceReader } from "./source-reader.ts";
import { firstQueue, sourceTopicOf, topicSourcesOf } from "./source-topic.ts";
import { StateLog } from "./state-log.ts";
import { statusOf } from "./status.ts";

const TICK_MS = 1000;

/**
 * Hands out one subscription's records, for as long as this broker leads the partition that holds
 * its state. Every decision is made in memory at once, and answered once it is saved.
 */
export class Dispatcher {
  private readonly context: DispatchContext;
  private readonly scanner: Scanner;
  private readonly rereader: Rereader;
  private readonly deadLetters: DeadLetters;
  private readonly receivers: Receivers;
  private readonly pusher: Pusher;
  private readonly chores: BackgroundTask;
  private timer: { readonly atMs: number; readonly cancel: Cancel } | undefined;
  private isStirred = false;

  /** The signal must abort when the leader's epoch ends. */
  static async start(
    parts: DispatchParts,
    leader: Leader,
    signal: CancelSignal,
  ): Promise<Dispatcher> {
    const definition = definitionIn(leader.topic);
    const { settings } = definition;
    const reader = new SourceReader(parts, leader.topic.id, settings.ordering === "key", signal);
    const log = new StateLog(parts, leader);
    const queue = (await log.load(reader)) ?? (await firstQueue(parts, definition));
    if (signal.aborted) throw moved();
    return new Dispatcher(leader, log, { ...parts, queue, reader, signal });
  }

  private constructor(
    private readonly leader: Leader,
    private readonly log: StateLog,
    parts: DispatchParts & Pick<DispatchContext, "queue" | "reader" | "signal">,
  ) {
    const { id, name } = leader.topic;
    const context = (this.context = {
      ...parts,
      id,
      name: subscriptionNameOf(name) ?? name,
      obstacles: new Obstacles(),
      definition: () => definitionIn(leader.topic),
      stir: this.stir,
    });
    const [save, terms] = [() => this.save(), () => this.terms()];
    const scanner = (this.scanner = new Scanner(context));
    const rereader = (this.rereader = new Rereader(context));
    this.deadLetters = new DeadLetters(context, { rereader, save, terms });
    const checkOpen = () => log.checkOpen();
    this.receivers = new Receivers(context, { scanner, rereader, terms, checkOpen });
    this.pusher = new Pusher(context, { terms, checkOpen, save });
    this.chores = new BackgroundTask(parts.runtime, () => this.doChores());
    const stopTicking = every(parts.runtime.clock, TICK_MS, () => {
      this.chores.request();
      this.stir();
    });
    onAbort(parts.signal, () => {
      stopTicking();
      this.stop();
    });
    this.stir();
  }

  async receive(
    request: RequestOf<"receive">,
    signal: CancelSignal,
  ): Promise<ResponseOf<"receive">> {
    const { queue, runtime, router, broker, definition } = this.context;
    const { maxRecords, onGap } = request;
    await sourceTopicOf(this.context);
    const settling = request.settle && this.settle(request.settle);
    const waiting = new Canceller();
    const giveUp = () => waiting.abort();
    const stopListening = onAbort(signal, giveUp);
    settling?.catch(giveUp);
    const { leaseMs = this.terms().settings.leaseMs } = request;
    const waitMs = Math.min(request.waitMs, Math.max(0, request.untilMs - runtime.clock.nowMs()));
    const receiving = this.receivers.receive({ maxRecords, leaseMs, waitMs, onGap }, waiting);
    const [settled, supplied] = await Promise.allSettled([settling, receiving]);
    stopListening();
    if (supplied.status === "rejected")
      throw settled.status === "rejected" ? settled.reason : supplied.reason;
    const { gaps, ...handout } = supplied.value;
    const receipts = handout.deliveries.map(([receipt]) => receipt);
    try {
      if (settled.status === "rejected") throw settled.reason;
      // ▲ A successor would otherwise hand the records out again while they are still held.
      if (receipts.length > 0) await this.save();
      if (signal.aborted && receipts.length > 0)
        throw rpcFailure("call_cancelled", "The caller has gone.");
    } catch (error) {
      recall(queue, receipts, this.terms());
      this.stir();
      throw error;
    }
    return {
      topic: definition().topic,
      dispatcherUrl: router.cache.broker(broker)?.url,
      leaseMs,
      ...settled.value,
      gaps: gaps.length > 0 ? gaps : undefined,
      ...handout,
    };
  }

  async settle(settlement: Settlement): Promise<Settled> {
    this.log.checkOpen();
    const stale = settle(this.context.queue, settlement, this.terms());
    this.stir();
    // ▲ An acknowledged record never comes again.
    await this.commit();
    return { stale };
  }

  async redrive(request: RedriveRequest): Promise<Redriven> {
    const count = await this.deadLetters.whileSettled((topic, ledger) => {
      this.log.checkOpen();
      return redrive(this.context, topic, ledger, request);
    });
    this.scanner.hurry();
    await this.commit();
    return { count };
  }

  /** Forgets all that it knew of these partitions, and of every other if the topic is a new one. */
  async seek({
    topic,
    places,
    dryRun,
  }: RequestOf<"seekSubscription">): Promise<ResponseOf<"seekSubscription">> {
    const { queue, obstacles } = this.context;
    let previous: (number | null)[] = [];
    await this.scanner.between(() => {
      const [kept, outdated] = [new Map<number, Source>(), new Set<Source>()];
      for (const source of topicSourcesOf(queue)) {
        if (source.topicId === topic.id) kept.set(source.partition, source);
        else outdated.add(source);
      }
      const sought = places.map(({ partition }) => kept.get(partition));
      previous = sought.map((source) => (source ? lowestUnsettled(queue, source) : null));
      if (dryRun) return;
      this.log.checkOpen();
      queue.dropSources(new Set([...outdated, ...sought.flatMap((source) => source ?? [])]));
      for (const { partition, place } of places) {
        queue.addSource({ topic: topic.name, topicId: topic.id, partition }, place);
      }
      queue.summary.skipped = undefined;
      obstacles.clear();
    });
    this.scanner.hurry();
    await this.commit();
    return { previous };
  }

  status(): Promise<SubscriptionStatus> {
    expire(this.context.queue, this.terms());
    return statusOf(this.context, this.rereader, this.pusher);
  }

  /** Each part looks for work once, after whatever else happens in this turn. */
  readonly stir = (): void => {
    if (this.isStirred) return;
    this.isStirred = true;
    void Promise.resolve().then(() => {
      this.isStirred = false;
      if (this.context.signal.aborted) return;
      expire(this.context.queue, this.terms());
      this.receivers.serve();
      this.pusher.serve();
      for (const part of [this.scanner, this.rereader, this.deadLetters]) part.review();
      this.setTimer();
    });
  };

  private terms(): LeaseTerms {
    const { runtime, id: subscriptionId } = this.context;
    const { settings } = definitionIn(this.leader.topic);
    const nowMs = Math.floor(runtime.clock.nowMs());
    return { subscriptionId, epoch: this.leader.term.epoch, settings, nowMs };
  }

  private save(): Promise<boolean> {
    return this.log.save(this.context.queue);
  }

  /** ▲ Only a write proves that no successor has taken over, whose receipts this one does not know. */
  private async commit(): Promise<void> {
    if (!(await this.save())) await this.leader.confirm();
  }

  private setTimer(): void {
    const { clock } = this.context.runtime;
    const atMs = Math.min(this.context.queue.nextTimeoutMs, clock.nowMs() + this.pusher.waitMs);
    if (atMs >= (this.timer?.atMs ?? Infinity)) return;
    this.timer?.cancel();
    const cancel = clock.after(Math.min(Math.max(atMs - clock.nowMs(), 1), TICK_MS), () => {
      this.timer = undefined;
      this.stir();
    });
    this.timer = { atMs, cancel };
  }

  private async doChores(): Promise<void> {
    const { queue } = this.context;
    dropSpentRedrives(queue);
    if (hasChanges(queue)) await this.save();
    await this.log.trim();
  }

  private stop(): void {
    this.timer?.cancel();
    this.receivers.endAll(moved());
    for (const part of [this.scanner, this.rereader, this.deadLetters, this.pusher, this.chores])
      void part.stop();
  }
}

function lowestUnsettled(queue: WorkQueue, source: Source): number {
  let lowest = source.frontier.offset;
  const see = (item: { source: Source }, offset: number) => {
    if (item.source === source) lowest = Math.min(lowest, offset);
  };
  for (const record of queue.pending.values()) see(record, record.offset);
  for (const backlog of queue.backlogs.values()) see(backlog, startOf(backlog));
  for (const block of queue.blocks.values()) see(block, block.startOffset);
  return lowest;
}
