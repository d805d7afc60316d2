import { Millrace } from "#client/millrace.ts";
import type { MillraceOptions } from "#client/options.ts";
import { itemOf } from "#cluster/metadata/item-store.ts";
import { KeyStore } from "#cluster/metadata/key-store.ts";
import { mintKey } from "#cluster/metadata/key-text.ts";
import { TABLE_KEYS } from "#cluster/metadata/table-keys.ts";
import type { BrokerItem, PartitionItem, TopicItem } from "#core/protocol/state.ts";
import type { Topic, TopicSettings } from "#core/protocol/topics.ts";
import { decodeText, encodeText, joinBytes, NO_BYTES } from "#core/runtime/bytes.ts";
import { range } from "#core/runtime/collections.ts";
import { Emitter } from "#core/runtime/events.ts";
import type { HttpHeaders } from "#core/runtime/http.ts";
import type { MaintenanceOptions } from "#storage/tiering/maintenance.ts";
import { KafkaClient, type KafkaClientOptions } from "../frontends/kafka/client.ts";
import { BrokerNode, type NodeOptions } from "./cluster/broker-node.ts";
import { GATEWAY_URL, IngestNode, startGateway } from "./cluster/front.ts";
import { maintainOn } from "./cluster/maintenance-run.ts";
import { narrate } from "./narration.ts";
import type { Host } from "./runtime/host.ts";
import type { SimulatedProcess } from "./runtime/process.ts";
import { Simulation } from "./runtime/simulation.ts";

export interface WorldOptions {
  readonly seed?: number;
  /** Spread over three zones. */
  readonly brokers?: number;
  readonly ingests?: number;
  readonly spareGraceMs?: number;
  /** `request` and `client` then send `adminKey`, unless they are given a key of their own. */
  readonly requiresKeys?: boolean;
  readonly autoCreatesTopics?: boolean;
  /** Prints every process's log, and every change to the table and the bucket. */
  readonly verbose?: boolean;
}

export interface RequestOptions {
  /** A broker or an ingest instance. By default the request goes through the gateway. */
  readonly via?: { readonly url: string };
  readonly headers?: HttpHeaders;
  readonly signal?: AbortSignal;
}

export interface Answer {
  readonly status: number;
  readonly headers: HttpHeaders;
  readonly bytes: Uint8Array;
  readonly text: string;
  /** Parsed, if it is JSON. */
  readonly body: ReturnType<typeof JSON.parse>;
}

const ZONES = ["zone-a", "zone-b", "zone-c"];
const POLL_INTERVAL_MS = 20;

/** Starts a cluster of the real brokers and ingest instances, and waits for all to have joined. */
export async function simulate(options: WorldOptions = {}): Promise<World> {
  const world = new World(options);
  try {
    await world.start();
    return world;
  } catch (error) {
    await world[Symbol.asyncDispose]();
    throw error;
  }
}

/** A cluster in simulated time, which passes by itself while a test awaits. */
export class World {
  readonly simulation: Simulation;
  readonly url = GATEWAY_URL;
  readonly brokers: BrokerNode[] = [];
  readonly ingests: IngestNode[] = [];
  readonly brokerAdded = new Emitter<BrokerNode>();
  adminKey: string | undefined;
  /** Where `request` sends from. */
  private readonly user: SimulatedProcess;
  private clientCount = 0;
  private lambdaCount = 0;

  constructor(private readonly options: WorldOptions) {
    this.simulation = new Simulation(options.seed ?? 1);
    if (options.verbose) narrate(this.simulation);
    this.user = this.simulation.addHost("user").start();
  }

  get nowMs(): number {
    return this.simulation.scheduler.nowMs;
  }

  get table() {
    return this.simulation.table;
  }

  get bucket() {
    return this.simulation.bucket;
  }

  get lambda() {
    return this.simulation.lambda;
  }

  get network() {
    return this.simulation.network;
  }

