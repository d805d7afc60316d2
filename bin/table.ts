// The local cluster's table.
import { lockDirectory } from "#adapters/directory-lock.ts";
import { setting } from "#adapters/settings.ts";
import { localIdentity } from "#adapters/tls/identity.ts";
import { type ServerReady, dismissal, report, runProcess } from "#tools/local/supervised.ts";
import { startTableServer } from "#tools/local/table-server.ts";

/** The table of a cluster that was just killed may still be on its way out. */
const LOCK_WAIT_MS = 3000;

await runProcess(async () => {
  const dismissed = dismissal();
  const dataDir = setting("MILLRACE_DATA_DIR");
  await lockDirectory(dataDir, LOCK_WAIT_MS);
  const { url } = await startTableServer({
    address: setting("MILLRACE_HTTP_ADDRESS"),
    tableName: setting("MILLRACE_TABLE"),
    dataDir,
    identity: await localIdentity(process.env),
  });
  await report<ServerReady>({ kind: "ready", details: { url } });
  // Every write that was answered is with the operating system, so there is nothing to flush.
  await dismissed;
});
