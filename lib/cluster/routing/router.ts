import { failure } from "#core/protocol/errors.ts";
import {
  type BrokerItem,
  isUsable,
  type PartitionId,
  type TopicItem,
} from "#core/protocol/state.ts";
import { backoffMs } from "#core/runtime/backoff.ts";
import { Canceller, type CancelSignal, onAbort } from "#core/runtime/cancellation.ts";
import { sleep, within, type Cancel, type Deadline } from "#core/runtime/clock.ts";
import { expectFailure, hasCode, isRetryable, type MillraceError } from "#core/runtime/errors.ts";
import { waitUntil } from "#core/runtime/events.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { MetadataCache } from "../metadata/metadata-cache.ts";
import type { Metadata } from "../metadata/metadata.ts";
import type { RpcOptions, Lane, RpcClient } from "../rpc/client.ts";
import { CONNECTION_FAILURES, rpcFailure, withDetails } from "../rpc/errors.ts";
import type { CallName, RequestOf, ResponseOf } from "../rpc/messages.ts";
import { BrokerPicker } from "./broker-picker.ts";
import { RouteWatcher } from "./route-watcher.ts";
import { TopicLoader } from "./topic-loader.ts";

export interface LeaderRoute {
  readonly broker: BrokerItem;
  readonly epoch: number;
}

export interface CallDeadline {
  readonly deadline: Deadline;
  readonly signal?: CancelSignal | undefined;
  /** How long the leader may hold the call on purpose. The signal then cancels the call itself. */
  readonly holdMs?: number;
}

export interface RouterOptions {
  /** A broker's metadata cache is kept current for it. A Lambda has to ask after a failure. */
  readonly isCachePushed: boolean;
}

/** The calls that only a partition's leader answers, with the lane for each. */
const LEADER_LANES = {
  append: "write",
  mark: "write",
  findIds: "write",
  seekTime: "read",
  seekTimestamp: "read",
  receive: "read",
  settle: "write",
  redrive: "write",
  seekSubscription: "write",
  subscriptionStatus: "read",
} as const satisfies Record<string, Lane>;
type LeaderCall = keyof typeof LEADER_LANES;

const ATTEMPT_TIMEOUT_MS = 4000;
const ROUTE_CHECK_INTERVAL_MS = 200;
const RETRY_BACKOFF = { firstMs: 10, mostMs: 100 };
/** A new route ends the wait at once. Knocking on a dead broker's door only slows the election. */
const ELECTION_TIMEOUT_MS = 1000;

/** Trouble with the way to the leader, which an election or a new connection may end. */
const ROUTE_FAILURES = [
  ...CONNECTION_FAILURES,
  "not_leader",
  "replica_failed",
  "leader_unavailable",
];

/** The leader is there and says why it must wait, so these are also what the caller hears. */
const PAUSES = ["not_enough_replicas", "seam_pending", "partition_closed"];