  async start(): Promise<void> {
    const { brokers = 3, ingests = 2, requiresKeys } = this.options;
    if (requiresKeys) {
      const { runtime } = this.user;
      this.adminKey = mintKey(runtime.random);
      const terms = { name: "admin", grants: [{ action: "cluster" as const }] };
      await new KeyStore(runtime).install(this.adminKey, terms);
    }
    startGateway(this.simulation, this);
    for (const index of range(ingests)) {
      this.ingests.push(new IngestNode(this.simulation, `ingest-${index}`, requiresKeys));
    }
    await Promise.all(range(brokers).map(() => this.addBroker().start()));
    await this.until("every broker is live under a controller", async () => {
      const { body } = await this.request("GET", "/v1/cluster");
      const live = body.brokers?.filter((broker) => broker.live);
      return body.controller && live.length === brokers;
    });
  }

  /** Adds a machine in a slot of its own. `start` it. */
  addBroker(options: Partial<NodeOptions> = {}): BrokerNode {
    const index = this.brokers.length;
    const node = new BrokerNode(this.simulation, {
      slot: `broker-${index}`,
      zone: ZONES[index % ZONES.length],
      spareGraceMs: this.options.spareGraceMs,
      requiresKeys: this.options.requiresKeys,
      autoCreatesTopics: this.options.autoCreatesTopics,
      ...options,
    });
    this.brokers.push(node);
    this.brokerAdded.emit(node);
    return node;
  }

  /** The real client, in a process of its own. By default it goes through the gateway. */
  client(options: Partial<MillraceOptions> = {}, host = this.addClientHost()): Millrace {
    const { runtime, transport } = host.start();
    return new Millrace(
      // Tests count on the sizes of what they send.
      { url: this.url, key: this.adminKey, compression: "none", ...options },
      { ...runtime, transport },
    );
  }

  /** A connection to a broker's Kafka listener. With `requiresKeys`, it signs in as the admin. */
  kafka(node = this.brokers[0], options: KafkaClientOptions = {}): Promise<KafkaClient> {
    const guard = <T>(work: Promise<T>) => this.simulation.guard(work);
    const settings = { key: this.adminKey, guard, ...options };
    return KafkaClient.connect(this.user.runtime.network, node.kafkaAddress, settings);
  }

  /** A machine for `client`, through which its process can be paused, killed or cut off. */
  addClientHost(): Host {
    return this.simulation.addHost(`client-${this.clientCount++}`);
  }

  /** One run of the maintenance Lambda. Runs may overlap. One that is killed gives no report. */
  maintain(options?: Partial<MaintenanceOptions>, host = this.addLambdaHost()) {
    return this.simulation.guard(maintainOn(host, options));
  }

  /** A machine for `maintain`, through which a run can be paused, killed or given a wrong clock. */
  addLambdaHost(): Host {
    return this.simulation.addHost(`lambda-${this.lambdaCount++}`);
  }

  /** One HTTP request. Bytes and strings are sent as they are, and anything else as JSON. */
  async request(
    method: string,
    target: string,
    body?: unknown,
    { via = this, headers = {}, signal }: RequestOptions = {},
  ): Promise<Answer> {
    if (this.adminKey) headers = { authorization: `Bearer ${this.adminKey}`, ...headers };
    const request = { method, target, headers, body: bytesOf(body), signal };
    const response = await this.simulation.guard(this.user.transport(via.url, request));
    const bytes = joinBytes(response.body);
    const text = decodeText(bytes);
    const isJson = response.headers["content-type"]?.startsWith("application/json");
    return { ...response, bytes, text, body: isJson ? JSON.parse(text) : undefined };
  }

  /** A request that must succeed. Gives its body. */
  async call(...request: Parameters<World["request"]>): Promise<Answer["body"]> {
    const { status, text, body } = await this.request(...request);
    if (status >= 300) throw new Error(`${request[0]} ${request[1]} gave ${status}: ${text}`);
    return body;
  }

