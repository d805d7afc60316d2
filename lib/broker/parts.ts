// A broker's parts. Each is given only what it uses, and nothing is started.
import type { BrokerRuntime } from "#cluster/controller/broker-runtime.ts";
import { Liveness } from "#cluster/controller/liveness.ts";
import { KeyCache } from "#cluster/metadata/key-cache.ts";
import type { Metadata } from "#cluster/metadata/metadata.ts";
import { Refresher } from "#cluster/metadata/refresher.ts";
import { TablePoller } from "#cluster/metadata/table-poller.ts";
import { Announcer } from "#cluster/routing/announcer.ts";
import { Router } from "#cluster/routing/router.ts";
import { RpcClient } from "#cluster/rpc/client.ts";
import type { BrokerProcess } from "#core/protocol/state.ts";
import type { Functions } from "#core/runtime/functions.ts";
import { QuotaKeeper } from "#services/access/quota-keeper.ts";
import { ClusterAdmin } from "#services/admin/cluster-admin.ts";
import type { AdminContext } from "#services/admin/context.ts";
import { isRevokedAtPeers } from "#services/admin/revocations.ts";
import { TopicAdmin } from "#services/admin/topic-admin.ts";
import { GroupService } from "#services/groups/groups.ts";
import { Metrics } from "#services/metrics/metrics.ts";
import { KafkaProduce } from "#services/produce/kafka-produce.ts";
import { Produce } from "#services/produce/produce.ts";
import { Reader } from "#services/reads/reader.ts";
import { RecordCounter } from "#services/reads/record-counter.ts";
import { CatalogWriter } from "#services/recovery/catalog-writer.ts";
import { Dispatchers } from "#services/subscriptions/dispatch/dispatchers.ts";
import { Subscriptions } from "#services/subscriptions/subscriptions.ts";
import { TransactionCoordinator } from "#services/transactions/transactions.ts";
import { Truncator } from "#services/truncation/truncator.ts";
import { Appender } from "#storage/partition/appender.ts";
import { BatchWriter } from "#storage/partition/batch-writer.ts";
import { DiskSpace } from "#storage/partition/disk-space.ts";
import { InheritedIds } from "#storage/partition/inherited-ids.ts";
import { KeyWatch } from "#storage/partition/key-watch.ts";
import { Leaders } from "#storage/partition/leaders.ts";
import { OffsetLookup } from "#storage/partition/offset-lookup.ts";
import { SeamGate } from "#storage/partition/seam-gate.ts";
import { SeamKeeper } from "#storage/partition/seam-keeper.ts";
import { TierKeeper } from "#storage/partition/tier-keeper.ts";
import { TimestampSearch } from "#storage/partition/timestamp-search.ts";
import { TransactionGate } from "#storage/partition/transaction-gate.ts";
import { WriteQuotas } from "#storage/partition/write-quotas.ts";
import { Replicas } from "#storage/replication/replicas.ts";
import { Tier } from "#storage/tiering/tier.ts";
import type { BrokerOptions } from "./run.ts";

const SPARE_GRACE_MS = 30_000;

export type Parts = ReturnType<typeof assemble>;

export function assemble(
  runtime: BrokerRuntime,
  metadata: Metadata,
  self: BrokerProcess,
  { spareGraceMs = SPARE_GRACE_MS, functions }: BrokerOptions,
) {
  const base = assembleBase(runtime, metadata, self, spareGraceMs);
  return { ...base, ...assembleServices(base, functions) };
}

