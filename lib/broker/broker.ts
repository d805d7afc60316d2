import { Metadata } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { Serial } from "#core/runtime/tasks.ts";
import { createRecoveryApi } from "#frontends/http/recovery-api.ts";
import { findRecoveryNeed } from "#services/recovery/table-check.ts";
import { recoverJournal } from "#storage/log/journal-recovery.ts";
import { identify } from "./identity.ts";
import { retryAtStart } from "./membership.ts";
import { awaitRecovery } from "./recovering.ts";
import { allowsPlainHttp, type BrokerOptions, type BrokerRun } from "./run.ts";
import { serve } from "./serving.ts";

export interface Broker extends BrokerRun {
  readonly id: string;
  /** Its first run found that the cluster needs recovery, for this reason. */
  readonly needsRecovery: string | undefined;
  readonly allowsPlainHttp: () => boolean;
}

/** Resolves once the broker has recovered its logs and joined the cluster, or found its table old. */
export async function startBroker(runtime: Runtime, options: BrokerOptions): Promise<Broker> {
  const id = await identify(runtime);
  const steps = new Serial();
  const restarting = createRecoveryApi(runtime, () =>
    failure("unavailable", "This broker is starting anew. Retry.", { written: "no" }),
  );
  let run: BrokerRun | undefined;
  let latest: Metadata | undefined;

  async function start(): Promise<string | undefined> {
    await recoverJournal(runtime);
    const metadata = new Metadata(runtime);
    const need = await retryAtStart(runtime, () => findRecoveryNeed(runtime, metadata));
    await retryAtStart(runtime, () => metadata.loadBrokers());
    latest = metadata;
    // A process does nothing before it is registered, so no number is ever acted on twice.
    const self = { broker: id, process: (metadata.cache.broker(id)?.process ?? 0) + 1 };
    let isOver = false;
    const restart = () => {
      // A failure ends the process, as that of the first start does.
      if (!isOver) void steps.run(async () => (await stop()) && start());
      isOver = true;
    };
    const context = { runtime, options, metadata, self, restart };
    run = await (need ? awaitRecovery(context, need) : serve(context));
    return need?.reason;
  }

  /** Says whether there was a run to stop. */
  async function stop(): Promise<boolean> {
    const stopping = run;
    run = undefined;
    await stopping?.stop();
    return stopping !== undefined;
  }

  return {
    id,
    needsRecovery: await steps.run(start),
    allowsPlainHttp: () => !latest || allowsPlainHttp(options, latest),
    handle: (request) => (run?.handle ?? restarting)(request),
    acceptKafka: (connection) => (run ? run.acceptKafka(connection) : connection.close()),
    handOver: async () => (await steps.run(() => Promise.resolve(run)))?.handOver(),
    close: async () => (await steps.run(() => Promise.resolve(run)))?.close(),
    stop: async () => void (await steps.run(stop)),
  };
}
