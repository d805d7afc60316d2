import { brokerRuntime } from "#cluster/controller/broker-runtime.ts";
import { Controller } from "#cluster/controller/controller.ts";
import { BackgroundTask } from "#core/runtime/background-task.ts";
import { waitUntil } from "#core/runtime/events.ts";
import { IntentSweeper } from "#services/admin/intent-sweeper.ts";
import { CatalogKeeper } from "#services/recovery/catalog-keeper.ts";
import { Closer } from "#services/recovery/closer.ts";
import { closeAndAwaitOthers } from "#services/recovery/orderly-stop.ts";
import { TableWatch } from "#services/recovery/table-watch.ts";
import { TransactionSweeper } from "#storage/partition/transaction-sweeper.ts";
import { httpHandlerOf, kafkaServerOf, rpcHandlersOf } from "./handlers.ts";
import { awaitHandover, retryAtStart, register } from "./membership.ts";
import { assemble, type Parts } from "./parts.ts";
import { join, type BrokerRun, type RunContext } from "./run.ts";

const RESUME_TIMEOUT_MS = 10_000;

export async function serve(context: RunContext): Promise<BrokerRun> {
  const { options, metadata, self, restart } = context;
  const runtime = brokerRuntime(context.runtime);
  const { cache, cluster, formatLevel } = metadata;
  const { metricsIntervalMs } = options;
  if (options.raisesFormatLevel) await retryAtStart(runtime, () => formatLevel.raise());
  const parts = assemble(runtime, metadata, self, options);
  const { poller, tierKeeper, catalogWriter } = parts;
  const handlers = rpcHandlersOf(parts);
  parts.rpc.serveLocally(self.broker, handlers);
  const { listener, registration } = await join(context, handlers);

  // A broker that was only out of reach can find itself retired.
  const returning = new BackgroundTask(runtime, () => register(metadata, registration));
  const raising = new BackgroundTask(runtime, () => formatLevel.raiseIfDue());
  cache.changed.on(({ brokers }) => {
    if (cache.broker(self.broker)?.retired) returning.request();
    if (brokers.length > 0) raising.request();
  });
  cluster.changed.on(() => raising.request());
  raising.request();
  const stopParts = await startParts(parts);
  const tableWatch = new TableWatch({ runtime, metadata, poller }, restart);
  const stopReporting = metricsIntervalMs
    ? parts.metrics.reportEvery(metricsIntervalMs)
    : undefined;
  runtime.logger.info("joined the cluster", registration);
  // After an orderly stop, whoever waits for the start expects to find the partitions open.
  const haveResumed = () => ![...cache.partitions()].some(({ item }) => item.isClosed);
  await waitUntil(haveResumed, [cache.changed], {
    clock: runtime.clock,
    limitMs: RESUME_TIMEOUT_MS,
  });

  const kafka = kafkaServerOf(parts, options);
  return {
    handle: httpHandlerOf(parts, options),
    acceptKafka: (connection) => kafka.accept(connection),
    async handOver() {
      parts.liveness.enter("stopping");
      const partitions = awaitHandover(runtime.clock, metadata, parts.liveness, self.broker);
      await Promise.all([partitions, parts.groups.handOver(), parts.dispatchers.drain()]);
    },
    close: () => closeAndAwaitOthers({ runtime, self, metadata, tierKeeper, catalogWriter }),
    async stop() {
      kafka.stop();
      stopReporting?.();
      tableWatch.stop();
      for (const task of [returning, raising]) void task.stop();
      await listener.close();
      await stopParts();
    },
  };
}

/** Gives the function that stops them. */
async function startParts(parts: Parts): Promise<() => Promise<void>> {
  const { runtime, self, metadata, rpc, router, poller, refresher, announcer, liveness } = parts;
  const { keys, tier, replicas, tierKeeper, gate, transactions, groups, catalogWriter } = parts;
  // The feed is read first, so that whatever the loads miss comes after that point in it.
  await retryAtStart(runtime, () => poller.read());
  poller.heard.on((scope) => refresher.refresh(scope));
  liveness.lost.on(() => refresher.afterDeath());
  await retryAtStart(runtime, () => metadata.loadEverything());
  await retryAtStart(runtime, () => tier.start(poller.heard));
  await retryAtStart(runtime, () => keys.start(poller.heard));
  await Promise.all([liveness.start(), replicas.start()]);
  tierKeeper.start();
  parts.dispatchers.start();
  liveness.enter("serving");
  poller.start(liveness.heartbeat);
  const controller = new Controller({ runtime, self, metadata, router, liveness, poller });
  const workers = [
    new IntentSweeper(parts.admin, controller),
    new TransactionSweeper({ clock: runtime.clock, replicas, tier, transactions, gate }),
    new CatalogKeeper({ runtime, metadata, poller, catalogWriter, groups, controller }),
    new Closer({ runtime, self, metadata, replicas, tier, tierKeeper, catalogWriter }),
    parts.dispatchers,
    ...[controller, liveness, poller, refresher, announcer, tier, parts.seamKeeper, keys],
  ];

  return async () => {
    for (const worker of workers) worker.stop();
    rpc.close();
    await Promise.all([groups.stop(), tierKeeper.stop(), replicas.stop()]);
  };
}