/** What keeps the broker in its cluster, and reads and writes its partitions. */
function assembleBase(
  runtime: BrokerRuntime,
  metadata: Metadata,
  self: BrokerProcess,
  spareGraceMs: number,
) {
  const [{ clock, codecs }, { cache }, { broker }] = [runtime, metadata, self];

  const rpc = new RpcClient(runtime, metadata.secret);
  const router = new Router(runtime, metadata, rpc, { isCachePushed: true });
  const poller = new TablePoller(runtime);
  const refresher = new Refresher(runtime, metadata);
  const announcer = new Announcer(runtime, metadata, rpc);
  const space = new DiskSpace(runtime);
  const liveness = new Liveness({ runtime, self, cache, rpc, poller, space, spareGraceMs });
  const isRevoked = (id: string) => isRevokedAtPeers(router, liveness, id);
  const keys = new KeyCache({ ...runtime, clock: clock.machine }, isRevoked);

  const quotaKeeper = new QuotaKeeper(runtime, metadata, rpc);

  const tier = new Tier(runtime);
  const reader = new Reader(runtime, router, broker, tier);
  const { positions } = reader;
  const transactions = new TransactionCoordinator(runtime, router);
  const { replayLimiter } = positions;
  const replicas = new Replicas({
    runtime,
    self,
    metadata,
    router,
    tier,
    space,
    peers: liveness,
    replayLimiter,
  });
  const tierKeeper = new TierKeeper(runtime, tier, space, () => replicas.all());

  const refreshTopic = (topicId: string) => refresher.refreshTopic(topicId);
  const leaders = new Leaders({ clock, self, metadata, replicas, refreshTopic });
  const writer = new BatchWriter({ runtime, broker, space });
  const seamKeeper = new SeamKeeper({ runtime, self, metadata, leaders, writer });
  const seamGate = new SeamGate(clock, cache, refreshTopic);
  const gate = new TransactionGate(codecs.crc32c, writer, transactions);
  const inheritedIds = new InheritedIds(clock, router, writer);
  const keyWatch = new KeyWatch(runtime);
  const quotas = new WriteQuotas({ clock, replicas, space });
  const checks = { gate, seamGate, inheritedIds, quotas };
  const appender = new Appender({ runtime, broker, leaders, writer, space, keyWatch, ...checks });
  const offsetLookup = new OffsetLookup({ clock, broker, leaders, replicas, tier, space });

  return {
    ...{ runtime, self, metadata, rpc, router, poller, refresher, announcer, liveness, keys },
    ...{ space, tier, replicas, tierKeeper, leaders, seamKeeper, gate, inheritedIds, keyWatch },
    ...{ writer, appender, offsetLookup, reader, transactions, quotaKeeper },
  };
}

function assembleServices(base: ReturnType<typeof assembleBase>, functions: Functions) {
  const { runtime, self, metadata, router, poller, announcer, liveness, space, tier } = base;
  const { replicas, leaders, writer, appender, transactions } = base;
  const [{ cache }, { broker }, { positions }] = [metadata, self, base.reader];

  const { formatLevel } = metadata;
  const groups = new GroupService({
    runtime,
    broker,
    router,
    liveness,
    positions,
    transactions,
    formatLevel,
  });
  const admin: AdminContext = { runtime, metadata, router, announcer, liveness, poller, space };
  const cluster = new ClusterAdmin(admin);
  const topics = new TopicAdmin(admin);
  const counter = new RecordCounter({ runtime, router, tier, positions });
  const truncator = new Truncator({ ...admin, runtime, tier, positions, counter });
  const produce = new Produce(runtime, router);
  const subscriptions = new Subscriptions({ admin, runtime, topics, positions });
  const dispatching = { runtime, broker, router, positions, produce, writer, tier, functions };
  const dispatchers = new Dispatchers(dispatching, leaders);
  const isClosing = () => cache.broker(broker)?.closing === true;
  const sources = { replicas, tier, liveness, cluster, groups, subscriptions };
  const metrics = new Metrics({ runtime, self, metadata, router, ...sources });
  const append = metrics.countingAppends((request, call) => appender.append(request, call));
  const kafkaProduce = new KafkaProduce(runtime, cache, append);
  const timestampSearch = new TimestampSearch({
    runtime,
    leaders,
    offsetLookup: base.offsetLookup,
    replicas,
    tier,
  });
  const catalogWriter = new CatalogWriter(runtime, metadata, self);

  return {
    ...{ append, produce, kafkaProduce, timestampSearch, subscriptions, dispatchers, groups },
    ...{ admin, cluster, metrics, topics, counter, truncator, isClosing, catalogWriter },
  };
}
