import type { CallDeadline } from "#cluster/routing/router.ts";
import type { InEpoch, RequestOf, ResponseOf } from "#cluster/rpc/messages.ts";
import type { SubscriptionCalls } from "#cluster/rpc/subscription-messages.ts";
import { placeOf } from "#core/protocol/cursor.ts";
import { failure, isErrorCode } from "#core/protocol/errors.ts";
import type { SeekResult } from "#core/protocol/groups.ts";
import { FAILOVER_WAIT_MS } from "#core/protocol/limits.ts";
import { toEpochMs } from "#core/protocol/request-schemas.ts";
import type { TopicItem, TopicState } from "#core/protocol/state.ts";
import {
  defaultSettings,
  type NewSubscription,
  type ReceiveRequest,
  type Redriven,
  type RedriveRequest,
  type Settled,
  type Settlement,
  stateTopicOf,
  type Subscription,
  type SubscriptionDescription,
  type SubscriptionPatch,
  type SubscriptionSeek,
  type SubscriptionSettings,
  withPatch,
} from "#core/protocol/subscriptions.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { range } from "#core/runtime/collections.ts";
import { expectFailure, hasCode, ignoring, isRetryable } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { Caller } from "../access/caller.ts";
import { type AdminContext, tellLiveBrokers } from "../admin/context.ts";
import {
  checkDeadLetterTopic,
  checkSubscription,
  deadLetterTopicSettings,
  definitionIn,
  publicSubscription,
  stateTopicSettings,
  subscriptionDifferences,
  subscriptionNotFound,
} from "../admin/subscription-rules.ts";
import type { TopicAdmin } from "../admin/topic-admin.ts";
import type { PositionReader } from "../reads/position-reader.ts";
import { SeekTargets } from "../reads/seek-targets.ts";
import { NO_HANDOUT } from "./dispatch/handout.ts";

export interface SubscriptionsParts {
  readonly admin: AdminContext;
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger">;
  readonly topics: Pick<TopicAdmin, "ensure" | "delete" | "usualReplicas">;
  readonly positions: Pick<PositionReader, "start">;
}

type DispatcherCall = keyof SubscriptionCalls;

/** A dispatcher may look for records a little beyond the wait. With it, a call stays under 29 s. */
const RECEIVE_SLACK_MS = 7000;

/** What callers can ask of subscriptions, on any broker. Their dispatchers do the rest. */
export class Subscriptions {
  private readonly targets: SeekTargets;

  constructor(private readonly parts: SubscriptionsParts) {
    this.targets = new SeekTargets({ ...parts, formatLevel: parts.admin.metadata.formatLevel });
  }

  async create(
    caller: Caller,
    { name, topic: topicName, from = "earliest", ...options }: NewSubscription,
  ): Promise<{ subscription: Subscription; created: boolean }> {
    const { admin, topics, positions } = this.parts;
    const settings = withPatch(defaultSettings(name), options);
    const wanted = { topic: topicName, settings };
    checkSubscription(wanted);
    admin.metadata.formatLevel.require("A subscription");
    const topic = await admin.router.refreshTopic(topicName);
    let item = await this.find(name, { isFresh: true }).catch(ignoring("subscription_not_found"));
    let created = false;
    if (!item) {
      const partitions = range(topic.settings.partitions);
      const at = from === "earliest" || from === "latest" ? from : { timeMs: toEpochMs(from) };
      const places = (await positions.start({ topic, partitions }, at)).map(placeOf);
      await this.provideDeadLetterTopic(caller, name, topic, settings);
      ({ item, created } = await topics.ensure({
        name: stateTopicOf(name),
        settings: stateTopicSettings(topic, topics.usualReplicas),
        subscription: { ...wanted, start: { topicId: topic.id, at: places } },
      }));
    }
    const unlike = subscriptionDifferences(definitionIn(item), wanted).join("; ");
    if (unlike) {
      const message = `The subscription "${name}" exists with other settings: ${unlike}. Choose another name, or PATCH it. Only its topic and ordering cannot change.`;
      throw failure("subscription_exists", message);
    }
    return { subscription: publicSubscription(item), created };
  }

  /** In order of name. */
  list(): Promise<Subscription[]> {
    const ready = this.parts.admin.metadata.cache
      .topics()
      .filter((one) => one.subscription && one.phase === "ready");
    return Promise.resolve(
      ready.sort((a, b) => (a.name < b.name ? -1 : 1)).map(publicSubscription),
    );
  }

  async describe(name: string): Promise<SubscriptionDescription> {
    const item = await this.find(name);
    return { ...publicSubscription(item), ...(await this.call(item, "subscriptionStatus", {})) };
  }

