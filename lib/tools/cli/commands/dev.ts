import { once } from "node:events";
import { resolve } from "node:path";
import { startLocalCluster } from "../../local/cluster.ts";
import type { LocalCluster, LocalClusterOptions } from "../../local/cluster.ts";
import { interruption, note, print, printable } from "../terminal.ts";

interface DevFlags extends Omit<LocalClusterOptions, "dataDir"> {
  readonly data: string;
  readonly function?: Record<string, string>;
  readonly functionTimeout?: number;
}

export async function dev(flags: DevFlags): Promise<void> {
  const { data, function: files = {}, functionTimeout: timeoutMs, ...options } = flags;
  const signal = interruption();
  const interrupted = once(signal, "abort");
  const functions = Object.entries(files).map(
    ([name, handler]) => [name, { handler, timeoutMs }] as const,
  );
  const settings: LocalClusterOptions = {
    ...options,
    dataDir: data,
    functions: Object.fromEntries(functions),
    onFunctionLog: (name, line) => note(`${name} | ${line}`),
    onNotice: note,
    signal,
  };
  let cluster: LocalCluster | undefined;
  try {
    cluster = await startLocalCluster(settings);
    await print(welcome(cluster, data));
    await interrupted;
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await cluster?.stop();
  }
}

/** The key itself stays out of it, since this output often ends up in a log. */
function welcome(cluster: LocalCluster, dataDir: string): string {
  const { url, kafkaBootstrap, adminKey, ca, needsRecovery } = cluster;
  const pathOf = (file: string) =>
    `'${printable(resolve(dataDir, file)).replaceAll("'", "'\\''")}'`;
  const setup = [
    adminKey && `  export MILLRACE_KEY=$(cat ${pathOf("admin-key")})\n`,
    ca && `  export MILLRACE_URL=${url} MILLRACE_CA=${pathOf("ca.pem")}\n`,
  ].join("");
  if (needsRecovery) {
    return `Millrace at ${url} needs recovery, and serves nothing. ${needsRecovery} Run:

${setup}  millrace recover --url ${url}

`;
  }
  const signIn = adminKey
    ? "\nand sign in with SASL/PLAIN: any user name, and the key as password."
    : "";
  const curl = [
    "curl",
    ca && ' --cacert "$MILLRACE_CA"',
    adminKey && ' -H "Authorization: Bearer $MILLRACE_KEY"',
  ].join("");
  return `Millrace is ready at ${url}. Open that for the console. Ctrl-C stops it. Try:

${setup}  ${curl} ${url}/v1/topics -d '{"name": "orders"}'
  ${curl} ${url}/v1/topics/orders/records -d '{"key": "c-17", "value": {"total": 42}}'
  ${curl} '${url}/v1/topics/orders/records?from=earliest'

Kafka's clients take bootstrap.servers=${kafkaBootstrap}${ca ? " over TLS" : ""}${signIn}

`;
}
