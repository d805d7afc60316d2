import type { ClusterView } from "#cluster/controller/cluster-view.ts";
import { undamaged, withUncleanLeader } from "#cluster/controller/election.ts";
import { bestSalvage } from "#cluster/controller/salvage.ts";
import type { BrokerStatus, ClusterStatus, ElectionResult } from "#core/protocol/cluster.ts";
import { failure } from "#core/protocol/errors.ts";
import type { BrokerItem, PartitionItem, TopicItem } from "#core/protocol/state.ts";
import { BrokerFaults } from "./broker-faults.ts";
import { tellLiveBrokers, type AdminContext } from "./context.ts";
import { soundReplicas, whyOffline } from "./status.ts";

type Placed = { readonly topic: TopicItem; readonly item: PartitionItem };

/** What an operator can see of the cluster, and do to it. */
export class ClusterAdmin {
  readonly faults: BrokerFaults;

  constructor(private readonly context: AdminContext) {
    this.faults = new BrokerFaults(context);
  }

  /** The status, with the faults that each broker reports in time. */
  async describe(): Promise<ClusterStatus> {
    const found = await this.faults.survey();
    const status = await this.status();
    const brokers = status.brokers.map((broker) => {
      const faults = broker.live && found.get(broker.id);
      return faults ? { ...broker, faults } : broker;
    });
    return { ...status, brokers };
  }

  /** From this broker's memory, so it answers whatever else is down. */
  status(): Promise<ClusterStatus> {
    const { metadata, liveness, poller } = this.context;
    const view = liveness.view();
    const partitions = this.partitions();
    const listed = (isListed: (placed: Placed) => boolean) =>
      partitions
        .filter(isListed)
        .map(({ topic, item }) => ({ topic: topic.name, partition: item.partition }));
    const brokers = metadata.cache.brokers().sort((a, b) => a.slot.localeCompare(b.slot, "en"));
    return Promise.resolve({
      controller:
        view.healthOf(poller.activeController) === "down"
          ? null
          : (poller.activeController?.broker ?? null),
      brokers: brokers.map((broker) => brokerStatus(broker, view, partitions)),
      underReplicated: listed(
        ({ topic, item }) => soundReplicas(item, view).length < topic.settings.replicas,
      ),
      offline: listed(({ topic, item }) => whyOffline(topic, item, view) !== undefined),
    });
  }

  async drain(id: string): Promise<BrokerStatus> {
    const { metadata, liveness } = this.context;
    await metadata.loadBrokers();
    const others = liveness.view().members.filter((one) => one.id !== id && !one.isOutgoing);
    const stranded = this.partitions().find(
      ({ topic, item }) => item.replicas.includes(id) && topic.settings.replicas > others.length,
    )?.topic;
    if (!stranded || metadata.cache.broker(id)?.draining) return this.setDraining(id, true);
    const message = `The topic "${stranded.name}" has ${stranded.settings.replicas} replicas, and only ${others.length} brokers would be left. Add a broker first.`;
    throw failure("not_enough_brokers", message);
  }

  /** Moves that are under way finish, and balancing then gives the broker its share again. */
  async undrain(id: string): Promise<BrokerStatus> {
    await this.context.metadata.loadBrokers();
    return this.setDraining(id, false);
  }

  async electUnclean(
    name: string,
    partition: number,
    { dryRun }: { dryRun: boolean },
  ): Promise<ElectionResult> {
    const { metadata, liveness, router, runtime } = this.context;
    const topic = await router.refreshAnyTopic(name);
    const item = metadata.cache.partition({ topicId: topic.id, partition });
    if (!item) {
      const last = topic.settings.partitions - 1;
      throw failure("invalid_request", `The topic has partitions 0 to ${last}, not ${partition}.`);
    }
    const view = liveness.view();
    if (
      view.healthOf(item.leader) !== "down" ||
      undamaged({ item, view }).some((one) => one.isLive)
    ) {
      throw refused("A live replica holds every committed record, so none need be given up.");
    }
    const best = await bestSalvage(runtime.clock, router, item, view);
    if (!best) throw refused("None of its replicas is live. Start one, or a broker in its slot.");
    const next = withUncleanLeader(item, best.member);
    if (!dryRun) {
      const result = await metadata.writePartition(next, item.version);
      if (!result.written && result.item?.startAt !== next.startAt) {
        throw failure("unavailable", "The partition changed meanwhile. Look again, and retry.");
      }
      await tellLiveBrokers(this.context, metadata.cache.itemsAbout(item));
      runtime.logger.warn("an operator ordered an unclean election", { topic: name, partition });
    }
    const { member, keptBelowOffset } = best;
    const nextOffset = next.startAt;
    return { topic: name, partition, dryRun, leader: member.id, keptBelowOffset, nextOffset };
  }

  private async setDraining(id: string, draining: boolean): Promise<BrokerStatus> {
    const { metadata, liveness, runtime } = this.context;
    const broker = await metadata.updateBroker(id, (found) =>
      found && !found.retired && found.draining !== draining ? { ...found, draining } : undefined,
    );
    if (!broker || broker.retired) {
      throw failure("broker_not_found", `There is no broker "${id}". GET /v1/cluster lists them.`);
    }
    await tellLiveBrokers(this.context, { brokers: [broker] });
    runtime.logger.info(draining ? "draining a broker" : "took back a drain", { broker: id });
    return brokerStatus(broker, liveness.view(), this.partitions());
  }

  private partitions(): Placed[] {
    const partitions = [...this.context.metadata.cache.partitions()];
    return partitions.filter(({ topic }) => topic.phase === "ready");
  }
}

function brokerStatus(broker: BrokerItem, view: ClusterView, partitions: Placed[]): BrokerStatus {
  const { id, zone, slot, url, kafkaAddress, draining } = broker;
  const { isLive: live, diskFault, clockSkewMs } = view.get(id);
  const replicas = partitions.filter(({ item }) => item.replicas.includes(id)).length;
  const leaders = partitions.filter(({ item }) => live && item.leader?.broker === id).length;
  const place = { id, zone, slot, url, kafkaAddress };
  return { ...place, live, draining, replicas, leaders, diskFault, clockSkewMs };
}

function refused(reason: string) {
  return failure("election_refused", `The partition cannot have an unclean election. ${reason}`);
}
