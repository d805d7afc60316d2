// A local cluster of real processes, started as a user starts one, and the faults it can suffer.
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ClusterFile, readClusterFile } from "#tools/local/cluster-file.ts";
import type { LocalClusterOptions } from "#tools/local/options.ts";
import { freePort } from "../core/runtime/ports.ts";
import { type Run, isAlive, runMillrace, signal, waitFor } from "./processes.ts";

export { isAlive, peakResidentBytes, runMillrace, waitFor } from "./processes.ts";

/** Each becomes the flag of its name. Without `dataDir`, a temporary one is used and removed. */
export type ClusterOptions = Partial<Omit<LocalClusterOptions, "onNotice" | "signal">> & {
  /** As they are typed. */
  readonly flags?: readonly string[];
  /** Added to the environment. */
  readonly env?: NodeJS.ProcessEnv;
  /** Another build's `millrace`. */
  readonly program?: string;
};

/** An entry of cluster.json: a broker, the table, the gateway or maintenance. */
type Member = { readonly pid: number | null };

/**
 *     await using cluster = await startCluster({ restartDelayMs: 100 });
 *     await cluster.createTopic("orders");
 *     await cluster.kill(await cluster.leaderOf("orders", 0));
 *     await cluster.waitUntilWhole();
 */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = new Cluster(options);
  try {
    await cluster.start();
    return cluster;
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}

export class Cluster {
  readonly dataDir: string;
  /** The gateway's. It stays the same when the cluster is started again. */
  url = "";
  /** What `call` sends. Under `auth` it starts as the admin key. */
  key: string | undefined;
  /** The latest `millrace dev`. */
  dev!: Run;

  constructor(private readonly options: ClusterOptions) {
    this.dataDir = options.dataDir ?? fs.mkdtempSync(join(tmpdir(), "millrace-cluster-"));
  }

  /** cluster.json as it is now. */
  get file(): ClusterFile {
    return readClusterFile(this.dataDir)!;
  }

  get brokers() {
    return this.file.brokers;
  }

  /** Every process that is serving, `millrace dev` first. */
  get pids(): number[] {
    const { pid, gateway, maintenance, table, brokers } = this.file;
    return [{ pid }, gateway, maintenance, table, ...brokers].flatMap((each) => each.pid ?? []);
  }

