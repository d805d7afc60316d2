import { isInSync, OFFSET_CEILING_STEP, type PartitionState } from "#core/protocol/state.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { lowestBy } from "#core/runtime/collections.ts";
import { rankOf, type BrokerView, type ClusterView } from "./cluster-view.ts";
import type { BrokerLoad } from "./load.ts";

/** What a decision about one partition rests on. */
export interface Situation {
  readonly item: PartitionState;
  readonly settings: Pick<TopicSettings, "minInSync" | "uncleanElection">;
  /** Present while the topic's replicas are being changed to so many. */
  readonly wantedReplicas?: number | undefined;
  readonly view: ClusterView;
  readonly load: BrokerLoad;
}

/** A restart takes less, and should not cost a topic that opted in any records. */
const UNCLEAN_DELAY_MS = 5000;

/** Who should take over from a leader that is gone, or worse off than an in-sync follower. */
export function successor(situation: Situation): BrokerView | undefined {
  const health = situation.view.healthOf(situation.item.leader);
  if (health === "healthy") return undefined;
  const best = bestInSync(situation, situation.item.isr);
  if (best) return rankOf(best.health) < rankOf(health) ? best : undefined;
  return health === "down" ? longestTorn(situation) : undefined;
}

export function bestInSync({ item, view, load }: Situation, among: readonly string[]) {
  const candidates = among.filter((broker) => isInSync(item, broker)).map((id) => view.get(id));
  return lowestBy(
    candidates.filter((member) => member.isLive),
    ({ id, health, isOutgoing }) => [
      rankOf(health),
      Number(isOutgoing || item.leaving.includes(id)),
      ...load.leaders.rank(item.topicId, id),
    ],
  );
}

/** Whether a partition that no clean election can help should have an unclean one unasked. */
export function isDueUnclean(situation: Situation): boolean {
  const { item, view, settings } = situation;
  if (view.healthOf(item.leader) !== "down") return false;
  // With nobody to elect, the partition must first be given a new replica.
  if (!item.replicas.some((id) => view.get(id).isLive)) return false;
  // The bucket holds all of it, so no disk is worth waiting for.
  if (item.wholeOffset !== undefined) return true;
  const whole = undamaged(situation);
  if (whole.length > 0) return settings.uncleanElection && whole.every(isLongDown);
  const members = item.isr.map((id) => view.get(id));
  // A repair loses the damaged batches at most, and an unclean election may lose more.
  const isRepairing = item.suspects.some((one) => one.isRepairing);
  if (isRepairing && members.every((member) => member.isLive)) return false;
  return members.every((member) => member.isLive || !isAwaited(situation, member));
}

/** Leaves the dead out of the ISR where it can, which saves the new leader a write. */
export function withLeader(
  { item, view, settings }: Situation,
  leader: BrokerView,
): PartitionState {
  const next = {
    ...item,
    leader: { broker: leader.id, process: leader.process },
    leaderEpoch: item.leaderEpoch + 1,
    suspects: item.suspects.filter((suspect) => suspect.broker !== leader.id),
  };
  const fit = item.isr.filter((broker) => isInSync(next, broker) && view.get(broker).isLive);
  return fit.length >= settings.minInSync ? { ...next, isr: fit, suspects: [] } : next;
}

export function withUncleanLeader(item: PartitionState, leader: BrokerView): PartitionState {
  return {
    ...item,
    leader: { broker: leader.id, process: leader.process },
    leaderEpoch: item.leaderEpoch + 1,
    isr: [leader.id],
    suspects: [],
    // ▲ Any offset below the old ceiling may have been given out, so none is given out again.
    startAt: item.wholeOffset ?? item.offsetCeiling,
    offsetCeiling: item.offsetCeiling + OFFSET_CEILING_STEP,
    unclean: true,
  };
}

/** The members that hold every committed record, live or not. */
export function undamaged({ item, view }: Pick<Situation, "item" | "view">): BrokerView[] {
  const damaged = item.suspects.filter(({ harm }) => harm === "damaged");
  return item.isr
    .filter((id) => !damaged.some(({ broker }) => broker === id))
    .map((id) => view.get(id));
}

/** Rot can pass for a torn write, so a member that may hold more is given time to return. */
function longestTorn(situation: Situation): BrokerView | undefined {
  const { item, view } = situation;
  if (undamaged(situation).some((member) => isAwaited(situation, member))) return undefined;
  const torn = item.suspects.filter((one) => one.harm === "torn" && view.get(one.broker).isLive);
  const longest = lowestBy(torn, ({ lastEpoch, endOffset }) => [-lastEpoch, -endOffset]);
  return longest && view.get(longest.broker);
}

function isAwaited({ settings }: Situation, member: BrokerView): boolean {
  return !member.isLive && !member.isLost && !(settings.uncleanElection && isLongDown(member));
}

function isLongDown({ isLive, forMs }: BrokerView): boolean {
  return !isLive && forMs >= UNCLEAN_DELAY_MS;
}
