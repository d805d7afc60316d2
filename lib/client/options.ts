import { MIB } from "#core/protocol/limits.ts";
import type { Signing } from "#core/protocol/tokens.ts";
import type { ByteSlice } from "#core/records/record.ts";
import type { Clock } from "#core/runtime/clock.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import type { HttpTransport } from "#core/runtime/http.ts";
import type { Logger } from "#core/runtime/logger.ts";
import { quote } from "#core/runtime/quote.ts";
import type { Random } from "#core/runtime/random.ts";
import { checkOptions, invalidOption, type OptionKinds } from "./option-check.ts";
import { Tracing } from "./tracing.ts";

export interface ValueCheck {
  problemWith(value: ByteSlice, clock: Clock): string | undefined;
}

/** All that the client touches outside itself. */
export interface Platform {
  readonly clock: Clock;
  readonly random: Random;
  /** Without `compressor`, brokers unpack what is not gzip. */
  readonly codecs: Pick<Codecs, "crc32c" | "gzip" | "gunzip"> & Partial<Pick<Codecs, "compressor">>;
  readonly transport: HttpTransport;
  /** Presigns STS's `GetCallerIdentity` with the process's AWS credentials. Only Node can. */
  readonly presignIdentity?: ((signing: Signing, audience: string) => Promise<string>) | undefined;
  /** Without it, a value that breaks its topic's schema fails all that were sent along with it. */
  readonly compileSchema?: ((schema: object) => Promise<ValueCheck>) | undefined;
  /** Gives the module `@opentelemetry/api`, if the application has it. */
  readonly openTelemetry?: () => object | undefined;
  /** Hears of handlers' failures that the application does not listen for. */
  readonly logger?: Pick<Logger, "warn">;
}

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

export interface MillraceOptions {
  /** The gateway, a load balancer, or brokers. Given several, the client uses any that answers. */
  readonly url: string | readonly string[];
  /** An API key, or a function that fetches one: every five minutes, and when one is refused. */
  readonly key?: string | (() => string | Promise<string>) | undefined;
  /**
   * Without a key, a client on Node signs in with its IAM role when the cluster asks who it is.
   * A function gives other credentials, as any provider of AWS's SDK does. `false` never signs in.
   * @default true
   */
  readonly iam?: boolean | (() => Promise<AwsCredentials>) | undefined;
  /** The cluster's certificate authority in PEM, for a client on Node that calls the brokers. */
  readonly ca?: string | undefined;
  /** The client's availability zone, such as `us-east-2a`. It then reads from a broker there. */
  readonly zone?: string | undefined;
  /**
   * Sends records without a key only to partitions that are led in `zone`, while there are any.
   * @default false
   */
  readonly keylessInZone?: boolean;
  /**
   * `"auto"` compresses the batches that get smaller for it, where a topic has no compression.
   * @default "auto"
   */
  readonly compression?: "auto" | "none";
  /**
   * Whether to send straight to each partition's leader.
   * @default true if `url` is a broker's own address, or the stack's `privateUrl`
   */
  readonly direct?: boolean;
  /**
   * How long a call or a record is retried before it fails. At most ten minutes.
   * @default 120_000
   */
  readonly retryForMs?: number;
  /**
   * How many bytes of unacknowledged records each topic holds before senders have to wait, and
   * about how many a group's member fetches ahead of its handlers.
   * @default 32 MiB
   */
  readonly bufferBytes?: number;
  /**
   * The module `@opentelemetry/api`, for a bundle or a browser, or `false` for no tracing.
   * @default the one that is installed, if any
   */
  readonly openTelemetry?: object | false | undefined;
  /** Told of each failed attempt that will be repeated. If it throws, the retry goes on. */
  readonly onRetry?: (error: MillraceError) => unknown;
}

