import fs from "node:fs";
import { join } from "node:path";
import { parseAddress } from "#adapters/addresses.ts";
import { nodeClock } from "#adapters/node-clock.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { ServerIdentity } from "#adapters/tls/identity.ts";
import { sleep } from "#core/runtime/clock.ts";
import { range } from "#core/runtime/collections.ts";
import { MillraceError, messageOf } from "#core/runtime/errors.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import type { LocalAuthority } from "./authority.ts";
import { checkSameBackends } from "./backends.ts";
import { Child, type ChildOptions } from "./child.ts";
import { type ClusterFile, readClusterFile, writeClusterFile } from "./cluster-file.ts";
import { FunctionHost, PROBE_FUNCTION } from "./functions/function-host.ts";
import { isHealthy } from "./health.ts";
import { namesOf, withHostname } from "./hosts.ts";
import { LAMBDA_MEMORY_MIB } from "./lambda-context.ts";
import { LogFile } from "./log-file.ts";
import type { Plan } from "./options.ts";
import type { BrokerReady, Provisioned, ServerReady, Targets } from "./supervised.ts";

const ZONES = ["a", "b", "c"];
const ANY_PORT = "127.0.0.1:0";
/** Node's default of four would queue one partition's sync behind another's. */
const BROKER_THREADS = 32;
const NODE_FLAGS: Partial<Record<ChildOptions<unknown>["program"], string[]>> = {
  // As in millrace.service. A larger young generation only holds dead batches for longer.
  broker: ["--max-semi-space-size=8"],
  // V8 sizes its heap by the machine, and would put off collecting until far past the limit.
  maintenance: [`--max-old-space-size=${Math.floor(LAMBDA_MEMORY_MIB * 0.8)}`],
};

interface Slot {
  readonly slot: string;
  readonly zone: string;
  readonly dataDir: string;
  readonly child: Child<BrokerReady>;
}

/** Runs the cluster's processes, and tells cluster.json and the gateway of each change. */
export class Supervisor {
  private readonly table: Child<ServerReady>;
  private readonly gateway: Child<ServerReady>;
  private readonly slots: readonly Slot[];
  private readonly provision: Child<Provisioned>;
  private readonly maintenance: Child<object>;
  private readonly functions: FunctionHost;
  private phase: "starting" | "open" | "stopping" | "stopped" = "starting";

  constructor(
    private readonly plan: Plan,
    private readonly authority: LocalAuthority | undefined,
  ) {
    const { dataDir, port, backends, hosts } = plan;
    const previous = readClusterFile(dataDir);
    // A start that failed before any broker joined has tied the directory to nothing.
    if (previous?.brokers.some(({ id }) => id !== null)) checkSameBackends(backends, previous);
    makeDirectory(join(dataDir, "logs"));
    if (backends.bucketDir) makeDirectory(backends.bucketDir);

    this.table = this.child("table", "table", (last) => ({
      MILLRACE_DATA_DIR: join(dataDir, "table"),
      MILLRACE_HTTP_ADDRESS: `127.0.0.1:${portOf(last?.url)}`,
    }));
    this.gateway = this.child("gateway", "gateway", (last) => ({
      MILLRACE_HTTP_ADDRESS: `${hosts.bound}:${portOf(last?.url) || port}`,
    }));
    this.provision = this.child("provision", "provision", () => ({
      MILLRACE_ADMIN_KEY_FILE: plan.auth ? join(dataDir, "admin-key") : undefined,
    }));
    this.maintenance = this.child("maintenance", "maintenance", () => ({
      MILLRACE_MAINTENANCE_INTERVAL_MS: String(plan.maintenanceIntervalMs),
    }));
    this.functions = new FunctionHost(plan, () => ({
      ...process.env,
      MILLRACE_URL: this.innerUrlOf(this.gateway.details),
      MILLRACE_CA: authority?.certificate,
      MILLRACE_KEY: this.adminKey,
    }));
    this.slots = range(plan.brokers).map((index) => this.slot(index, previous));
  }

  get adminKey(): string | undefined {
    return this.provision.details?.adminKey;
  }

