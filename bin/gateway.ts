// The local cluster's gateway, with the real ingest and console Lambdas behind it.
import { localIdentity } from "#adapters/tls/identity.ts";
import { createHandler as createConsole } from "../lambdas/console.ts";
import { createHandler } from "../lambdas/ingest.ts";
import { steadyHeapGrowth } from "#adapters/heap-growth.ts";
import { createLogger } from "#adapters/pino-logger.ts";
import { setting } from "#adapters/settings.ts";
import { startGateway } from "#tools/local/gateway.ts";
import type { ServerReady, Targets } from "#tools/local/supervised.ts";
import { dismissal, report, runProcess } from "#tools/local/supervised.ts";

await runProcess(async () => {
  steadyHeapGrowth();
  const dismissed = dismissal();
  const gateway = await startGateway({
    address: setting("MILLRACE_HTTP_ADDRESS"),
    logger: createLogger(),
    identity: await localIdentity(process.env),
    advertisedHost: process.env.MILLRACE_ADVERTISED_HOST,
    createIngest: (brokersUrl) =>
      createHandler({ ...process.env, MILLRACE_BROKERS_URL: brokersUrl }),
    createConsole: () => createConsole(new URL("console/files/", import.meta.url)),
  });
  process.on("message", (targets: Targets) => gateway.setTargets(targets));
  await report<ServerReady>({ kind: "ready", details: { url: gateway.url } });
  await dismissed;
  await gateway.close();
});
