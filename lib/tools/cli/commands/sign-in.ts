import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Millrace } from "#client/millrace.ts";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { clientOptionsOf, type GlobalFlags, withClient } from "../connect.ts";
import { note, print, printable } from "../terminal.ts";

interface TokenFlags extends GlobalFlags {
  readonly lifetime?: number;
}

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer" };

export async function token(flags: TokenFlags): Promise<void> {
  const made = await withClient(flags, (queue) => queue.keys.token({ lifetimeMs: flags.lifetime }));
  await print(`${printable(flags.json ? JSON.stringify(made) : made.token)}\n`);
}

/** The token goes after the "#", which a browser sends to no server. An API key never goes there. */
export async function openConsole(flags: TokenFlags & { readonly print?: boolean }): Promise<void> {
  const token = await withClient(flags, (queue) => tokenIfNeeded(queue, flags));
  const [url = ""] = clientOptionsOf(flags).url;
  const address = new URL(token ? `#/?token=${encodeURIComponent(token)}` : "", url).href;
  if (!flags.print) {
    const opener = spawn(OPENERS[process.platform] ?? "xdg-open", [address], {
      stdio: "ignore",
      detached: true,
    });
    opener.unref();
    if (await once(opener, "spawn").catch(() => undefined)) return note(`Opened ${url}.`);
    note("No browser could be started. Open this:");
  }
  await print(`${address}\n`);
}

async function tokenIfNeeded(queue: Millrace, { key, lifetime }: TokenFlags) {
  if (key?.startsWith(TOKEN_PREFIX)) return key;
  const { id } = await queue.keys.caller();
  return id === null ? undefined : (await queue.keys.token({ lifetimeMs: lifetime })).token;
}
