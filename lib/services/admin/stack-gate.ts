// When an instance may end. Every answer rests on consistent reads of the table.
import { BROKERS_SCOPE, ChangeFeed } from "#cluster/metadata/change-feed.ts";
import { needsRecovery } from "#cluster/metadata/cluster-store.ts";
import type { MetadataCache } from "#cluster/metadata/metadata-cache.ts";
import type { Metadata } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import { isInSync, type BrokerItem, type PartitionItem } from "#core/protocol/state.ts";
import { subscriptionNameOf } from "#core/protocol/subscriptions.ts";
import { lowestBy } from "#core/runtime/collections.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { setClosing } from "./cluster-stop.ts";
import { StackView } from "./stack-view.ts";
import { persist, repeatUntilDone, type StackRuntime } from "./stack-wait.ts";

export interface Gate {
  readonly slot: string;
  /** Of the broker on this instance. */
  readonly url: string;
  readonly limitMs: number;
}

/**
 * A broker that has yet to hear of a change could still place a new partition the old way, and a
 * dead one passes for live at first.
 */
const STEADY_MS = 5000;

/** Waits until this instance's broker serves, and has all that can be had of what its slot had. */
export function awaitTakeover(
  runtime: StackRuntime,
  gate: Gate,
  isServing: () => Promise<boolean>,
): Promise<void> {
  const view = new StackView(runtime);
  const { cache, cluster } = view.metadata;
  return repeatUntilDone(runtime, { ...gate, steadyMs: STEADY_MS }, async () => {
    if (!(await isServing())) return "The broker is not serving. Its own log says why.";
    // A recovery needs the stack. An instance that this one replaces stays until it is over.
    if ((await cluster.load()).needsRecovery) return undefined;
    await view.load();
    const own = brokerAt(cache, gate);
    if (!own) return "The broker has not registered.";
    const earlier = cache.brokers().filter(({ id, slot }) => slot === own.slot && id !== own.id);
    const canBeCopied = (item: PartitionItem) => view.liveCopies(item).length > 0;
    const isHeld = (item: PartitionItem) => earlier.some((broker) => view.needs(item, broker));
    // A dead predecessor is dropped at once, so its absence does not prove that the copy is made.
    const isBehind = (item: PartitionItem) =>
      item.replicas.includes(own.id) && !isInSync(item, own.id);
    // What no live broker has is left on the earlier instance, which stays. One of level 1 does not.
    const wouldBeLost = (item: PartitionItem) =>
      earlier.some((broker) => !broker.formatLevel && view.needs(item, broker));
    return (
      view.obstacle((item) => canBeCopied(item) && isHeld(item), stillOn(earlier)) ??
      view.obstacle((item) => canBeCopied(item) && isBehind(item), "have yet to be copied") ??
      view.obstacle(
        wouldBeLost,
        'have no live copy. Bring their broker back, or give up what it alone has with "millrace cluster elect"',
      )
    );
  });
}

/** Drains this instance's broker, and waits until all that it has is elsewhere. */
export function awaitDeparture(runtime: StackRuntime, gate: Gate): Promise<void> {
  const view = new StackView(runtime);
  return repeatUntilDone(runtime, { ...gate, steadyMs: STEADY_MS }, async () => {
    const { needsRecovery: need } = await view.metadata.cluster.load();
    // Such a table does not know what is on this disk.
    if (need) return needsRecovery(need).message;
    await view.load();
    const own = brokerAt(view.metadata.cache, gate);
    if (!own) return undefined;
    await setDraining(runtime, view.metadata, [own], true);
    return view.obstacle((item) => view.needs(item, own), stillOn([own]));
  });
}

/**
 * Like `awaitDeparture`, but a broker that leads a partition of which no other broker can keep a
 * copy closes its partitions, which uploads them. If it cannot leave even so, it opens them again.
 */
