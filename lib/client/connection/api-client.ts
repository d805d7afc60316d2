import { groupSegmentOf } from "#core/protocol/group-segment.ts";
import { FAILOVER_WAIT_MS } from "#core/protocol/limits.ts";
import { isValidGroupId, isValidName, NAME_RULE } from "#core/protocol/names.ts";
import { backoffMs } from "#core/runtime/backoff.ts";
import { encodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { type Cancel, type Deadline, sleep } from "#core/runtime/clock.ts";
import { hasCode, isRetryable, messageOf, type MillraceError } from "#core/runtime/errors.ts";
import type { HttpRequest, HttpResponse } from "#core/runtime/http.ts";
import { quote } from "#core/runtime/quote.ts";
import { closedError } from "../errors.ts";
import { stringifyExact } from "../exact-json.ts";
import { checkOptions, invalidOption, type OptionKinds } from "../option-check.ts";
import type { Platform, Settings } from "../options.ts";
import { bodyOf, jsonOf, retryAfterMsOf } from "./answers.ts";
import { AwakeClock } from "./awake-clock.ts";
import { authorizing } from "./credentials.ts";
import { Endpoints } from "./endpoints.ts";

const BACKOFF = { firstMs: 20, mostMs: 1000 };

/** Long enough for a server that is waiting out a failover to say how that ended. */
export const ATTEMPT_TIMEOUT_MS = FAILOVER_WAIT_MS + 5000;

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
}

export const CALL_OPTIONS: OptionKinds<CallOptions> = { signal: "signal" };

/** Checks the options of a call that takes no others. */
export function callOptions(call: string, options: CallOptions | undefined): CallOptions {
  checkOptions(call, options, CALL_OPTIONS);
  return { signal: options?.signal };
}

export interface Call {
  readonly signal?: CancelSignal | undefined;
  readonly method: string;
  readonly target: string;
  readonly json?: object;
  /** JSON that is already encoded. */
  readonly body?: Uint8Array;
  readonly isGzipped?: boolean;
  readonly accept?: string;
  /** Where to try first, if it is one of the client's servers. */
  readonly preferredUrl?: string | undefined;
  /** How long the server may hold the request on purpose. */
  readonly waitMs?: number;
  /** For each attempt, in place of the usual limit. */
  readonly timeoutMs?: number;
  /** In place of the client's own setting. */
  readonly retryForMs?: number;
  /** Told of each failed attempt that will be repeated, unless this throws. */
  readonly onRetry?: (error: MillraceError) => void;
}

/** Makes calls that are safe to repeat, on whichever server answers. */
export class ApiClient {
  readonly endpoints: Endpoints;
  readonly awake: AwakeClock;
  /** Each ends one wait between attempts. */
  private readonly pauses = new Set<AbortController>();
  private closed = false;

  constructor(
    readonly settings: Settings,
    readonly platform: Platform,
  ) {
    const transport = authorizing(platform, settings);
    this.endpoints = new Endpoints(settings, { ...platform, transport });
    this.awake = new AwakeClock(platform.clock);
  }

  json<T>(call: Call): Promise<T> {
    return this.retrying(call, jsonOf<T>);
  }

  bytes(call: Call): Promise<Uint8Array> {
    return this.retrying(call, bodyOf);
  }

  /** Every page of a list. */
  async list<Page extends { readonly next?: string }>(
    path: string,
    options?: CallOptions,
  ): Promise<Page[]> {
    const pages: Page[] = [];
    for (let query = ""; ;) {
      const page = await this.json<Page>({ method: "GET", target: path + query, ...options });
      pages.push(page);
      if (page.next === undefined) return pages;
      query = `?after=${encodeURIComponent(page.next)}`;
    }
  }

  /** It is no failure if the thing is missing because an attempt whose answer was lost removed it. */
  async delete(target: string, missingCode: string, options?: CallOptions): Promise<void> {
    let mayHaveLanded = false;
    const onRetry = ({ code }: MillraceError) => (mayHaveLanded ||= code !== "connection_refused");
    try {
      await this.json({ method: "DELETE", target, onRetry, ...options });
    } catch (error) {
      if (!(mayHaveLanded && hasCode(error, missingCode))) throw error;
    }
  }

