import { resolve } from "node:path";
import { MIB } from "#core/protocol/limits.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { type BackendOptions, type Backends, checkedUrl, chooseBackends } from "./backends.ts";
import { type FunctionList, type FunctionPlan, functionPlansOf } from "./functions/options.ts";
import { type HostOptions, type Hosts, hostsOf } from "./hosts.ts";

const MAX_BROKERS = 30;
/** Less would not hold one request. */
const LEAST_DISK_BYTES = 8 * MIB;
const ANY = Number.MAX_SAFE_INTEGER;

export interface LocalClusterOptions extends BackendOptions, HostOptions {
  /** Holds all state. It is created if it is missing. */
  readonly dataDir: string;
  /** The gateway's. 0 picks a free one. @default 7070 */
  readonly port?: number;
  /** The first broker's, for Kafka's clients. 0 picks a free one. @default 9092 if that is free */
  readonly kafkaPort?: number | undefined;
  /** Whether a Kafka client may create a topic by using it. @default false */
  readonly autoCreateTopics?: boolean | undefined;
  /** Spread over three zones. @default 3 */
  readonly brokers?: number;
  /** How long a process that died stays dead. @default 5000 */
  readonly restartDelayMs?: number;
  /** The pause between runs of retention and compaction. @default 60000 */
  readonly maintenanceIntervalMs?: number;
  /** The most that each broker may keep on disk. @default the whole disk */
  readonly diskLimitBytes?: number;
  /** Whether requests need an API key. @default false */
  readonly auth?: boolean;
  /** Whether every connection uses TLS, under an authority in `dataDir`. @default false */
  readonly tls?: boolean | undefined;
  /** STS, or a stand-in for it. With it, IAM roles can sign in. */
  readonly stsEndpoint?: string | undefined;
  /** Without it, a stop does not first upload what the brokers hold. @default true */
  readonly keepsData?: boolean;
  /** What subscriptions can push to, by name. */
  readonly functions?: FunctionList | undefined;
  /** Another stand-in for Lambda, in place of `functions`. */
  readonly lambdaEndpoint?: string | undefined;
  /** Told each line that a function prints. */
  readonly onFunctionLog?: (name: string, line: string) => void;
  /** Told, in a sentence, when a process dies or comes back. */
  readonly onNotice?: (message: string) => void;
  /** Gives up on a start that is under way. */
  readonly signal?: AbortSignal;
}

/** The options, checked and with their defaults. */
export interface Plan {
  readonly dataDir: string;
  readonly port: number;
  readonly kafkaPort: number | undefined;
  readonly autoCreateTopics: boolean;
  readonly brokers: number;
  readonly restartDelayMs: number;
  readonly maintenanceIntervalMs: number;
  readonly diskLimitBytes: number | undefined;
  readonly hosts: Hosts;
  readonly auth: boolean;
  readonly tls: boolean;
  readonly stsEndpoint: string | undefined;
  readonly keepsData: boolean;
  readonly backends: Backends;
  readonly functions: readonly FunctionPlan[];
  readonly lambdaEndpoint: string | undefined;
  readonly onFunctionLog: (name: string, line: string) => void;
  readonly onNotice: (message: string) => void;
}

export function planOf(options: LocalClusterOptions, environment: NodeJS.ProcessEnv): Plan {
  const { port = 7070, brokers = 3, restartDelayMs = 5000, diskLimitBytes } = options;
  const { maintenanceIntervalMs = 60_000, onNotice = () => undefined } = options;
  if (options.dataDir === "") {
    throw new MillraceError("invalid_option", "The data directory's name is empty. Give one.");
  }
  const { kafkaPort, autoCreateTopics = false } = options;
  if (kafkaPort === port && port !== 0) {
    const message = `The gateway and Kafka's listener cannot both have port ${port}. Change one.`;
    throw new MillraceError("invalid_option", message);
  }
  const functions = functionPlansOf(options.functions ?? {});
  const lambdaEndpoint = checkedUrl("Lambda", options.lambdaEndpoint);
  if (lambdaEndpoint && functions.length > 0) {
    const message =
      "A Lambda endpoint takes the place of local functions. Give only one of the two.";
    throw new MillraceError("invalid_option", message);
  }
  const dataDir = resolve(options.dataDir);
  return {
    dataDir,
    port: whole("The port", port, 0, 65_535),
    kafkaPort: kafkaPort === undefined ? undefined : whole("The Kafka port", kafkaPort, 0, 65_535),
    autoCreateTopics,
    brokers: whole("The number of brokers", brokers, 1, MAX_BROKERS),
    restartDelayMs: whole("The restart delay", restartDelayMs, 0, ANY),
    maintenanceIntervalMs: whole("The maintenance interval", maintenanceIntervalMs, 1, ANY),
    diskLimitBytes:
      diskLimitBytes === undefined
        ? undefined
        : whole("The disk limit", diskLimitBytes, LEAST_DISK_BYTES, ANY),
    hosts: hostsOf(options, options.auth ?? false),
    auth: options.auth ?? false,
    tls: options.tls ?? false,
    stsEndpoint: checkedUrl("STS", options.stsEndpoint),
    keepsData: options.keepsData ?? true,
    backends: chooseBackends(options, dataDir, environment),
    functions,
    lambdaEndpoint,
    onFunctionLog: options.onFunctionLog ?? (() => undefined),
    onNotice,
  };
}

function whole(what: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  const range = most === ANY ? `of at least ${least}` : `from ${least} to ${most}`;
  const message = `${what} must be a whole number ${range}, not ${value}.`;
  throw new MillraceError("invalid_option", message);
}