  createTopic(name: string, settings: Partial<TopicSettings> = {}): Promise<Topic> {
    return this.call("POST", "/v1/topics", { name, ...settings });
  }

  /** Gives the results. A string stands for a record with that value. */
  async produce(topic: string, records: readonly (string | object)[], options?: RequestOptions) {
    const body = { records: records.map((r) => (typeof r === "string" ? { value: r } : r)) };
    return (await this.call("POST", `/v1/topics/${topic}/records`, body, options)).results;
  }

  /** Every record that is committed now. */
  async readAll(topic: string, options?: RequestOptions & { onGap?: "fail" | "skip" }) {
    const records = [];
    for (let position: object = { until: "end" }; ;) {
      const read = { ...position, maxRecords: 10_000, onGap: options?.onGap };
      const page = await this.call("POST", `/v1/topics/${topic}/read`, read, options);
      records.push(...page.records);
      if (page.done) return records;
      position = { cursor: page.cursor };
    }
  }

  /** Straight from the table. */
  topicItem(name: string): TopicItem | undefined {
    const row = this.table.get(TABLE_KEYS.topic(name));
    return row && itemOf(row);
  }

  /** Straight from the table. */
  partitionItem(topic: string, partition = 0): PartitionItem {
    const topicId = this.topicItem(topic)?.id;
    const row = topicId && this.table.get(TABLE_KEYS.partition({ topicId, partition }));
    if (!row) throw new Error(`the table has no partition ${partition} of ${topic}`);
    return itemOf(row);
  }

  /** Straight from the table. */
  brokerItem(id: string): BrokerItem | undefined {
    const row = this.table.get(TABLE_KEYS.broker(id));
    return row && itemOf(row);
  }

  broker(id: string | undefined): BrokerNode | undefined {
    return this.brokers.find((node) => node.id === id);
  }

  leaderOf(topic: string, partition = 0): BrokerNode | undefined {
    return this.broker(this.partitionItem(topic, partition).leader?.broker);
  }

  followersOf(topic: string, partition = 0): BrokerNode[] {
    const { replicas, leader } = this.partitionItem(topic, partition);
    return replicas.flatMap((id) => (id === leader?.broker ? [] : (this.broker(id) ?? [])));
  }

  /** Stops traffic in one direction, until the function returned is called. */
  cut(from: { host: Host }, to: { host: Host }): () => void {
    return this.network.cut(from.host, to.host);
  }

  /** Cuts a broker off from its peers both ways. Clients and the table still reach it. */
  isolate(node: BrokerNode): () => void {
    const peers = this.brokers.filter((peer) => peer !== node);
    const repairs = peers.flatMap((peer) => [this.cut(node, peer), this.cut(peer, node)]);
    return () => repairs.forEach((repair) => repair());
  }

  sleep(durationMs: number): Promise<void> {
    return this.simulation.guard(this.simulation.scheduler.sleep(durationMs));
  }

  /** Gives the first truthy result, or fails once the time is up. */
  async until<T>(what: string, test: () => T | Promise<T>, limitMs = 60_000): Promise<T> {
    for (const deadlineMs = this.nowMs + limitMs; ; await this.sleep(POLL_INTERVAL_MS)) {
      const result = await test();
      if (result) return result;
      if (this.nowMs > deadlineMs) throw new Error(`waited ${limitMs} ms in vain until ${what}`);
    }
  }

  /** Puts a line of the test's own among the logs. */
  note(message: string, fields?: Record<string, unknown>): void {
    this.simulation.log({ source: "world", level: "info", message, fields });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.simulation[Symbol.dispose]();
  }
}

function bytesOf(body: unknown): Uint8Array {
  if (body === undefined) return NO_BYTES;
  if (ArrayBuffer.isView(body)) return body as Uint8Array;
  return encodeText(typeof body === "string" ? body : JSON.stringify(body));
}
