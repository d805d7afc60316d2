import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import type { KeyStore } from "#cluster/metadata/key-store.ts";
import type { Router } from "#cluster/routing/router.ts";
import type { ConnectionDetails } from "#core/protocol/cluster.ts";
import { failure } from "#core/protocol/errors.ts";
import { MIB } from "#core/protocol/limits.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { KeyLookup } from "#services/access/authentication.ts";
import type { QuotaKeeper } from "#services/access/quota-keeper.ts";
import type { TokenIssuer } from "#services/access/token-issuer.ts";
import type { Metrics } from "#services/metrics/metrics.ts";
import type { Produce } from "#services/produce/produce.ts";
import type { Reader } from "#services/reads/reader.ts";
import type { RecordCounter } from "#services/reads/record-counter.ts";
import type { Recover } from "#services/recovery/recovery-jobs.ts";
import type { Subscriptions } from "#services/subscriptions/subscriptions.ts";
import type { TransactionCoordinator } from "#services/transactions/transactions.ts";
import type { Truncator } from "#services/truncation/truncator.ts";
import { createApi } from "./api.ts";
import {
  type ClusterCalls,
  clusterOperations,
  healthOperation,
  metricsOperation,
  throughputOperation,
} from "./cluster-operations.ts";
import { countOperation } from "./count-operation.ts";
import { groupOperations, type GroupsApi } from "./group-operations.ts";
import { InFlightLimit } from "./in-flight-limit.ts";
import { keyOperations } from "./key-operations.ts";
import { openApiOperation } from "./openapi.ts";
import type { Operation, Operations } from "./operation.ts";
import { produceOperation } from "./produce-operation.ts";
import { readOperations } from "./read-operations.ts";
import { recoverOperation } from "./recovery-api.ts";
import { subscriptionOperations, workOperations } from "./subscription-operations.ts";
import { tokenOperations } from "./token-operations.ts";
import { topicOperations, type TopicCalls } from "./topic-operations.ts";
import { transactOperation } from "./transaction-operation.ts";
import { listTransactionsOperation } from "./transaction-views.ts";
import { truncateOperation } from "./truncate-operation.ts";

export interface BrokerApiParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger" | "random">;
  readonly produce: Pick<Produce, "json" | "batches">;
  readonly reader: Pick<Reader, "read">;
  readonly counter: Pick<RecordCounter, "count">;
  readonly groups: GroupsApi;
  readonly subscriptions: Subscriptions;
  readonly topics: TopicCalls;
  readonly truncator: Pick<Truncator, "truncate">;
  readonly cluster: ClusterCalls;
  readonly keys: KeyLookup;
  readonly keyStore: KeyStore;
  readonly quotas: QuotaKeeper;
  readonly tokens: TokenIssuer;
  readonly connection: () => ConnectionDetails;
  readonly router: Router;
  readonly formatLevel: FormatLevel;
  readonly transactions: Pick<TransactionCoordinator, "run" | "ids">;
  readonly metrics: Pick<Metrics, "text" | "throughput">;
  /** Decides the health check alone. A broker that is stopping still answers what it is sent. */
  readonly isServing: () => boolean;
  /** During an orderly stop, whose last catalog must miss no change. */
  readonly isClosing: () => boolean;
  readonly recover: Recover;
  readonly catalogWriter: { write(): Promise<void> };
}

/** Each kind of work has its own bounds, so that a flood of one leaves room for the others. */
export const CAPACITY = {
  writes: { requests: 4096, bytes: 40 * MIB },
  /** Nearly all of these are waiting, and hold little more than a cursor. */
  reads: { requests: 8192, bytes: 8 * MIB },
  /** Anyone can ask for these, and each waits for STS. */
  signIns: { requests: 256, bytes: 2 * MIB },
  others: { requests: 1024, bytes: 4 * MIB },
};

/** The whole API, as a broker serves it. */
export function createBrokerApi(parts: BrokerApiParts): HttpHandler {
  const { runtime, produce, router, transactions, keys, quotas } = parts;
  const { codecs } = runtime;
  const writes = new InFlightLimit("writes", CAPACITY.writes);
  const reads = new InFlightLimit("reads", CAPACITY.reads);
  const signIns = new InFlightLimit("sign-ins", CAPACITY.signIns);
  const others = new InFlightLimit("requests", CAPACITY.others);
  const { poll, ...groupCalls } = groupOperations(codecs, parts.groups, parts.formatLevel);
  const { receive, settle } = workOperations(codecs, parts.subscriptions);

  const operations: Operations = {
    health: healthOperation(parts.isServing),
    openApi: openApiOperation(),
    ...limitedBy(writes, {
      produce: produceOperation(codecs, produce),
      transact: transactOperation(runtime, router, transactions),
      settle,
    }),
    ...limitedBy(reads, { ...readOperations(codecs, parts.reader), poll, receive }),
    ...limitedBy(signIns, tokenOperations(codecs, parts.tokens)),
    ...limitedBy(others, {
      connection: () => jsonResponse(200, parts.connection()),
      ...topicOperations(codecs, parts.topics),
      countRecords: countOperation(codecs, parts.counter),
      truncateTopic: truncateOperation(codecs, parts.truncator),
      ...groupCalls,
      ...subscriptionOperations(codecs, parts.subscriptions),
      listTransactions: listTransactionsOperation(transactions.ids),
      ...clusterOperations(codecs, parts.cluster),
      ...keyOperations(runtime, parts.keyStore, parts.catalogWriter),
      recover: recoverOperation(codecs, parts.recover),
      metrics: metricsOperation(parts.metrics),
      throughput: throughputOperation(parts.metrics),
    }),
  };
  return createApi(runtime, operations, {
    ...{ keys, quotas },
    admit({ method }) {
      if (method !== "GET" && parts.isClosing()) {
        throw failure("unavailable", "The cluster is stopping. Retry once it is back.");
      }
    },
  });
}

function limitedBy<Name extends string>(limit: InFlightLimit, operations: Record<Name, Operation>) {
  const limited = { ...operations };
  for (const name in operations) {
    limited[name] = (request) => {
      const { parameters, query, body } = request;
      const subject = parameters.topic ?? parameters.group ?? parameters.subscription ?? "";
      return limit.run(subject, query.length + body.length, (charge) =>
        operations[name]({ ...request, charge }),
      );
    };
  }
  return limited;
}