  async update(caller: Caller, name: string, patch: SubscriptionPatch): Promise<Subscription> {
    const { admin } = this.parts;
    const patched = (found: TopicState) => {
      const definition = definitionIn(found);
      const subscription = { ...definition, settings: withPatch(definition.settings, patch) };
      checkSubscription(subscription);
      return { ...found, subscription };
    };
    const known = await this.find(name, { isFresh: true });
    const { topic, settings } = patched(known).subscription;
    if (patch.deadLetter) {
      await this.provideDeadLetterTopic(caller, name, await admin.router.topic(topic), settings);
    }
    const item = await admin.metadata.updateTopic(known.name, (found) =>
      found?.id === known.id && found.phase === "ready" ? patched(found) : undefined,
    );
    if (item?.id !== known.id || item.phase !== "ready") throw subscriptionNotFound(name);
    await tellLiveBrokers(admin, { topics: [item] });
    return publicSubscription(item);
  }

  /** Its dead-letter topic stays. */
  async delete(name: string): Promise<void> {
    await this.parts.topics.delete(stateTopicOf(name)).catch(renaming(name));
  }

  async receive(
    caller: Caller,
    name: string,
    request: ReceiveRequest,
    signal: CancelSignal | undefined,
  ): Promise<ResponseOf<"receive">> {
    const { clock } = this.parts.runtime;
    const item = await this.findToConsume(caller, name);
    const holdMs = request.waitMs;
    const deadline = new Deadline(clock, holdMs + RECEIVE_SLACK_MS);
    const timed = { untilMs: clock.nowMs() + holdMs, ...request };
    try {
      return await this.call(item, "receive", timed, { deadline, signal, holdMs });
    } catch (error) {
      if (!signal?.aborted || !isRetryable(error)) throw error;
      // This broker may be stopping, and its callers should see no more of that than an early end.
      const { topic, settings } = definitionIn(item);
      const settled = request.settle && (await this.call(item, "settle", request.settle));
      return { topic, leaseMs: request.leaseMs ?? settings.leaseMs, ...settled, ...NO_HANDOUT };
    }
  }

  async settle(caller: Caller, name: string, settlement: Settlement): Promise<Settled> {
    return this.call(await this.findToConsume(caller, name), "settle", settlement);
  }

  async redrive(name: string, request: RedriveRequest): Promise<Redriven> {
    return this.call(await this.find(name), "redrive", request);
  }

  async seek(caller: Caller, name: string, request: SubscriptionSeek): Promise<SeekResult> {
    const { partition, to, dryRun = false } = request;
    const item = await this.findToConsume(caller, name);
    const topic = await this.parts.admin.router.refreshTopic(definitionIn(item).topic);
    const places = await this.targets.resolve(topic, partition, to);
    const move = { topic: { name: topic.name, id: topic.id }, places, dryRun };
    const { previous } = await this.call(item, "seekSubscription", move);
    const offsets = places.map(({ partition, place: { offset } }, index) => {
      return { topic: topic.name, partition, offset, previous: previous[index] ?? null };
    });
    return { dryRun, offsets };
  }

  private async find(name: string, { isFresh = false } = {}): Promise<TopicItem> {
    const { router } = this.parts.admin;
    const known = router.cache.topic(stateTopicOf(name));
    if (known?.phase === "ready" && !isFresh) return known;
    return router.refreshAnyTopic(stateTopicOf(name)).catch(renaming(name));
  }

  private async findToConsume(caller: Caller, name: string): Promise<TopicItem> {
    const item = await this.find(name);
    caller.require("consume", "topic", definitionIn(item).topic);
    return item;
  }

  /** The one that is named after the subscription is made for anyone who may make that. */
  private async provideDeadLetterTopic(
    caller: Caller,
    subscription: string,
    source: TopicItem,
    { deadLetter: name }: SubscriptionSettings,
  ): Promise<void> {
    if (name === null) return;
    const { admin, topics } = this.parts;
    const isOwn = name === defaultSettings(subscription).deadLetter;
    if (!isOwn) caller.require("produce", "topic", name);
    const found = await admin.router.refreshTopic(name).catch(ignoring("topic_not_found"));
    if (!found && !isOwn) caller.require("admin", "topic", name);
    const draft = { name, settings: deadLetterTopicSettings(source), deadLettersOf: subscription };
    const item = found ?? (await topics.ensure(draft)).item;
    if (item.deadLettersOf !== subscription) caller.require("produce", "topic", name);
    checkDeadLetterTopic(item, source);
  }

  private async call<Name extends DispatcherCall>(
    item: TopicItem,
    name: Name,
    request: Omit<RequestOf<Name>, keyof InEpoch>,
    limits: CallDeadline = { deadline: new Deadline(this.parts.runtime.clock, FAILOVER_WAIT_MS) },
  ): Promise<ResponseOf<Name>> {
    const addressed = { topicId: item.id, partition: 0, ...request } as RequestOf<Name>;
    try {
      return await this.parts.admin.router.callLeader(name, addressed, limits);
    } catch (error) {
      expectFailure(error);
      const isDeleted = this.parts.admin.metadata.cache.topicById(item.id)?.phase !== "ready";
      if (isDeleted) throw subscriptionNotFound(publicSubscription(item).name);
      throw isErrorCode(error.code) ? error : failure("unavailable", `${error.message} Retry.`);
    }
  }
}

function renaming(name: string) {
  return (error: unknown): never => {
    throw hasCode(error, "topic_not_found") ? subscriptionNotFound(name) : error;
  };
}
