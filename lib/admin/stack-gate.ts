// When an instance may end. Every answer rests on consistent reads of the table.
import type { Catalog } from "../metadata/catalog.ts";
import { BROKERS_SCOPE, ChangeFeed } from "../metadata/change-feed.ts";
import { Metadata } from "../metadata/metadata.ts";
import { failure } from "../protocol/errors.ts";
import { isInSync, type BrokerItem, type PartitionItem } from "../protocol/state.ts";
import { lowestBy } from "../runtime/collections.ts";
import { repeatUntilDone, type StackRuntime } from "./stack-wait.ts";

export interface Gate {
  readonly slot: string;
  /** Of the broker on this instance. */
  readonly url: string;
  readonly limitMs: number;
}

/** A broker that has yet to hear of a change could still place a new partition the old way. */
const STEADY_MS = 5000;

/** Waits until this instance's broker serves, and has everything that its slot had. */
export function awaitTakeover(
  runtime: StackRuntime,
  gate: Gate,
  isServing: () => Promise<boolean>,
): Promise<void> {
  const metadata = new Metadata(runtime);
  const { catalog } = metadata;
  return repeatUntilDone(runtime, { ...gate, steadyMs: STEADY_MS }, async () => {
    if (!(await isServing())) return "The broker is not serving. Its own log says why.";
    await metadata.loadEverything();
    const own = brokerAt(catalog, gate);
    if (!own) return "The broker has not registered.";
    const earlier = catalog.brokers().filter(({ id, slot }) => slot === own.slot && id !== own.id);
    // A dead predecessor is dropped at once, so its absence does not prove that the copy is made.
    const isBehind = (item: PartitionItem) =>
      item.replicas.includes(own.id) && !isInSync(item, own.id);
    return stillHeld(catalog, earlier) ?? listed(catalog, isBehind, "have yet to be copied");
  });
}

/** Drains this instance's broker, and waits until it has nothing. */
export function awaitDeparture(runtime: StackRuntime, gate: Gate): Promise<void> {
  const metadata = new Metadata(runtime);
  return repeatUntilDone(runtime, { ...gate, steadyMs: STEADY_MS }, async () => {
    await metadata.loadEverything();
    const own = brokerAt(metadata.catalog, gate);
    if (!own) return undefined;
    await setDraining(runtime, metadata, [own], true);
    return stillHeld(metadata.catalog, [own]);
  });
}

/** Empties the slots that a stack drops, and puts back in use those that a rollback restores. */
export function changeSlots(
  runtime: StackRuntime,
  { from, to }: Readonly<Record<"from" | "to", readonly string[]>>,
  limitMs: number,
): Promise<void> {
  const metadata = new Metadata(runtime);
  const { catalog } = metadata;
  const brokersOnlyIn = (slots: readonly string[], others: readonly string[]) =>
    catalog.brokers().filter(({ slot }) => slots.includes(slot) && !others.includes(slot));
  return repeatUntilDone(runtime, { limitMs, steadyMs: STEADY_MS }, async () => {
    await metadata.loadEverything();
    await setDraining(runtime, metadata, brokersOnlyIn(to, from), false);
    const dropped = brokersOnlyIn(from, to);
    const wide = catalog
      .topics()
      .find(({ phase, settings }) => phase !== "deleting" && settings.replicas > to.length);
    if (wide && dropped.length > 0) {
      const message = `The topic "${wide.name}" has ${wide.settings.replicas} replicas, and only ${to.length} brokers would be left. Keep brokersPerZone, or delete the topic.`;
      throw failure("not_enough_brokers", message);
    }
    await setDraining(runtime, metadata, dropped, true);
    return stillHeld(catalog, dropped);
  });
}

/** An earlier instance may have had the same address. */
function brokerAt(catalog: Catalog, { slot, url }: Gate): BrokerItem | undefined {
  const brokers = catalog.brokers().filter((one) => one.slot === slot && one.url === url);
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

function stillHeld(catalog: Catalog, brokers: readonly BrokerItem[]): string | undefined {
  const ids = brokers.map(({ id }) => id);
  const isHeld = ({ replicas }: PartitionItem) => replicas.some((id) => ids.includes(id));
  const why = `are still on ${ids.join(", ")}. A replica moves only while the others are in sync`;
  return listed(catalog, isHeld, why);
}

function listed(catalog: Catalog, isListed: (item: PartitionItem) => boolean, state: string) {
  const found = [...catalog.partitions()].filter(
    ({ topic, item }) => topic.phase !== "deleting" && isListed(item),
  );
  const [first] = found;
  if (!first) return undefined;
  return `Partitions (${found.length}, such as ${first.topic.name}/${first.item.partition}) ${state}.`;
}
