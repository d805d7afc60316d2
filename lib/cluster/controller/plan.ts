import type { PartitionItem, PartitionState, TopicItem } from "#core/protocol/state.ts";
import type { ClusterView } from "./cluster-view.ts";
import { isDueUnclean, successor, withLeader, type Situation } from "./election.ts";
import type { BrokerLoad } from "./load.ts";
import {
  withLeaderBalanced,
  withMoveEnded,
  withReplacement,
  withReplicaBalanced,
  withReplicaCount,
} from "./moves.ts";

export interface ControllerStep {
  readonly action: string;
  readonly item: PartitionItem;
  /** An unclean election has to ask the replicas first. */
  readonly next: PartitionState | "unclean";
}

type Rule = readonly [action: string, (situation: Situation) => ControllerStep["next"] | undefined];

/** Moves that only improve the spread are started while fewer than this are under way. */
const BALANCING_MOVE_LIMIT = 16;

function withElection(situation: Situation): ControllerStep["next"] | undefined {
  const leader = successor(situation);
  if (leader) return withLeader(situation, leader);
  return isDueUnclean(situation) ? "unclean" : undefined;
}

/** What the controller should do, most urgent first, with at most one step for a partition. */
export function* planSteps(
  partitions: readonly { topic: TopicItem; item: PartitionItem }[],
  view: ClusterView,
  load: BrokerLoad,
): Generator<ControllerStep> {
  let moveCount = partitions.filter(({ item }) => item.leaving.length > 0).length;
  const withBalancingMove = (situation: Situation) => {
    const next = moveCount < BALANCING_MOVE_LIMIT ? withReplicaBalanced(situation) : undefined;
    if (next) moveCount++;
    return next;
  };
  const rules: Rule[] = [
    ["elected a leader", withElection],
    ["started to replace a replica", withReplacement],
    ["changed the number of replicas", withReplicaCount],
    ["removed replicas", withMoveEnded],
    ["moved a leader for balance", withLeaderBalanced],
    ["started to move a replica for balance", withBalancingMove],
  ];
  const undecided = new Set(partitions);
  for (const [action, rule] of rules) {
    for (const entry of undecided) {
      const { item, topic } = entry;
      const wantedReplicas = topic.resizing && topic.settings.replicas;
      const next = rule({ item, settings: topic.settings, wantedReplicas, view, load });
      if (!next) continue;
      undecided.delete(entry);
      if (next !== "unclean") {
        load.add(item, -1);
        load.add(next);
      }
      yield { action, item, next };
    }
  }
}
