// A subscription is defined by the item of the topic that holds its state. All of this is pure.
import { failure } from "#core/protocol/errors.ts";
import { MIB } from "#core/protocol/limits.ts";
import type { SubscriptionState, TopicState } from "#core/protocol/state.ts";
import {
  type PushSettings,
  type Subscription,
  subscriptionNameOf,
} from "#core/protocol/subscriptions.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { whyUnfit } from "#core/records/dead-letter.ts";
import { invariant, type MillraceError } from "#core/runtime/errors.ts";
import { quote } from "#core/runtime/quote.ts";
import { differences } from "./topic-rules.ts";

const PUSH_FIELDS: (keyof PushSettings)[] = ["lambda", "maxRecords", "concurrency"];

/** Its state is small, and is soon outdated by a snapshot. */
export function stateTopicSettings({ settings }: TopicState, usualReplicas: number): TopicSettings {
  return withDefaults({
    partitions: 1,
    // An acknowledgement survives whatever a record would.
    replicas: Math.max(settings.replicas, usualReplicas),
    minInSync: settings.minInSync,
    uncleanElection: settings.uncleanElection,
    retentionMs: null,
    segmentBytes: 16 * MIB,
    segmentMs: 60_000,
    // Whatever a snapshot has not outdated stays on the disks, so a failover needs no bucket.
    localRetentionMs: Number.MAX_SAFE_INTEGER,
  });
}

export function deadLetterTopicSettings({ settings }: TopicState): TopicSettings {
  const { replicas, minInSync } = settings;
  return withDefaults({ partitions: 1, replicas, minInSync, retentionMs: null });
}

export function checkSubscription({ topic, settings }: Omit<SubscriptionState, "start">): void {
  const { deadLetter, backoff } = settings;
  if (deadLetter === topic) {
    const message = `The dead letters would come round again, since "${topic}" is the subscription's own topic. Name another as "deadLetter".`;
    throw failure("invalid_request", message);
  }
  if (backoff.firstMs > backoff.mostMs) {
    const message = `In "backoff", "firstMs" is ${backoff.firstMs} and "mostMs" only ${backoff.mostMs}. Give both, with "mostMs" no less.`;
    throw failure("invalid_request", message);
  }
}

export function checkDeadLetterTopic(deadLetters: TopicState, source: TopicState): void {
  const rulesOf = ({ name, settings }: TopicState) => ({ name, ...settings });
  const reason = whyUnfit(rulesOf(deadLetters), [rulesOf(source)]);
  if (reason) throw failure("invalid_request", reason);
}

/** Says how each setting stands, among those that are not as wanted. Where it started is past. */
export function subscriptionDifferences(
  present: SubscriptionState,
  wanted: Omit<SubscriptionState, "start">,
): string[] {
  const fieldsOf = ({ topic, settings }: typeof wanted): Record<string, unknown> => ({
    topic,
    ...settings,
    backoff: [settings.backoff.firstMs, settings.backoff.mostMs].join(" to "),
    push: settings.push ? JSON.stringify(settings.push, PUSH_FIELDS) : "off",
    paused: undefined,
  });
  return differences(fieldsOf(present), fieldsOf(wanted));
}

export function definitionIn({ subscription }: TopicState): SubscriptionState {
  invariant(subscription, "a topic with a subscription's name defines it");
  return subscription;
}

export function publicSubscription(item: TopicState): Subscription {
  const { name, id, claim } = item;
  const { topic, settings } = definitionIn(item);
  return {
    name: subscriptionNameOf(name) ?? name,
    id,
    topic,
    ...settings,
    managedBy: claim?.stack,
  };
}

export function subscriptionNotFound(name: string): MillraceError {
  const remedy = "Check the name, or create it with POST /v1/subscriptions.";
  return failure("subscription_not_found", `There is no subscription ${quote(name)}. ${remedy}`);
}