/** Finds topics and their leaders, and calls them. */
export class Router {
  readonly cache: MetadataCache;
  private readonly loader: TopicLoader;
  private readonly watcher: RouteWatcher;
  private readonly anyBroker: BrokerPicker;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "random">,
    metadata: Metadata,
    private readonly rpc: RpcClient,
    private readonly options: RouterOptions,
  ) {
    this.cache = metadata.cache;
    this.loader = new TopicLoader(runtime.clock, metadata);
    this.watcher = new RouteWatcher(runtime, this.cache, rpc, this.loader);
    this.anyBroker = new BrokerPicker(runtime.random, metadata, rpc);
  }

  /** The topic as last known, or else from the table. Fails as `refreshTopic` does. */
  async topic(name: string): Promise<TopicItem> {
    const known = this.cache.topic(name);
    return isUsable(known) ? known : this.refreshTopic(name);
  }

  /** Reads the topic anew. Fails with `topic_not_found`, or promptly with `table_unavailable`. */
  async refreshTopic(name: string): Promise<TopicItem> {
    const topic = await this.refreshAnyTopic(name);
    if (isUsable(topic)) return topic;
    throw topicNotFound(name);
  }

  /** Also finds one that holds a subscription's state, which no user may read or write. */
  async refreshAnyTopic(name: string): Promise<TopicItem> {
    const topic = await this.loader.load(name);
    if (topic?.phase === "ready") return topic;
    throw topicNotFound(name);
  }

  leaderOf(id: PartitionId): LeaderRoute | undefined {
    const item = this.cache.partition(id);
    if (!item?.leader || item.deleted) return undefined;
    const broker = this.cache.broker(item.leader.broker);
    return broker && { broker, epoch: item.leaderEpoch };
  }

  /** One call to one broker. */
  async call<Name extends CallName>(
    broker: BrokerItem,
    name: Name,
    request: RequestOf<Name>,
    options: RpcOptions,
  ): Promise<ResponseOf<Name>> {
    try {
      return await this.rpc.call(broker, name, request, options);
    } catch (error) {
      expectFailure(error);
      this.learnFrom(error);
      throw error;
    }
  }

  /** Takes in the newer items that an error may carry. */
  learnFrom(error: { details: Record<string, unknown> }): void {
    if (error.details.items) this.cache.absorb(error.details.items);
  }

  /**
   * Calls a partition's leader, and rides out failovers and missing replicas until the deadline.
   * Trouble with the route ends as `leader_unavailable`; other codes pass through. Every failure
   * has `details.written`, which is "no" only if no attempt can have appended anything.
   */
  async callLeader<Name extends LeaderCall>(
    name: Name,
    request: PartitionId & Omit<RequestOf<Name>, "epoch">,
    limits: CallDeadline,
  ): Promise<ResponseOf<Name>> {
    const { deadline, signal } = limits;
    let written = "no";
    let previous: MillraceError | undefined;
    for (let failures = 1; ; failures++) {
      const route = this.leaderOf(request);
      const leftBeforeMs = deadline.remainingMs;
      try {
        if (!route) throw this.whyNoRoute(request);
        return await this.attempt(route, name, request, limits);
      } catch (error) {
        expectFailure(error);
        if (error.details.written !== "no") written = "unknown";
        if (!hasCode(error, ...PAUSES, ...ROUTE_FAILURES)) {
          throw withDetails(error, { written });
        }
        const needsElection = !route || error.code === "connection_refused";
        const limitMs = needsElection
          ? Math.min(ELECTION_TIMEOUT_MS, Math.ceil(deadline.remainingMs))
          : backoffMs(this.runtime.random, RETRY_BACKOFF, failures);
        await this.awaitMove(request, route, limitMs, signal);
        // The leader would hold the next call as long, and one that is cut short is in doubt.
        const tookMs = leftBeforeMs - deadline.remainingMs;
        const isLate = error.code === "seam_pending" && deadline.remainingMs < tookMs;
        if (deadline.passed || isLate || signal?.aborted) {
          throw giveUp(request, error, previous, written);
        }
        previous = error;
      }
    }
  }

  /** For the calls that every broker answers. It tries one after another until the deadline. */
  async callAnyBroker<Name extends "prepareOffsets" | "endOffsets">(
    name: Name,
    request: RequestOf<Name>,
    { deadline }: CallDeadline,
  ): Promise<ResponseOf<Name>> {
    const { clock, random } = this.runtime;
    for (let failures = 1; ; failures++) {
      try {
        const broker = await this.anyBroker.pick(failures > 1);
        const options = { lane: "write", timeoutMs: ATTEMPT_TIMEOUT_MS } as const;
        return await this.call(broker, name, request, options);
      } catch (error) {
        if (!isRetryable(error) || deadline.passed) throw error;
        await sleep(clock, backoffMs(random, RETRY_BACKOFF, failures));
      }
    }
  }

  /** A frozen leader neither answers nor fails, so a slow call keeps an eye on the route. */
  private async attempt<Name extends LeaderCall>(
    route: LeaderRoute,
    name: Name,
    request: PartitionId,
    { deadline, signal, holdMs }: CallDeadline,
  ): Promise<ResponseOf<Name>> {
    const inEpoch = Object.assign({}, request, { epoch: route.epoch }) as RequestOf<Name>;
    const held = holdMs === undefined ? undefined : new Canceller();
    const stopListening = held && onAbort(signal, () => held.abort());
    const timeoutMs = ATTEMPT_TIMEOUT_MS + (holdMs ?? 0);
    const call = this.call(route.broker, name, inEpoch, {
      lane: LEADER_LANES[name],
      timeoutMs,
      signal: held,
    });
    try {
      do {
        const response = await within(this.runtime.clock, ROUTE_CHECK_INTERVAL_MS, call);
        if (response) return response;
        this.lookForMove(request, route);
      } while (!deadline.passed && !this.hasMoved(request, route));
    } finally {
      stopListening?.();
    }
    held?.abort();
    throw rpcFailure("call_timeout", `Broker ${route.broker.id} did not answer in time.`);
  }

  private async awaitMove(
    id: PartitionId,
    from: LeaderRoute | undefined,
    limitMs: number,
    signal: CancelSignal | undefined,
  ): Promise<void> {
    const stopWatching = this.watchRoutes(id, from);
    const options = { clock: this.runtime.clock, limitMs, signal };
    await waitUntil(() => this.hasMoved(id, from), [this.cache.changed], options);
    stopWatching?.();
  }

  private hasMoved(id: PartitionId, from: LeaderRoute | undefined): boolean {
    const route = this.leaderOf(id);
    return route?.epoch !== from?.epoch || route?.broker.rpcAddress !== from?.broker.rpcAddress;
  }

  /** A watch makes its first look at once, so one that is cancelled at once is a single look. */
  private lookForMove(id: PartitionId, failing: LeaderRoute): void {
    const stopWatching = this.watchRoutes(id, failing);
    stopWatching?.();
  }

  private watchRoutes(
    { topicId }: PartitionId,
    failing: LeaderRoute | undefined,
  ): Cancel | undefined {
    const topic = this.options.isCachePushed ? undefined : this.cache.topicById(topicId);
    return topic && this.watcher.watch(topic.name, failing?.broker.id);
  }

  private whyNoRoute(id: PartitionId): MillraceError {
    if (!this.cache.topicById(id.topicId) || this.cache.partition(id)?.deleted) {
      return rpcFailure("topic_deleted", "The topic was deleted.", { written: "no" });
    }
    return rpcFailure("not_leader", "None of its in-sync replicas can lead.", { written: "no" });
  }
}

export function topicNotFound(name: string): MillraceError {
  const remedy = "Check the name, or create it with POST /v1/topics.";
  return failure("topic_not_found", `There is no topic ${JSON.stringify(name)}. ${remedy}`);
}

function giveUp(
  { partition }: PartitionId,
  last: MillraceError,
  previous: MillraceError | undefined,
  written: string,
): MillraceError {
  // The deadline may have cut the last attempt short, and then the one before it says more.
  const reason = last.code === "call_timeout" ? (previous ?? last) : last;
  if (PAUSES.includes(reason.code)) return withDetails(reason, { written });
  const message = `Partition ${partition} has no working leader. ${last.message} Retry, and see GET /v1/cluster if it lasts.`;
  return failure("leader_unavailable", message, { written });
}
