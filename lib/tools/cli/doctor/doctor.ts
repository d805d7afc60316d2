import { connectTcp } from "#adapters/node-network.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { clientOptionsOf, type GlobalFlags, platformOf } from "../connect.ts";
import { counted, print, printable } from "../terminal.ts";
import { examine } from "./check-order.ts";
import type { CheckContext } from "./check.ts";

const CONNECT_TIMEOUT_MS = 3000;

const connect: CheckContext["connect"] = (address, ca) =>
  connectTcp(address, CONNECT_TIMEOUT_MS, ca === null ? undefined : { ca });

export async function doctor(flags: GlobalFlags): Promise<void> {
  const findings = examine(clientOptionsOf(flags), platformOf(flags), connect);
  let failures = 0;
  for await (const finding of findings) {
    const { check, outcome, detail } = finding;
    if (outcome === "failed") failures++;
    const line =
      flags.json || !process.stdout.isTTY
        ? JSON.stringify(finding)
        : `${outcome.padEnd(8)} ${check.padEnd(12)} ${detail}`;
    await print(`${printable(line)}\n`);
  }
  if (failures > 0) throw new MillraceError("unhealthy", `${counted(failures, "check")} failed.`);
}
