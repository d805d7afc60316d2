import fs from "node:fs";
import { join } from "node:path";
import { checkFormat } from "#core/runtime/errors.ts";
import { replacePrivateFile } from "./private-file.ts";

const FORMAT = 1;

export interface BrokerEntry {
  readonly slot: string;
  readonly zone: string;
  readonly dataDir: string;
  /** `null` while it is dead or has not yet joined. */
  readonly pid: number | null;
  /** These are `null` until a broker has run in the slot, and then outlast it. */
  readonly id: string | null;
  readonly url: string | null;
  readonly rpcAddress: string | null;
  readonly kafkaAddress: string | null;
  /** Its number in Kafka's protocol. */
  readonly nodeId: number | null;
}

/** `<data>/cluster.json`, by which scripts and tests find the processes. */
export interface ClusterFile {
  readonly url: string | null;
  /** Every broker's `kafkaAddress`, with commas between. */
  readonly kafkaBootstrap: string | null;
  /** Only if the cluster requires keys. */
  readonly adminKey?: string | undefined;
  /** Only under TLS: the certificate of the cluster's authority. */
  readonly caFile?: string | undefined;
  /** The process that started all the others. */
  readonly pid: number | null;
  /** `null` if `s3Bucket` takes its place. */
  readonly bucketDir: string | null;
  /** The services that the cluster was told to use, if any. */
  readonly s3Bucket: string | null;
  readonly dynamodbTable: string | null;
  readonly gateway: { readonly pid: number | null };
  readonly maintenance: { readonly pid: number | null };
  readonly table: { readonly pid: number | null };
  readonly brokers: readonly BrokerEntry[];
}

export function writeClusterFile(dataDir: string, cluster: ClusterFile): void {
  const text = `${JSON.stringify({ format: FORMAT, ...cluster }, null, 2)}\n`;
  replacePrivateFile(join(dataDir, "cluster.json"), text);
}

/** `undefined` if it is missing or damaged: nothing in it is needed to start again. */
export function readClusterFile(dataDir: string): ClusterFile | undefined {
  const path = join(dataDir, "cluster.json");
  let cluster: (ClusterFile & { format: number }) | null;
  try {
    cluster = JSON.parse(fs.readFileSync(path, "utf8")) as typeof cluster;
  } catch {
    return undefined;
  }
  if (typeof cluster?.format !== "number") return undefined;
  checkFormat(path, cluster.format, FORMAT);
  return Array.isArray(cluster.brokers) ? cluster : undefined;
}