  /** Also starts it again, on the same data, after `killAll`. */
  async start(): Promise<void> {
    const port = this.url ? new URL(this.url).port : (this.options.port ?? (await freePort()));
    const {
      env,
      program,
      flags: typed = [],
      dataDir: data = this.dataDir,
      ...settings
    } = this.options;
    // The last release has no such flag.
    const kafkaPort = program ? undefined : 0;
    const flags = Object.entries({ kafkaPort, ...settings, data, port })
      .filter(([, value]) => value !== undefined && value !== false)
      .map(([name, value]) => {
        const flag = `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
        return value === true ? flag : `${flag}=${value}`;
      });
    const dev = (this.dev = runMillrace(["dev", ...flags, ...typed], { env, program }));
    await waitFor("the cluster to start", () => dev.over || dev.stdout !== "", 90_000);
    if (dev.over) throw new Error(`The cluster did not start: ${dev.stderr}${this.errorLines()}`);
    this.url = this.file.url!;
    this.key = this.file.adminKey;
  }

  /** One request, to the gateway unless given a broker's `url`. JSON both ways. */
  async call(method: string, path: string, body?: unknown, url = this.url) {
    const text = typeof body === "string" || body === undefined ? body : JSON.stringify(body);
    const headers = this.key ? { authorization: `Bearer ${this.key}` } : {};
    const response = await fetch(url + path, { method, headers, body: text });
    const answer = await response.text();
    return { status: response.status, headers: response.headers, body: JSON.parse(answer || "{}") };
  }

  /** Like `call`, but gives only the body, and throws on any failure. */
  async ok(method: string, path: string, body?: unknown, url = this.url) {
    const answer = await this.call(method, path, body, url);
    if (answer.status < 300) return answer.body;
    throw new Error(
      `${method} ${path} gave ${answer.status}: ${JSON.stringify(answer.body.error)}`,
    );
  }

  createTopic(name: string, settings = {}) {
    return this.ok("POST", "/v1/topics", { name, ...settings });
  }

  /** Every record that the topic holds now, as JSON. */
  async readAll(topic: string, url = this.url) {
    const records = [];
    for (let from = "until=end"; ;) {
      const path = `/v1/topics/${topic}/records?maxRecords=10000&${from}`;
      const page = await this.ok("GET", path, undefined, url);
      records.push(...page.records);
      if (page.done) return records;
      from = `cursor=${page.cursor}`;
    }
  }

  leaderOf(topic: string, partition: number) {
    return waitFor(`a leader of ${topic}/${partition}`, async () => {
      const { leader } = (await this.ok("GET", `/v1/topics/${topic}`)).status[partition];
      return this.brokers.find(({ id, pid }) => id === leader && pid !== null);
    });
  }

  /** Every process serves, and every partition has a leader and all its replicas in sync. */
  async waitUntilWhole(limitMs = 60_000): Promise<void> {
    const isWhole = async () => {
      const { brokers, underReplicated, offline } = await this.ok("GET", "/v1/cluster");
      const live = brokers.filter((broker) => broker.live).map((broker) => broker.id);
      const allServe = this.brokers.every(({ id, pid }) => isAlive(pid) && live.includes(id));
      const noneIsLost = brokers.every((broker) => broker.live || broker.replicas === 0);
      return allServe && noneIsLost && underReplicated.length + offline.length === 0;
    };
    await waitFor("the cluster to be whole", isWhole, limitMs);
  }

  /** `kill -9`, sent before this returns its promise. It is restarted after `restartDelayMs`. */
  kill(member: Member): Promise<void> {
    return this.end(member, "SIGKILL");
  }

  terminate(member: Member): Promise<void> {
    return this.end(member, "SIGTERM");
  }

  /** SIGSTOP, until the function returned is called. */
  freeze({ pid }: Member): () => void {
    signal(pid, "SIGSTOP");
    return () => signal(pid, "SIGCONT");
  }

  /** Kills a broker and takes its disk, so that it comes back as a new one. */
  async wipe(broker: Member & { readonly dataDir: string }): Promise<void> {
    // The directory goes first, however soon the restart comes, and the broker never sees it go.
    const lost = `${broker.dataDir}.lost`;
    this.freeze(broker);
    if (fs.existsSync(broker.dataDir)) fs.renameSync(broker.dataDir, lost);
    if (broker.pid !== null) await this.kill(broker);
    await fs.promises.rm(lost, { recursive: true, force: true });
  }

  /** Takes the directory bucket down, until the function returned is called. */
  cutOffBucket(): () => void {
    const bucketDir = this.file.bucketDir!;
    fs.renameSync(bucketDir, `${bucketDir}.away`);
    return () => fs.renameSync(`${bucketDir}.away`, bucketDir);
  }

  /** `kill -9` of every process at once. */
  async killAll(): Promise<void> {
    // The file of a cluster that is over names pids which may be others' by now.
    const pids = !this.dev.over && this.file?.pid === this.dev.pid ? this.pids : [];
    for (const pid of pids) signal(pid, "SIGSTOP");
    for (const pid of pids) signal(pid, "SIGKILL");
    this.dev.child.kill("SIGKILL");
    await this.dev.ended;
    await waitFor("every process to end", () => !pids.some(isAlive));
  }

  /** The whole log of "broker-1", "gateway", "maintenance" or "table". */
  log(name: string): string {
    const path = join(this.dataDir, "logs", `${name}.log`);
    return fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
  }

  /** Whatever any process has logged as an error, or printed as it crashed. */
  errorLines(): string {
    const logs = join(this.dataDir, "logs");
    return (fs.existsSync(logs) ? fs.readdirSync(logs) : [])
      .flatMap((name) => {
        const lines = fs.readFileSync(join(logs, name), "utf8").split("\n");
        const errors = lines.filter((line) => line && !/^\{"level":"(info|warn)"/.test(line));
        return errors.map((line) => `${name}: ${line}\n`);
      })
      .join("");
  }

  async stop(): Promise<void> {
    if (this.dev) await this.killAll();
    if (this.options.dataDir !== undefined) return;
    await fs.promises.rm(this.dataDir, { recursive: true, force: true, maxRetries: 5 });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  private async end({ pid }: Member, name: NodeJS.Signals): Promise<void> {
    if (pid === null) throw new Error("That process is not running.");
    signal(pid, name);
    await waitFor(`process ${pid} to end`, () => !this.pids.includes(pid));
  }
}