export interface Settings {
  readonly urls: readonly string[];
  readonly key: MillraceOptions["key"];
  readonly signsIn: boolean;
  readonly hasAuthority: boolean;
  readonly zone: string | undefined;
  readonly keylessInZone: boolean;
  readonly compression: "auto" | "none";
  readonly direct: boolean | undefined;
  readonly retryForMs: number;
  readonly bufferBytes: number;
  readonly onRetry: (error: MillraceError) => unknown;
}

/** Brokers remember a producer for 15 minutes, and only a remembered one can retry safely. */
export const MAX_RETRY_FOR_MS = 600_000;

const CLIENT_OPTIONS: OptionKinds<MillraceOptions> = {
  url: "any",
  key: "any",
  iam: "any",
  ca: "any",
  zone: "any",
  keylessInZone: "boolean",
  compression: "any",
  direct: "boolean",
  retryForMs: "number",
  bufferBytes: "number",
  openTelemetry: "any",
  onRetry: "function",
};

export function settingsOf(options: MillraceOptions): Settings {
  checkOptions("Millrace", options ?? null, CLIENT_OPTIONS);
  const { direct, retryForMs = 120_000, bufferBytes = 32 * MIB, onRetry = () => {} } = options;
  const urls = [options.url].flat().map(baseUrlOf);
  if (urls.length === 0) throw invalidOption("url must list at least one address.");
  if (!(retryForMs >= 0 && retryForMs <= MAX_RETRY_FOR_MS)) {
    throw invalidOption(`retryForMs must be from 0 to ${MAX_RETRY_FOR_MS}, not ${retryForMs}.`);
  }
  if (!(bufferBytes >= 1 && Number.isFinite(bufferBytes))) {
    throw invalidOption(`bufferBytes must be a positive number, not ${bufferBytes}.`);
  }
  const common = { urls: [...new Set(urls)], direct, retryForMs, bufferBytes, onRetry };
  return { ...common, ...accessOf(options), ...trafficOf(options) };
}

function accessOf({ key, iam = true, ca }: MillraceOptions) {
  if (key !== undefined && typeof key !== "function") checkedKey(key);
  if (typeof iam !== "boolean" && typeof iam !== "function") {
    throw invalidOption("iam must be true, false, or a function that gives AWS credentials.");
  }
  if (ca !== undefined && !String(ca).includes("-----BEGIN CERTIFICATE-----")) {
    throw invalidOption("ca must be a certificate in PEM: its text, and not the name of its file.");
  }
  return { key, signsIn: key === undefined && iam !== false, hasAuthority: ca !== undefined };
}

function trafficOf({ zone, keylessInZone = false, compression = "auto" }: MillraceOptions) {
  if (zone !== undefined && typeof zone !== "string") {
    throw invalidOption('zone must be the name of an availability zone, such as "us-east-2a".');
  }
  if (keylessInZone && !zone) throw invalidOption("keylessInZone needs the option zone.");
  if (compression !== "auto" && compression !== "none") {
    throw invalidOption(
      'compression must be "auto" or "none". A topic\'s setting chooses a codec.',
    );
  }
  return { zone, keylessInZone, compression };
}

export function tracingOf(options: MillraceOptions, platform: Platform): Tracing | undefined {
  const api = options.openTelemetry ?? platform.openTelemetry?.();
  if (!api) return undefined;
  if ("propagation" in Object(api)) return new Tracing(api);
  throw invalidOption('openTelemetry must be the module "@opentelemetry/api", or false.');
}

/** A key that was read from a file often ends in a newline. No message repeats any of it. */
export function checkedKey(key: unknown): string {
  if (typeof key === "string" && /^[!-~]+$/.test(key.trim())) return key.trim();
  throw invalidOption("The API key must be one word of ASCII, as it was shown when it was made.");
}

function baseUrlOf(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw invalidOption("url must not hold a user or password.");
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    throw invalidOption(`url must look like http://127.0.0.1:7070, not ${quote(String(text))}.`);
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}
