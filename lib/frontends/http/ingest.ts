import { KeyCache } from "#cluster/metadata/key-cache.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import { Router } from "#cluster/routing/router.ts";
import { RpcClient } from "#cluster/rpc/client.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { KeyLookup } from "#services/access/authentication.ts";
import { QuotaKeeper } from "#services/access/quota-keeper.ts";
import { Produce } from "#services/produce/produce.ts";
import { TransactionCoordinator } from "#services/transactions/transactions.ts";
import { createApi } from "./api.ts";
import { type Fallback, withFallback } from "./fallback.ts";
import { produceOperation } from "./produce-operation.ts";
import { withRecoveryCheck } from "./recovery-check.ts";
import { transactOperation } from "./transaction-operation.ts";

export interface IngestOptions {
  readonly requiresKeys: boolean;
  readonly fallback?: Fallback | undefined;
}

/** One instance of the ingest Lambda. */
export function createIngest(
  runtime: Omit<Runtime, "disk" | "bucket">,
  { fallback, requiresKeys }: IngestOptions,
): HttpHandler {
  const metadata = new Metadata(runtime);
  const rpc = new RpcClient(runtime, metadata.secret);
  // A cluster that has lost its table has a new secret.
  rpc.secretRefused.on(() => void metadata.cluster.load().catch(expectFailure));
  const router = new Router(runtime, metadata, rpc, { isCachePushed: false });
  const operations = {
    produce: produceOperation(runtime.codecs, new Produce(runtime, router)),
    transact: transactOperation(runtime, router, new TransactionCoordinator(runtime, router)),
  };
  const cache = new KeyCache(runtime);
  const keys: KeyLookup = requiresKeys
    ? { find: (id) => cache.find(id), secret: metadata.secret }
    : "open";
  const quotas = new QuotaKeeper(runtime, metadata, rpc);
  const api = withRecoveryCheck(
    runtime.clock,
    metadata.cluster,
    createApi(runtime, operations, { keys, quotas }),
  );
  return fallback ? withFallback(runtime, router, fallback, api) : api;
}