  get kafkaBootstrap(): string {
    return this.slots.flatMap(({ child }) => child.details?.kafkaAddress ?? []).join(",");
  }

  get needsRecovery(): string | undefined {
    return this.slots.map(({ child }) => child.details?.needsRecovery).find(Boolean);
  }

  /** Gives the gateway's address. */
  async start(): Promise<string> {
    this.publish();
    const { s3Bucket, dynamodbTable } = this.plan.backends;
    if (dynamodbTable === null) await this.table.start();
    if (this.plan.auth || s3Bucket !== null || dynamodbTable !== null) {
      await this.provision.start();
      await this.provision.stop();
    }
    const identity =
      this.authority && (await ServerIdentity.issue(this.authority, namesOf(this.plan.hosts)));
    await this.functions.start(identity);
    const gatewayReady = this.gateway.start();
    // Roles sign in to the gateway's address, which the brokers must then know.
    if (this.plan.stsEndpoint) await gatewayReady;
    const [gateway] = await Promise.all([
      gatewayReady,
      this.maintenance.start(),
      ...this.slots.map(({ child }) => child.start()),
    ]);
    if (this.phase === "starting") this.phase = "open";
    this.publish();
    const transport = createHttpTransport({ ca: this.authority?.certificate });
    const url = withHostname(gateway.url, this.plan.hosts.inner);
    while (this.phase === "open" && !(await isHealthy(transport, url))) await sleep(nodeClock, 10);
    await this.functions.warmUp();
    return gateway.url;
  }

  /** Each process outlives those that call it. */
  async stop(): Promise<void> {
    const isOrderly = this.phase === "open" && this.plan.keepsData;
    this.phase = "stopping";
    await Promise.all([this.gateway.stop(), this.maintenance.stop(), this.provision.stop()]);
    if (isOrderly) await this.closeBrokers();
    await Promise.all(this.slots.map(({ child }) => child.stop()));
    await Promise.all([this.table.stop(), this.functions.stop()]);
    this.phase = "stopped";
    this.publish();
  }

  /** Whichever broker uploads last sees it through. The others may give up waiting for it. */
  private async closeBrokers(): Promise<void> {
    const reasons = await Promise.all(this.slots.map(({ child }) => child.close()));
    if (reasons.includes(undefined)) return;
    this.plan.onNotice(`Some records are only on the brokers' disks, so keep those. ${reasons[0]}`);
  }

  private slot(index: number, previous: ClusterFile | undefined): Slot {
    const slot = `broker-${index + 1}`;
    const zone = `local-${ZONES[index % ZONES.length]}`;
    const dataDir = join(this.plan.dataDir, slot);
    const { kafkaPort, hosts, stsEndpoint } = this.plan;
    // A container publishes only ports that are known beforehand.
    const isChosen = kafkaPort && (index === 0 || !isLoopback(hosts.bound));
    const audiences = () =>
      namesOf(hosts).map((name) => `${name}:${portOf(this.gateway.details?.url)}`);
    const child = this.child<BrokerReady>(slot, "broker", (last) => ({
      MILLRACE_DATA_DIR: dataDir,
      MILLRACE_SLOT: slot,
      MILLRACE_ZONE: zone,
      MILLRACE_RAISE_FORMAT_LEVEL: "yes",
      MILLRACE_HTTP_ADDRESS: `${hosts.bound}:${portOf(last?.url)}`,
      MILLRACE_RPC_ADDRESS: last?.rpcAddress ?? ANY_PORT,
      MILLRACE_KAFKA_ADDRESS: `${hosts.bound}:${isChosen ? kafkaPort + index : portOf(last?.kafkaAddress)}`,
      MILLRACE_STS_URL: stsEndpoint,
      MILLRACE_AUDIENCES: audiences().join(),
      MILLRACE_PROBE_FUNCTION: this.plan.lambdaEndpoint ? undefined : PROBE_FUNCTION,
      MILLRACE_AUTO_CREATE_TOPICS: this.plan.autoCreateTopics ? "yes" : undefined,
      MILLRACE_LAMBDA_ENDPOINT: this.plan.lambdaEndpoint ?? this.functions.url,
      MILLRACE_LAMBDA_INVOKE_ONLY: this.plan.lambdaEndpoint && "yes",
      MILLRACE_DISK_LIMIT_BYTES: this.plan.diskLimitBytes?.toString(),
      UV_THREADPOOL_SIZE: String(BROKER_THREADS),
    }));
    const { id, url, rpcAddress, kafkaAddress, nodeId } = previous?.brokers[index] ?? {};
    const kafka = { kafkaAddress: kafkaAddress ?? undefined, nodeId: nodeId ?? undefined };
    if (id && url && rpcAddress) child.details = { id, url, rpcAddress, ...kafka };
    return { slot, zone, dataDir, child };
  }

