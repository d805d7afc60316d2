// One broker. docs/local-cluster.md lists the environment variables that configure it.
import { withHost } from "#adapters/addresses.ts";
import { lockDirectory } from "#adapters/directory-lock.ts";
import { steadyHeapGrowth } from "#adapters/heap-growth.ts";
import { notServing } from "#adapters/http-refusals.ts";
import { type HttpServer, serveHttp } from "#adapters/node-http-server.ts";
import { listenTcp } from "#adapters/node-network.ts";
import { setting } from "#adapters/settings.ts";
import { createBrokerRuntime } from "#adapters/storage-runtime.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { brokerIdentity, brokerSettings } from "./broker-settings.ts";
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
  const httpAddress = setting("MILLRACE_HTTP_ADDRESS");
  let rpcAddress = setting("MILLRACE_RPC_ADDRESS");
  const settings = brokerSettings(process.env);
  await lockDirectory(setting("MILLRACE_DATA_DIR"), LOCK_WAIT_MS);
  const runtime = createBrokerRuntime(process.env);
  const identity = await brokerIdentity(runtime, process.env);
  const advertisedHost = process.env.MILLRACE_ADVERTISED_HOST;

  let broker: Broker | undefined = undefined;
  const handle: HttpHandler = (request) =>
    broker ? broker.handle(request) : Promise.resolve(notServing("starting"));
  const server = await listenNear(httpAddress, (at) =>
    serveHttp(at, handle, {
      identity,
      allowsPlain: () => broker?.allowsPlainHttp() ?? true,
      answersAnyHost: advertisedHost !== undefined && !isLoopback(advertisedHost),
    }),
  );
  const acceptKafka = (one: Connection) => (broker ? broker.acceptKafka(one) : one.close());
  const wanted = process.env.MILLRACE_KAFKA_ADDRESS;
  const kafka = wanted
    ? await listenNear(wanted, (at) => listenTcp(at, acceptKafka, identity && { proof: identity }))
    : undefined;
  const network: Network = {
    ...runtime.network,
    // A later run of the broker keeps the port that the first was given.
    async listen(_address, accept, tls) {
      const listener = await listenNear(rpcAddress, (at) => listenTcp(at, accept, tls));
      rpcAddress = listener.address;
      return listener;
    },
  };
  const advertised = (bound: string) => withHost(bound, advertisedHost);
  const allowsPlainHttp = process.env.MILLRACE_PLAIN_HTTP === "yes";
  // A client of an earlier release goes by the scheme that it is told.
  const url = `${identity && !allowsPlainHttp ? "https" : "http"}://${advertised(server.address)}`;
  const kafkaAddress = kafka && advertised(kafka.address);
  const tls = identity && { certificate: identity.authorityCertificate, allowsPlainHttp };
  const options = { ...settings, url, rpcAddress, kafkaAddress, tls };
  const started = (broker = await startBroker({ ...runtime, network }, options));
  process.on("message", () => void close(started));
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
