import { IntentSweeper } from "../admin/intent-sweeper.ts";
import { Controller } from "../controller/controller.ts";
import { Metadata } from "../metadata/metadata.ts";
import { TransactionSweeper } from "../partition/transaction-sweeper.ts";
import { serveRpc } from "../rpc/server.ts";
import { Chore } from "../runtime/chore.ts";
import type { HttpHandler } from "../runtime/http.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { identify } from "./identity.ts";
import { awaitHandover, retryAtStart, register } from "./membership.ts";
import { apiOf, assemble, handlersOf, type Parts } from "./parts.ts";

export interface BrokerOptions {
  /** The newest live data directory in a slot takes over the replicas of the older ones. */
  readonly slot: string;
  readonly zone: string;
  /** Where clients reach this broker's HTTP server. */
  readonly url: string;
  readonly rpcAddress: string;
  readonly requiresKeys: boolean;
  /** How long a broker may be down before a spare takes its replicas. */
  readonly spareGraceMs?: number | undefined;
  /** How often to log a report for CloudWatch. By default, never. */
  readonly metricsIntervalMs?: number | undefined;
}

export interface Broker {
  readonly id: string;
  readonly handle: HttpHandler;
  /** Passes its duties to the others, where they can take them. It still answers requests. */
  handOver(): Promise<void>;
  stop(): Promise<void>;
}

const SPARE_GRACE_MS = 30_000;

/** Resolves once the broker has recovered its logs and joined the cluster. */
export async function startBroker(runtime: Runtime, options: BrokerOptions): Promise<Broker> {
  const { slot, zone, url, metricsIntervalMs, spareGraceMs = SPARE_GRACE_MS } = options;
  const id = await identify(runtime);
  const metadata = new Metadata(runtime);
  await retryAtStart(runtime, () => metadata.loadBrokers());
  // A process does nothing before it is registered, so no number is ever acted on twice.
  const process = (metadata.catalog.broker(id)?.process ?? 0) + 1;
  const parts = assemble(runtime, metadata, { broker: id, process }, spareGraceMs);
  const handlers = handlersOf(parts);
  parts.rpc.serveLocally(id, handlers);
  const secret = await retryAtStart(runtime, metadata.secret);
  const listener = await serveRpc(runtime, options.rpcAddress, { broker: id, secret, handlers });
  const registration = { id, process, slot, zone, url, rpcAddress: listener.address };
  await retryAtStart(runtime, () => register(metadata, registration));

  // A broker that was only out of reach can find itself retired.
  const returning = new Chore(runtime, () => register(metadata, registration));
  metadata.catalog.changed.on(() => {
    if (metadata.catalog.broker(id)?.retired) returning.request();
  });
  const stopParts = await startParts(parts);
  const stopReporting = metricsIntervalMs
    ? parts.metrics.reportEvery(metricsIntervalMs)
    : undefined;
  runtime.logger.info("joined the cluster", registration);

  return {
    id,
    handle: apiOf(parts, options.requiresKeys),
    async handOver() {
      parts.liveness.enter("stopping");
      const partitions = awaitHandover(runtime.clock, metadata, parts.liveness, id);
      await Promise.all([partitions, parts.groups.handOver()]);
    },
    async stop() {
      stopReporting?.();
      void returning.stop();
      await listener.close();
      await stopParts();
    },
  };
}

/** Gives the function that stops them. */
async function startParts(parts: Parts): Promise<() => Promise<void>> {
  const { runtime, metadata, rpc, pulse, refresher, announcer, tier, tierKeeper, liveness } = parts;
  // The feed is read first, so that whatever the loads miss comes after that point in it.
  await retryAtStart(runtime, () => pulse.read());
  pulse.heard.on((scope) => refresher.refresh(scope));
  liveness.lost.on(() => refresher.afterDeath());
  await retryAtStart(runtime, () => metadata.loadEverything());
  await retryAtStart(runtime, () => tier.start(pulse.heard));
  await retryAtStart(runtime, () => parts.keys.start(pulse.heard));
  await Promise.all([liveness.start(), parts.replicas.start()]);
  tierKeeper.start();
  liveness.enter("serving");
  pulse.start(liveness.heartbeat);
  const controller = new Controller(parts);
  const sweepers = [
    new IntentSweeper(parts, controller),
    new TransactionSweeper({ ...parts, clock: runtime.clock }),
  ];

  return async () => {
    for (const part of [...sweepers, controller, liveness, pulse, refresher, announcer, tier]) {
      part.stop();
    }
    parts.seamKeeper.stop();
    parts.keys.stop();
    rpc.close();
    await Promise.all([parts.groups.stop(), tierKeeper.stop(), parts.replicas.stop()]);
  };
}
