// A move adds the new replica, waits until all that stay are in sync, and removes the old one.
import { isInSync, type PartitionState } from "#core/protocol/state.ts";
import { lowestBy } from "#core/runtime/collections.ts";
import type { BrokerView } from "./cluster-view.ts";
import { bestInSync, withLeader, type Situation } from "./election.ts";
import { stayingIn } from "./load.ts";

/** A broker that keeps dying should not be handed work each time that it returns. */
const STEADY_MS = 2000;

/** Starts to replace a replica whose broker is lost or outgoing, if there is somewhere to go. */
export function withReplacement(situation: Situation): PartitionState | undefined {
  const { item, view, load } = situation;
  for (const from of stayingIn(item).map((id) => view.get(id))) {
    if (!from.isLost && !from.isOutgoing) continue;
    const zones = zonesBeside(situation, from);
    const to = lowestBy(destinations(situation), ({ id, slot, zone }) => [
      Number(zones.includes(zone)),
      Number(slot !== from.slot),
      ...load.replicas.rank(item.topicId, id),
    ]);
    if (to) return withMove(item, from, to);
  }
  return undefined;
}

/** Adds one replica, or marks one as leaving, so that those that stay are spread over the zones. */
export function withReplicaCount(situation: Situation): PartitionState | undefined {
  const { item, view, load, wantedReplicas } = situation;
  if (wantedReplicas === undefined) return undefined;
  const staying = stayingIn(item).map((id) => view.get(id));
  const countIn = (zone: string) => staying.filter((member) => member.zone === zone).length;
  if (staying.length < wantedReplicas) {
    const to = lowestBy(destinations(situation), ({ id, zone }) => [
      countIn(zone),
      ...load.replicas.rank(item.topicId, id),
    ]);
    return to && withReplica(item, to);
  }
  if (staying.length === wantedReplicas) return undefined;
  const from = lowestBy(staying, ({ id, zone, isLive }) => [
    Number(isLive && isInSync(item, id)),
    -countIn(zone),
    Number(id === item.leader?.broker),
    ...load.replicas.rank(item.topicId, id).map((count) => -count),
  ]);
  return from && { ...item, leaving: [...item.leaving, from.id] };
}

/** Removes the leaving replicas that are no longer needed. */
export function withMoveEnded(situation: Situation): PartitionState | undefined {
  const { item, view } = situation;
  if (item.leaving.length === 0 || !item.leader) return undefined;
  const staying = stayingIn(item);
  if (staying.every((id) => isInSync(item, id) && view.get(id).isLive)) {
    const next = { ...item, replicas: staying, leaving: [], isr: staying, suspects: [] };
    if (staying.includes(item.leader.broker)) return next;
    const leader = bestInSync(situation, staying);
    return leader && withLeader({ ...situation, item: next }, leader);
  }
  // Without a leader, even an outdated copy might be the best that an operator can elect.
  if (view.healthOf(item.leader) === "down") return undefined;
  const useless = item.leaving.filter((id) => view.get(id).isLost && !item.isr.includes(id));
  if (useless.length === 0) return undefined;
  const isKept = (id: string) => !useless.includes(id);
  return { ...item, replicas: item.replicas.filter(isKept), leaving: item.leaving.filter(isKept) };
}

/** Starts a move that spreads replicas better over zones, or else over brokers. */
export function withReplicaBalanced(situation: Situation): PartitionState | undefined {
  const { item, view, load } = situation;
  const targets = destinations(situation).filter(isSteady);
  if (targets.length === 0 || item.leaving.length > 0) return undefined;
  if (!item.replicas.every((id) => isInSync(item, id))) return undefined;
  for (const from of item.replicas.map((id) => view.get(id))) {
    const zones = zonesBeside(situation, from);
    const to = lowestBy(
      targets.filter(({ id, zone }) => {
        const gain = Number(zones.includes(from.zone)) - Number(zones.includes(zone));
        return gain > 0 || (gain === 0 && load.replicas.favors(item.topicId, from.id, id));
      }),
      ({ id }) => load.replicas.rank(item.topicId, id),
    );
    if (to) return withMove(item, from, to);
  }
  return undefined;
}

export function withLeaderBalanced(situation: Situation): PartitionState | undefined {
  const { item, load, view } = situation;
  if (!item.leader || item.leaving.length > 0) return undefined;
  const to = bestInSync(situation, item.isr);
  if (!to || !isSteady(to) || to.isOutgoing) return undefined;
  const from = view.get(item.leader.broker);
  const isBetter = from.isOutgoing || load.leaders.favors(item.topicId, from.id, to.id);
  return isBetter ? withLeader(situation, to) : undefined;
}

function withMove(item: PartitionState, from: BrokerView, to: BrokerView): PartitionState {
  return withReplica({ ...item, leaving: [...item.leaving, from.id] }, to);
}

function withReplica(item: PartitionState, { id }: BrokerView): PartitionState {
  return {
    ...item,
    replicas: [...new Set([...item.replicas, id])],
    leaving: item.leaving.filter((other) => other !== id),
  };
}

function destinations({ item, view }: Situation): BrokerView[] {
  const staying = stayingIn(item);
  return view.members.filter(
    ({ id, health, isOutgoing }) => health === "healthy" && !isOutgoing && !staying.includes(id),
  );
}

function zonesBeside({ item, view }: Situation, member: BrokerView): string[] {
  return stayingIn(item).flatMap((id) => (id === member.id ? [] : view.get(id).zone));
}

function isSteady({ health, forMs }: BrokerView): boolean {
  return health === "healthy" && forMs >= STEADY_MS;
}