  private child<Ready>(
    name: string,
    program: ChildOptions<Ready>["program"],
    environment: ChildOptions<Ready>["environment"],
  ): Child<Ready> {
    const { dataDir, restartDelayMs, backends, hosts, onNotice } = this.plan;
    return new Child({
      name,
      program,
      nodeFlags: NODE_FLAGS[program] ?? [],
      log: new LogFile(join(dataDir, "logs", `${name}.log`)),
      restartDelayMs,
      environment: (last) => ({
        ...backends.environment,
        MILLRACE_AUTH: this.plan.auth ? "required" : "off",
        MILLRACE_TABLE_ENDPOINT: this.table.details?.url,
        MILLRACE_ADVERTISED_HOST: hosts.advertised,
        ...(this.authority && {
          MILLRACE_AUTHORITY_FILE: this.authority.file,
          MILLRACE_TLS_HOSTS: namesOf(hosts).join(),
          NODE_EXTRA_CA_CERTS: this.authority.certificateFile,
        }),
        ...environment(last),
      }),
      onChange: () => this.publish(),
      onNotice: (message) => {
        if (this.phase === "open") onNotice(message);
      },
    });
  }

  /** The file comes first: whoever finds the gateway healthy may rely on it. */
  private publish(): void {
    try {
      writeClusterFile(this.plan.dataDir, this.describe());
    } catch (error) {
      this.plan.onNotice(`Cannot write cluster.json: ${messageOf(error)}.`);
    }
    const serving = this.slots.filter(({ child }) => child.serving);
    const brokerUrls = serving.flatMap(({ child }) => this.innerUrlOf(child.details) ?? []);
    this.gateway.send({ open: this.phase !== "starting", brokerUrls } satisfies Targets);
  }

  private innerUrlOf(server: ServerReady | undefined): string | undefined {
    return server && withHostname(server.url, this.plan.hosts.inner);
  }

  private describe(): ClusterFile {
    const { bucketDir, s3Bucket, dynamodbTable } = this.plan.backends;
    return {
      url: this.gateway.details?.url ?? null,
      kafkaBootstrap: this.kafkaBootstrap || null,
      adminKey: this.adminKey,
      caFile: this.authority?.certificateFile,
      pid: this.phase === "stopped" ? null : process.pid,
      bucketDir,
      s3Bucket,
      dynamodbTable,
      gateway: { pid: this.gateway.pid },
      maintenance: { pid: this.maintenance.pid },
      table: { pid: this.table.pid },
      brokers: this.slots.map(({ slot, zone, dataDir, child: { pid, details } }) => ({
        id: details?.id ?? null,
        slot,
        zone,
        pid,
        url: details?.url ?? null,
        rpcAddress: details?.rpcAddress ?? null,
        kafkaAddress: details?.kafkaAddress ?? null,
        nodeId: details?.nodeId ?? null,
        dataDir,
      })),
    };
  }
}

function makeDirectory(path: string): void {
  try {
    fs.mkdirSync(path, { recursive: true });
  } catch (cause) {
    const message = `Cannot create ${path} (${messageOf(cause)}). Choose another data directory.`;
    throw new MillraceError("disk_failed", message, { cause });
  }
}

/** 0, for any that is free, if there is no earlier one. */
function portOf(address: string | undefined): number {
  return address ? parseAddress(address).port : 0;
}
