import type { AddressInfo, Server } from "node:net";
import { MillraceError, messageOf } from "#core/runtime/errors.ts";
import { systemCode } from "./node-values.ts";

export function parseAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(":");
  const host = address.slice(0, colon).replace(/^\[(.*)\]$/, "$1");
  return { host, port: Number(address.slice(colon + 1)) };
}

/** Gives the address that was bound, which tells the port when 0 was asked for. */
export async function listenOn(server: Server, address: string): Promise<string> {
  try {
    await new Promise<void>((resolve, reject) => {
      // The listener stays: a later error is one failed accept, which must not end the process.
      server.on("error", reject).listen({ ...parseAddress(address), backlog: 4096 }, resolve);
    });
  } catch (cause) {
    if (systemCode(cause) === "EADDRINUSE") {
      const remedy = "Stop whatever listens there, or choose another port.";
      throw new MillraceError("address_in_use", `${address} is already in use. ${remedy}`);
    }
    const message = `Cannot listen on ${address} (${messageOf(cause)}). Choose another address.`;
    throw new MillraceError("listen_failed", message, { cause });
  }
  const { port } = server.address() as AddressInfo;
  return `${address.slice(0, address.lastIndexOf(":"))}:${port}`;
}

/** Without a host, the address stays as it is. */
export function withHost(address: string, host: string | undefined): string {
  return host === undefined ? address : `${host}:${parseAddress(address).port}`;
}