export async function uploadAndDepart(
  runtime: StackRuntime & Pick<Runtime, "bucket">,
  gate: Gate,
): Promise<void> {
  const view = new StackView(runtime);
  const { metadata } = view;
  try {
    await repeatUntilDone(runtime, { ...gate, steadyMs: STEADY_MS }, async () => {
      const { needsRecovery: need } = await metadata.cluster.load();
      if (need) throw needsRecovery(need);
      await view.load();
      const own = brokerAt(metadata.cache, gate);
      if (!own) return undefined;
      const isLastCopy = (item: PartitionItem) =>
        item.leader?.broker === own.id &&
        view.liveCopies(item).every(({ id, draining }) => id === own.id || draining);
      const obstacle = view.obstacle(isLastCopy, "are on this broker alone, and not in the bucket");
      if (!obstacle) return undefined;
      metadata.formatLevel.require("An orderly stop");
      // A closed partition needs the bucket to open again.
      await runtime.bucket.list("catalog/");
      await setClosing(runtime, metadata, [own], true);
      return obstacle;
    });
    await awaitDeparture(runtime, { ...gate, limitMs: 2 * STEADY_MS });
  } catch (error) {
    await persist(runtime, () => reopen(runtime, metadata, gate));
    throw error;
  }
}

async function reopen(runtime: StackRuntime, metadata: Metadata, gate: Gate): Promise<void> {
  await metadata.loadBrokers();
  const own = brokerAt(metadata.cache, gate);
  if (own && !isStopped(metadata.cache)) await setClosing(runtime, metadata, [own], false);
}

/** Whether an orderly stop of the whole cluster has begun, or it never had a broker. */
export function isStopped(cache: MetadataCache): boolean {
  return cache.brokers().every(({ closing }) => closing);
}

/** Empties the slots that a stack drops, and puts back in use those that a rollback restores. */
export function changeSlots(
  runtime: StackRuntime,
  { from, to }: Readonly<Record<"from" | "to", readonly string[]>>,
  limitMs: number,
): Promise<void> {
  const view = new StackView(runtime);
  const { metadata } = view;
  const { cache } = metadata;
  return repeatUntilDone(runtime, { limitMs, steadyMs: STEADY_MS }, async () => {
    await view.load();
    const added = cache.brokers().filter(({ slot }) => to.includes(slot) && !from.includes(slot));
    await setDraining(runtime, metadata, added, false);
    const dropped = cache.brokers().filter(({ slot }) => !to.includes(slot));
    if (dropped.length === 0) return undefined;
    checkReplicasFit(cache, to.length);
    await setDraining(runtime, metadata, dropped, true);
    // The others are left from before the cluster was parked, and have no instance to wait for.
    const running = dropped.filter(({ slot }) => from.includes(slot));
    const { needsRecovery: need } = await metadata.cluster.load();
    if (need && running.length > 0) throw needsRecovery(need);
    const isHeld = ({ replicas }: PartitionItem) => running.some(({ id }) => replicas.includes(id));
    const why = "A replica leaves its slot only while the others are in sync";
    return view.obstacle(isHeld, `${stillOn(running)}. ${why}`);
  });
}

function checkReplicasFit(cache: MetadataCache, brokerCount: number): void {
  const wide = cache
    .topics()
    .find(({ phase, settings }) => phase !== "deleting" && settings.replicas > brokerCount);
  if (!wide) return;
  const subscription = subscriptionNameOf(wide.name);
  const kind = subscription ? "subscription" : "topic";
  const message = `The ${kind} "${subscription ?? wide.name}" has ${wide.settings.replicas} replicas, and there would be only ${brokerCount} brokers. Deploy with a higher brokersPerZone, or delete the ${kind}.`;
  throw failure("not_enough_brokers", message);
}

/** An earlier instance may have had the same address. */
function brokerAt(cache: MetadataCache, { slot, url }: Gate): BrokerItem | undefined {
  const isOwn = (one: BrokerItem) =>
    one.slot === slot && new URL(one.url).host === new URL(url).host;
  const brokers = cache.brokers().filter(isOwn);
  return lowestBy(brokers, ({ generation }) => [-generation]);
}

async function setDraining(
  runtime: StackRuntime,
  metadata: Metadata,
  brokers: readonly BrokerItem[],
  draining: boolean,
): Promise<void> {
  for (const { id } of brokers.filter((broker) => broker.draining !== draining)) {
    await metadata.updateBroker(id, (found) =>
      found && found.draining !== draining ? { ...found, draining } : undefined,
    );
    await new ChangeFeed(runtime).announce([BROKERS_SCOPE]);
  }
}

function stillOn(brokers: readonly BrokerItem[]): string {
  return `are still on ${brokers.map(({ id }) => id).join(", ")}`;
}
