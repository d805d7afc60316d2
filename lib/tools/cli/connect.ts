import fs from "node:fs";
import { nodePlatform } from "#adapters/node-platform.ts";
import { Millrace } from "#client/millrace.ts";
import type { MillraceOptions, Platform } from "#client/options.ts";
import { messageOf, MillraceError } from "#core/runtime/errors.ts";
import type { OutputFlags } from "./output.ts";
import { note } from "./terminal.ts";

/** A failover is usually over sooner than this, and needs no mention. */
const QUIET_RETRIES_MS = 1000;
const NOTE_INTERVAL_MS = 10_000;

export interface GlobalFlags extends OutputFlags {
  readonly url: string;
  readonly key?: string;
  readonly profile?: string;
  readonly ca?: string;
  readonly retryFor: number;
}

export function clientOptionsOf({ url, key, profile, ca, retryFor }: GlobalFlags) {
  return {
    url: url.split(",").map((address) => address.trim()),
    // A profile that is named comes before a key that is lying in the environment.
    key: profile ? undefined : key || undefined,
    ca: ca ? certificateIn(ca) : undefined,
    retryForMs: retryFor,
  } satisfies MillraceOptions;
}

export function platformOf(flags: GlobalFlags): Platform {
  return nodePlatform({ ca: clientOptionsOf(flags).ca, profile: flags.profile });
}

function certificateIn(pathOrText: string): string {
  try {
    return pathOrText.includes("-----BEGIN") ? pathOrText : fs.readFileSync(pathOrText, "utf8");
  } catch (cause) {
    throw new MillraceError("usage", `Cannot read the file of --ca: ${messageOf(cause)}.`);
  }
}

export async function withClient<T>(
  flags: GlobalFlags,
  work: (queue: Millrace) => Promise<T>,
  options: Partial<MillraceOptions> = {},
  platform: Platform = platformOf(flags),
): Promise<T> {
  const queue = new Millrace(
    { ...clientOptionsOf(flags), onRetry: retryReporter(), ...options },
    platform,
  );
  try {
    return await work(queue);
  } finally {
    // The work has awaited its own records, and knows best what to say of a failure.
    await queue.close().catch(() => undefined);
  }
}

/** Says why a command is taking long, without a line for every attempt. */
function retryReporter(): (error: Error) => void {
  let lastRetryAtMs = -Infinity;
  let noteAtMs = 0;
  return (error) => {
    const nowMs = performance.now();
    if (nowMs - lastRetryAtMs > 2 * NOTE_INTERVAL_MS) noteAtMs = nowMs + QUIET_RETRIES_MS;
    lastRetryAtMs = nowMs;
    if (nowMs < noteAtMs) return;
    noteAtMs = nowMs + NOTE_INTERVAL_MS;
    note(`millrace: ${error.message} Retrying.`);
  };
}