  retryDelayMs(error: MillraceError, failures: number): number {
    return retryAfterMsOf(error) + backoffMs(this.platform.random, BACKOFF, failures);
  }

  /** The application's listener must not break the retry that it is told of. */
  reportRetry(error: MillraceError): void {
    new Promise((resolve) => resolve(this.settings.onRetry(error))).catch((thrown: unknown) => {
      this.platform.logger?.warn("onRetry failed", { error: thrown });
    });
  }

  checkOpen(): void {
    if (this.closed) throw closedError();
  }

  close(): void {
    this.closed = true;
    this.endpoints.close();
    for (const pause of this.pauses) pause.abort();
  }

  private async retrying<T>(call: Call, read: (response: HttpResponse) => T): Promise<T> {
    const request = requestOf(call);
    const timeoutMs = call.timeoutMs ?? ATTEMPT_TIMEOUT_MS + (call.waitMs ?? 0);
    // It starts at the first failure, which may come at the end of a long poll.
    let deadline: Deadline | undefined;
    let stopWatching: Cancel | undefined;
    try {
      for (let failures = 0; ; failures++) {
        this.checkOpen();
        try {
          const endpoint = this.endpoints.pick(failures, call.preferredUrl);
          return read(await endpoint.exchange(request, timeoutMs));
        } catch (error) {
          deadline ??= this.awake.deadline(call.retryForMs ?? this.settings.retryForMs);
          if (!isRetryable(error) || deadline.passed) throw error;
          stopWatching ??= this.awake.watch();
          call.onRetry?.(error);
          this.reportRetry(error);
          const delayMs = Math.min(this.retryDelayMs(error, failures + 1), deadline.remainingMs);
          await this.pause(delayMs, call.signal);
        }
      }
    } finally {
      stopWatching?.();
    }
  }

  private async pause(delayMs: number, signal: CancelSignal | undefined): Promise<void> {
    if (this.closed || signal?.aborted) return;
    const pause = new AbortController();
    const end = () => pause.abort();
    this.pauses.add(pause);
    signal?.addEventListener("abort", end);
    await sleep(this.platform.clock, delayMs, pause.signal);
    signal?.removeEventListener("abort", end);
    this.pauses.delete(pause);
  }
}

function requestOf({
  method,
  target,
  json,
  body: encoded,
  isGzipped,
  accept,
  signal,
}: Call): HttpRequest {
  const headers: Record<string, string> = { accept: accept ?? "application/json" };
  const body = encoded ?? (json ? encodeJson(json) : NO_BYTES);
  if (body.length > 0) headers["content-type"] = "application/json";
  if (isGzipped) headers["content-encoding"] = "gzip";
  return { method, target, headers, body, signal };
}

/** A `NaN` or an invalid date must not become `null`, which can mean "for ever". */
function encodeJson(json: object): Uint8Array {
  try {
    return encodeText(stringifyExact(json, "options") ?? "");
  } catch (error) {
    throw invalidOption(`The request cannot be written as JSON: ${messageOf(error)}.`);
  }
}

export function topicPath(name: string): string {
  checkName("topic", name);
  return `/v1/topics/${name}`;
}

export function subscriptionPath(name: string): string {
  checkName("subscription", name);
  return `/v1/subscriptions/${name}`;
}

export function groupPath(name: string): string {
  checkGroupId(name);
  return `/v1/groups/${groupSegmentOf(name)}`;
}

/** A group that Kafka's clients made may have an id that is no name. */
export function checkGroupId(id: string): void {
  if (typeof id !== "string" || !isValidGroupId(id)) checkName("group", id);
}

/** Not left to the server, since a name such as ".." would change which route is called. */
export function checkName(kind: "topic" | "group" | "subscription", name: string): void {
  if (typeof name === "string" && isValidName(name)) return;
  throw invalidOption(`${quote(String(name))} cannot name a ${kind}. A name is ${NAME_RULE}.`);
}
