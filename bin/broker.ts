// One broker. docs/local-cluster.md lists the environment variables that configure it.
import { lockDirectory } from "#adapters/directory-lock.ts";
import { steadyHeapGrowth } from "#adapters/heap-growth.ts";
import { notServing } from "#adapters/http-refusals.ts";
import { LambdaFunctions } from "#adapters/lambda-functions.ts";
import { type HttpServer, serveHttp } from "#adapters/node-http-server.ts";
import { optionalNumberSetting, setting } from "#adapters/settings.ts";
import { createBrokerRuntime } from "#adapters/storage-runtime.ts";
import { type Broker, startBroker } from "#broker/broker.ts";
import { nodeIdOf } from "#core/kafka/ids.ts";
import { FAILOVER_WAIT_MS } from "#core/protocol/limits.ts";
import { isLongPoll } from "#core/protocol/requests.ts";
import { expectFailure, hasCode } from "#core/runtime/errors.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Connection, Listener, Network } from "#core/runtime/network.ts";
import type { BrokerReady } from "#tools/local/supervised.ts";
import { dismissal, isSupervised, report, runProcess } from "#tools/local/supervised.ts";

/** A broker whose parent has gone ends within this, whatever it is waiting for. */
const ORPHAN_LIMIT_MS = 2000;
/** Long enough for such a broker to leave the directory to its successor. */
const LOCK_WAIT_MS = ORPHAN_LIMIT_MS + 1000;

async function start(): Promise<{ broker: Broker; server: HttpServer; kafka?: Listener }> {
  const dataDir = setting("MILLRACE_DATA_DIR");
  const [slot, zone] = [setting("MILLRACE_SLOT"), setting("MILLRACE_ZONE")];
  const httpAddress = setting("MILLRACE_HTTP_ADDRESS");
  let rpcAddress = setting("MILLRACE_RPC_ADDRESS");
  await lockDirectory(dataDir, LOCK_WAIT_MS);
  const runtime = createBrokerRuntime(process.env);

  let handle: HttpHandler = () => Promise.resolve(notServing("starting"));
  const server = await listenNear(httpAddress, (at) => serveHttp(at, (request) => handle(request)));
  let acceptKafka = (connection: Connection) => connection.close();
  const wanted = process.env.MILLRACE_KAFKA_ADDRESS;
  const kafka = wanted
    ? await listenNear(wanted, (at) => runtime.network.listen(at, (one) => acceptKafka(one)))
    : undefined;
  const kafkaAddress = kafka?.address;
  const network: Network = {
    ...runtime.network,
    // A later run of the broker keeps the port that the first was given.
    async listen(_address, accept) {
      const listener = await listenNear(rpcAddress, (at) => runtime.network.listen(at, accept));
      rpcAddress = listener.address;
      return listener;
    },
  };
  const { url } = server;
  // Anything but a plain "off" requires keys, so that a mistake cannot leave a cluster open.
  const requiresKeys = process.env.MILLRACE_AUTH !== "off";
  const metricsIntervalMs = optionalNumberSetting("MILLRACE_METRICS_INTERVAL_MS");
  const raisesFormatLevel = process.env.MILLRACE_RAISE_FORMAT_LEVEL === "yes";
  const options = {
    slot,
    zone,
    url,
    rpcAddress,
    kafkaAddress,
    autoCreatesTopics: process.env.MILLRACE_AUTO_CREATE_TOPICS === "yes",
    requiresKeys,
    functions: new LambdaFunctions({
      endpoint: process.env.MILLRACE_LAMBDA_ENDPOINT,
      hasInvokeOnly: process.env.MILLRACE_LAMBDA_INVOKE_ONLY === "yes",
    }),
    metricsIntervalMs,
    raisesFormatLevel,
  };
  const broker = await startBroker({ ...runtime, network }, options);
  ({ handle, acceptKafka } = broker);
  process.on("message", () => void close(broker));
  const { id, needsRecovery } = broker;
  const details = { id, nodeId: nodeIdOf(id), url, rpcAddress, kafkaAddress, needsRecovery };
  await report<BrokerReady>({ kind: "ready", details });
  return { broker, server, kafka };
}

/** The one thing that a local cluster's supervisor asks for. */
async function close(broker: Broker): Promise<void> {
  try {
    await broker.close();
    await report({ kind: "closed" });
  } catch (error) {
    expectFailure(error);
    await report({ kind: "closed", reason: error.message });
  }
}

/** In a local cluster a port is only a preference: something else may have taken it meanwhile. */
function listenNear<T>(address: string, listen: (address: string) => Promise<T>): Promise<T> {
  return listen(address).catch((error: unknown) => {
    if (!isSupervised() || !hasCode(error, "address_in_use")) throw error;
    return listen(address.replace(/\d+$/, "0"));
  });
}

await runProcess(async () => {
  steadyHeapGrowth();
  const dismissed = dismissal().then(() => {
    setTimeout(() => process.exit(1), ORPHAN_LIMIT_MS);
    return "dismissed" as const;
  });
  const { broker, server, kafka } = await start();

  const terminated = new Promise<"terminated">((resolve) => {
    process.on("SIGTERM", () => resolve("terminated"));
  });
  // When the whole cluster stops, there is nobody to hand over to.
  const alone = (await Promise.race([terminated, dismissed])) === "terminated";
  if (alone) {
    await report({ kind: "stopping" });
    await Promise.race([broker.handOver(), dismissed]);
  }
  await kafka?.close();
  await server.close({ graceMs: alone ? FAILOVER_WAIT_MS + 2000 : 250, endsEarly: isLongPoll });
  await broker.stop();
});
