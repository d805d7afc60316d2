import { NEWEST_FORMAT_LEVEL } from "#cluster/metadata/format-level.ts";
import type { Metadata } from "#cluster/metadata/metadata.ts";
import type { Handlers } from "#cluster/rpc/messages.ts";
import { serveRpc } from "#cluster/rpc/server.ts";
import type { BrokerProcess } from "#core/protocol/state.ts";
import type { Functions } from "#core/runtime/functions.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Connection } from "#core/runtime/network.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { StsOptions } from "#services/access/sts.ts";
import { register, retryAtStart } from "./membership.ts";

export interface BrokerOptions {
  /** The newest live data directory in a slot takes over the replicas of the older ones. */
  readonly slot: string;
  readonly zone: string;
  /** Where clients reach this broker's HTTP server. */
  readonly url: string;
  readonly rpcAddress: string;
  /** Where Kafka's clients reach the listener whose connections go to `acceptKafka`, if any does. */
  readonly kafkaAddress?: string | undefined;
  /** Whether a Kafka client may create a topic by asking for its metadata. */
  readonly autoCreatesTopics?: boolean | undefined;
  readonly requiresKeys: boolean;
  /** Present if its listeners speak TLS. The certificate is their authority's. */
  readonly tls?: { readonly certificate: string; readonly allowsPlainHttp: boolean } | undefined;
  /** An address that leads to some broker, whichever there are. */
  readonly privateUrl?: string | undefined;
  /** Without it, no role can sign in. */
  readonly sts?: StsOptions | undefined;
  /** A function that does nothing, for `millrace doctor` to push to. */
  readonly probeFunction?: string | undefined;
  /** What subscriptions push to. */
  readonly functions: Functions;
  /** How long a broker may be down before a spare takes its replicas. */
  readonly spareGraceMs?: number | undefined;
  /** How often to log a report for CloudWatch. By default, never. */
  readonly metricsIntervalMs?: number | undefined;
  /** For a cluster whose brokers all start together, from one release. */
  readonly raisesFormatLevel?: boolean | undefined;
}

/** A broker either serving or awaiting recovery. It keeps nothing in memory from one run to the next. */
export interface BrokerRun {
  readonly handle: HttpHandler;
  readonly acceptKafka: (connection: Connection) => void;
  /** Passes its duties to the others, where they can take them. It still answers requests. */
  handOver(): Promise<void>;
  /** Its part in an orderly stop of all the brokers. It resolves once the bucket holds everything. */
  close(): Promise<void>;
  stop(): Promise<void>;
}

export interface RunContext {
  readonly runtime: Runtime;
  readonly options: BrokerOptions;
  readonly metadata: Metadata;
  readonly self: BrokerProcess;
  /** Has this run stopped and another started. */
  readonly restart: () => void;
}

/** Serves the calls, and tells the table where. */
export async function join(
  { runtime, options, metadata, self }: RunContext,
  handlers: Partial<Handlers>,
) {
  const { broker: id, process } = self;
  const { slot, zone, url, kafkaAddress } = options;
  const secret = await retryAtStart(runtime, metadata.secret);
  const tls = options.tls && { acceptsPlain: () => isUpgrading(metadata) };
  const listener = await serveRpc(runtime, options.rpcAddress, {
    broker: id,
    secret,
    handlers,
    tls,
  });
  const addresses = { url, rpcAddress: listener.address, speaksTls: tls && true, kafkaAddress };
  const registration = { id, process, slot, zone, ...addresses, formatLevel: NEWEST_FORMAT_LEVEL };
  await retryAtStart(runtime, () => register(metadata, registration));
  return { listener, registration };
}

/** A release without TLS may still be calling, or come back in a rollback. */
export function isUpgrading({ formatLevel }: Metadata): boolean {
  return !formatLevel.allows("Refusing calls without TLS");
}

export function allowsPlainHttp({ tls }: BrokerOptions, metadata: Metadata): boolean {
  return !tls || tls.allowsPlainHttp || isUpgrading(metadata);
}
