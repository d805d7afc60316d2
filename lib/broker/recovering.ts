import { needsRecovery, type RecoveryNeed } from "#cluster/metadata/cluster-store.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import { TABLE_KEYS } from "#cluster/metadata/table-keys.ts";
import { RpcClient } from "#cluster/rpc/client.ts";
import type { Handlers } from "#cluster/rpc/messages.ts";
import { failure } from "#core/protocol/errors.ts";
import { BackgroundTask } from "#core/runtime/background-task.ts";
import { every, within } from "#core/runtime/clock.ts";
import { createRecoveryApi } from "#frontends/http/recovery-api.ts";
import { DiskSurvey } from "#services/recovery/disk-survey.ts";
import { PeerDisks } from "#services/recovery/peers.ts";
import { rebuildTable } from "#services/recovery/rebuild.ts";
import { outlastingRequests } from "#services/recovery/recovery-jobs.ts";
import { recoveryKeys } from "#services/recovery/recovery-keys.ts";
import { notedRevision } from "#services/recovery/revision-file.ts";
import { join, type BrokerRun, type RunContext } from "./run.ts";

const CHECK_INTERVAL_MS = 500;
/** Less than its caller waits, so that a large disk is not taken for a dead broker. */
const SURVEY_TIMEOUT_MS = 3000;

/** A run that opens no log and deletes nothing, until a recovery has rebuilt the table. */
export async function awaitRecovery(context: RunContext, need: RecoveryNeed): Promise<BrokerRun> {
  const { runtime, options, metadata, restart } = context;
  const { clock, logger } = runtime;
  const { listener, registration } = await join(context, handlersOf(context, need));
  const rpc = new RpcClient(runtime, metadata.secret);
  const checks = new BackgroundTask(runtime, async () => {
    const { needsRecovery: stillNeeds } = await metadata.cluster.load();
    // The table may also have been swapped for another, in which nobody could find this broker.
    const item = await metadata.brokers.get(TABLE_KEYS.broker(registration.id));
    if (!stillNeeds || item?.rpcAddress !== registration.rpcAddress) restart();
  });
  const stopTicking = every(clock, CHECK_INTERVAL_MS, () => checks.request());
  const recover = outlastingRequests(clock, async (given) => {
    // What an earlier call has read would hide that the table has changed since.
    const own = new Metadata(runtime);
    const report = await rebuildTable(
      { runtime, metadata: own, peers: new PeerDisks(clock, own, rpc) },
      given,
    );
    checks.request();
    return report;
  });
  logger.error("the cluster needs recovery", { reason: need.reason });

  const keys = options.requiresKeys
    ? { ...recoveryKeys(runtime), secret: metadata.secret }
    : "open";
  return {
    handle: createRecoveryApi(runtime, () => needsRecovery(need), { recover, keys }),
    acceptKafka: (connection) => connection.close(),
    handOver: () => Promise.resolve(),
    close: () => Promise.reject(needsRecovery(need)),
    async stop() {
      stopTicking();
      void checks.stop();
      rpc.close();
      await listener.close();
    },
  };
}

function handlersOf({ runtime }: RunContext, need: RecoveryNeed): Partial<Handlers> {
  let surveying: Promise<DiskSurvey> | undefined;
  const survey = () => {
    return (surveying ??= DiskSurvey.take(runtime).catch((error: unknown) => {
      surveying = undefined;
      throw error;
    }));
  };
  const refuse = () => Promise.reject(needsRecovery(need));
  return {
    append: refuse,
    mark: refuse,
    prepareOffsets: refuse,
    async surveyDisk() {
      const taken = await within(runtime.clock, SURVEY_TIMEOUT_MS, survey());
      if (!taken) throw failure("unavailable", "A broker is still reading its disk. Retry.");
      return { revision: await notedRevision(runtime.disk), logs: taken.logs };
    },
    findCommits: async ({ doubts }) => ({ committed: await (await survey()).findCommits(doubts) }),
  };
}
