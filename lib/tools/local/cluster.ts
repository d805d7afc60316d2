import { lockDirectory } from "#adapters/directory-lock.ts";
import { nodeClock } from "#adapters/node-clock.ts";
import { nodeNetwork } from "#adapters/node-network.ts";
import { Deadline, sleep } from "#core/runtime/clock.ts";
import { MillraceError, hasCode } from "#core/runtime/errors.ts";
import { provideAuthority } from "./authority.ts";
import { type LocalClusterOptions, type Plan, planOf } from "./options.ts";
import { Supervisor } from "./supervisor.ts";

export type { LocalClusterOptions };

const START_LIMIT_MS = 60_000;
const USUAL_KAFKA_PORT = 9092;
/** The processes of a cluster that was just killed take a moment to let go of what they held. */
const PREDECESSOR_WAIT_MS = 500;

export interface LocalCluster {
  readonly url: string;
  readonly kafkaBootstrap: string;
  /** Present under `auth`. It allows everything. */
  readonly adminKey: string | undefined;
  /** Present under `tls`: the certificate of its authority, in PEM. */
  readonly ca: string | undefined;
  /** Why it serves nothing until it is recovered, if it was found so. */
  readonly needsRecovery: string | undefined;
  /** Resolves once every process has ended. The data stays. */
  stop(): Promise<void>;
}

/** Resolves once the gateway serves and every broker has joined. A failure leaves nothing running. */
export async function startLocalCluster(options: LocalClusterOptions): Promise<LocalCluster> {
  const plan = planOf(options, process.env);
  await checkPortIsFree(plan.hosts.bound, plan.port);
  const kafkaPort = await chooseKafkaPort(plan);
  const lock = await lockDirectory(plan.dataDir, PREDECESSOR_WAIT_MS);
  let supervisor: Supervisor | undefined;
  let stopped: Promise<void> | undefined;
  const stop = () => (stopped ??= Promise.resolve(supervisor?.stop()).then(() => lock.release()));
  const over = new AbortController();
  try {
    options.signal?.throwIfAborted();
    const authority = plan.tls ? await provideAuthority(plan.dataDir) : undefined;
    supervisor = new Supervisor({ ...plan, kafkaPort }, authority);
    const signal = AbortSignal.any([over.signal, options.signal ?? []].flat());
    const url = await Promise.race([supervisor.start(), sleep(nodeClock, START_LIMIT_MS, signal)]);
    const { kafkaBootstrap, adminKey, needsRecovery } = supervisor;
    if (url)
      return { url, kafkaBootstrap, adminKey, ca: authority?.certificate, needsRecovery, stop };
    options.signal?.throwIfAborted();
    const message = `The cluster did not start in ${START_LIMIT_MS} ms. See the logs in ${plan.dataDir}/logs.`;
    throw new MillraceError("start_failed", message);
  } catch (error) {
    await stop();
    throw error;
  } finally {
    over.abort();
  }
}

/** 0 leaves the first broker the port that it last had, or else any. */
async function chooseKafkaPort({ kafkaPort, port, hosts }: Plan): Promise<number> {
  if (kafkaPort !== undefined) return checkPortIsFree(hosts.bound, kafkaPort).then(() => kafkaPort);
  if (port === USUAL_KAFKA_PORT) return 0;
  return checkPortIsFree(hosts.bound, USUAL_KAFKA_PORT, 0).then(
    () => USUAL_KAFKA_PORT,
    () => 0,
  );
}

/** The gateway would find out too, but only after the data directory had been touched. */
async function checkPortIsFree(
  host: string,
  port: number,
  waitMs = PREDECESSOR_WAIT_MS,
): Promise<void> {
  const deadline = new Deadline(nodeClock, waitMs);
  for (;;) {
    try {
      const listener = await nodeNetwork.listen(`${host}:${port}`, (caller) => caller.close());
      return await listener.close();
    } catch (error) {
      if (!hasCode(error, "address_in_use") || deadline.passed) throw error;
      await sleep(nodeClock, 25);
    }
  }
}
