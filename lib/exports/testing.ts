import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { checkOptions, type OptionKinds } from "#client/option-check.ts";
import { type LocalCluster, startLocalCluster } from "#tools/local/cluster.ts";
import type { FunctionList } from "#tools/local/functions/options.ts";
import { Millrace, type TopicSettings } from "./node.ts";

export interface TestClusterOptions {
  /** Topics to create, with their settings: `{ orders: { partitions: 6 } }`. */
  readonly topics?: Readonly<Record<string, Partial<TopicSettings>>>;
  /** @default 3 */
  readonly brokers?: number;
  /** Requires API keys. `client` then has the admin key. @default false */
  readonly auth?: boolean;
  /** Uses TLS everywhere. `client` then trusts the cluster's authority. @default false */
  readonly tls?: boolean;
  /** A stand-in for STS, through which IAM roles sign in. */
  readonly stsEndpoint?: string;
  /** @default a free one */
  readonly port?: number;
  /** The first broker's, for Kafka's clients. @default a free one */
  readonly kafkaPort?: number;
  /** Lets a Kafka client create a topic by using it. @default false */
  readonly autoCreateTopics?: boolean;
  /** What subscriptions can push to, by name: a handler, or the file that exports one. */
  readonly functions?: FunctionList;
  /** Another stand-in for Lambda, in place of `functions`. */
  readonly lambdaEndpoint?: string;
  /** It is kept afterwards. @default a temporary directory, which is removed */
  readonly dataDir?: string;
}

const CLUSTER_OPTIONS: OptionKinds<TestClusterOptions> = {
  topics: "any",
  brokers: "number",
  auth: "boolean",
  tls: "boolean",
  stsEndpoint: "any",
  port: "number",
  kafkaPort: "number",
  autoCreateTopics: "boolean",
  functions: "any",
  lambdaEndpoint: "any",
  dataDir: "any",
};

export interface TestCluster extends AsyncDisposable {
  readonly url: string;
  /** For a Kafka client's `bootstrap.servers`: each broker's `host:port`, with commas between. */
  readonly kafkaBootstrap: string;
  /** With `auth`. */
  readonly adminKey: string | undefined;
  /** With `tls`: the certificate of the cluster's authority, in PEM. */
  readonly ca: string | undefined;
  /** Holds `cluster.json`, which lists every process, and `logs/`. */
  readonly dataDir: string;
  readonly client: Millrace;
  /** Closes `client` and ends every process. */
  stop(): Promise<void>;
}

/** Starts the cluster of `millrace dev` for a test. Any number can run side by side. */
export async function startCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  checkOptions("startCluster", options, CLUSTER_OPTIONS);
  const { topics = {}, brokers = 3, port = 0, auth = false, tls, stsEndpoint } = options;
  const { kafkaPort = 0, autoCreateTopics, functions, lambdaEndpoint } = options;
  const dataDir = options.dataDir ?? (await mkdtemp(join(tmpdir(), "millrace-")));
  let cluster: LocalCluster | undefined;
  let client: Millrace | undefined;
  const stop = async () => {
    try {
      await client?.close();
    } finally {
      await cluster?.stop();
      if (options.dataDir === undefined) await rm(dataDir, { recursive: true, force: true });
    }
  };
  try {
    const keepsData = options.dataDir !== undefined;
    cluster = await startLocalCluster({
      ...{ dataDir, brokers, port, auth, tls, stsEndpoint, keepsData },
      ...{ kafkaPort, autoCreateTopics, functions, lambdaEndpoint },
    });
    const { url, kafkaBootstrap, adminKey, ca } = cluster;
    client = new Millrace({ url, key: adminKey, ca });
    for (const [name, settings] of Object.entries(topics)) {
      await client.topics.create(name, { replicas: Math.min(3, brokers), ...settings });
    }
    return {
      url,
      kafkaBootstrap,
      adminKey,
      ca,
      dataDir,
      client,
      stop,
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
