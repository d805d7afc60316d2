// Which part answers each call between processes, each HTTP request, and each of Kafka's.
import { BROKERS_SCOPE } from "#cluster/metadata/change-feed.ts";
import type { Handlers } from "#cluster/rpc/messages.ts";
import type { ConnectionDetails } from "#core/protocol/cluster.ts";
import { failure } from "#core/protocol/errors.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import { createBrokerApi } from "#frontends/http/broker-api.ts";
import { kafkaHandlers } from "#frontends/kafka/handlers.ts";
import { KafkaServer } from "#frontends/kafka/server.ts";
import type { KeyLookup } from "#services/access/authentication.ts";
import { TokenIssuer } from "#services/access/token-issuer.ts";
import { recoverLostDisks } from "#services/recovery/lost-disks.ts";
import { outlastingRequests } from "#services/recovery/recovery-jobs.ts";
import type { Parts } from "./parts.ts";
import { allowsPlainHttp, type BrokerOptions } from "./run.ts";

export function rpcHandlersOf(parts: Parts): Handlers {
  const { metadata, refresher, liveness, keys, replicas, leaders, gate, append } = parts;
  const { inheritedIds, keyWatch, offsetLookup, tier, groups, cluster, metrics } = parts;
  const notRecovering = async () => {
    // If the cluster is flagged, this is the quickest way for the broker to learn of it.
    await metadata.cluster.load();
    throw stillServing(parts);
  };
  return {
    ...replicas.handlers,
    ...groups.handlers,
    ...parts.dispatchers.handlers,
    append,
    findIds: async (request) => inheritedIds.answer(await leaders.require(request), request),
    mark: async (request) => ({
      hadWrites: await gate.mark(await leaders.require(request), request),
    }),
    bounds: (request, call) => offsetLookup.bounds(request, call),
    keyTraffic: ({ partitions }) => ({ traffic: partitions.map((id) => keyWatch.trafficOf(id)) }),
    seekTime: (request) => offsetLookup.seekTime(request),
    seekTimestamp: (request) => parts.timestampSearch.seek(request),
    heartbeat: (heartbeat) => {
      const knownProcess = metadata.cache.broker(heartbeat.broker)?.process ?? 0;
      if (heartbeat.process > knownProcess) refresher.refresh(BROKERS_SCOPE);
      return liveness.pinged(heartbeat);
    },
    surveyDisk: notRecovering,
    findCommits: notRecovering,
    keyStatus: ({ id }) => ({ isRevoked: keys.isRevoked(id) }),
    spendQuota: (spending) => parts.quotaKeeper.ledger.spend(spending),
    throughput: ({ fromMs }) => metrics.throughput.since(fromMs),
    faults: async () => ({ faults: await cluster.faults.own() }),
    routes: ({ name, known }) => metadata.cache.itemsOfTopic(name, known),
    hint: async ({ truncated, ...items }) => {
      metadata.cache.absorb(items);
      if (truncated) await tier.refresh(truncated);
      return {};
    },
  };
}

export function httpHandlerOf(parts: Parts, options: BrokerOptions): HttpHandler {
  const { runtime, metadata, router, liveness, keys, reader, transactions, groups } = parts;
  const { topics, truncator, counter, isClosing, cluster, metrics, catalogWriter } = parts;
  const api = createBrokerApi({
    ...{ runtime, router, reader, transactions, groups, cluster, metrics },
    keyStore: keys.store,
    keys: keyLookupOf(parts, options),
    quotas: parts.quotaKeeper,
    tokens: new TokenIssuer({ runtime, metadata, keys }, options.sts),
    connection: () => connectionOf(parts, options),
    ...{ topics, truncator, counter, isClosing },
    produce: parts.produce,
    subscriptions: parts.subscriptions,
    formatLevel: metadata.formatLevel,
    isServing: () => liveness.phase === "serving",
    recover: outlastingRequests(runtime.clock, async (options) => {
      // Its memory may show nothing wrong, when another broker has found the table to be old.
      if ((await metadata.cluster.load()).needsRecovery) throw stillServing(parts);
      return recoverLostDisks({ runtime, metadata, router, liveness }, options);
    }),
    catalogWriter,
  });
  return metrics.requests.counting(api);
}

export function kafkaServerOf(parts: Parts, options: BrokerOptions): KafkaServer {
  const { autoCreatesTopics = false } = options;
  return new KafkaServer({
    runtime: parts.runtime,
    formatLevel: parts.metadata.formatLevel,
    keys: keyLookupOf(parts, options),
    quotas: parts.quotaKeeper,
    handlers: kafkaHandlers({ ...parts, autoCreatesTopics }),
  });
}

function keyLookupOf({ keys, metadata }: Parts, { requiresKeys }: BrokerOptions): KeyLookup {
  return requiresKeys ? { find: (id) => keys.find(id), secret: metadata.secret } : "open";
}

function connectionOf({ metadata }: Parts, options: BrokerOptions): ConnectionDetails {
  const { tls, privateUrl, probeFunction } = options;
  return {
    brokers: metadata.cache
      .brokers()
      .map(({ url, zone, kafkaAddress }) => ({ url, zone, kafkaAddress })),
    certificate: tls?.certificate ?? null,
    plainHttp: allowsPlainHttp(options, metadata),
    ...{ privateUrl, probeFunction },
  };
}

function stillServing({ self }: Parts): MillraceError {
  return failure("unavailable", `Broker ${self.broker} has yet to stop serving. Retry.`);
}
