import net from "node:net";
import tls from "node:tls";
import { joinInto, NO_BYTES, totalBytes } from "#core/runtime/bytes.ts";
import { MillraceError, messageOf } from "#core/runtime/errors.ts";
import type { Connection, Listener, Network } from "#core/runtime/network.ts";
import { listenOn, parseAddress } from "./addresses.ts";
import { plainBytes, systemCode } from "./node-values.ts";
import { PRESHARED_KEY_OPTIONS, terminateTls, type Termination } from "./tls/termination.ts";

/** Probes keep idle connections known to firewalls, and find peers whose host has vanished. */
const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 15_000 };

/** Copying this much costs less than giving Node the pieces. */
const JOINED_BYTES = 4000;

class TcpConnection implements Connection {
  readonly peerHost: string;
  private readonly closed: Promise<void>;
  private unsent: Uint8Array[] = [];
  private unsentBytes = 0;

  constructor(private readonly socket: net.Socket) {
    this.peerHost = socket.remoteAddress ?? "";
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    // However a connection ends, all that its owner needs to know is that it did.
    socket.on("error", () => this.close()).on("end", () => this.close());
  }

  get queuedBytes(): number {
    return this.socket.destroyed ? 0 : this.unsentBytes + this.socket.writableLength;
  }

  receive(handlers: { data(chunk: Uint8Array): void; closed(): void }): void {
    this.socket.on("data", (chunk: Buffer) => {
      if (!this.socket.destroyed) handlers.data(plainBytes(chunk));
    });
    void this.closed.then(() => handlers.closed());
  }

  /** Whatever is sent in this turn of the event loop leaves in one system call. */
  send(chunks: readonly Uint8Array[]): void {
    if (this.socket.destroyed || chunks.length === 0) return;
    if (this.unsent.length === 0) setImmediate(this.flush);
    for (const chunk of chunks) this.unsent.push(chunk);
    this.unsentBytes += totalBytes(chunks);
  }

  flushed(): Promise<void> {
    this.flush();
    if (this.queuedBytes === 0) return Promise.resolve();
    // Writes end in order, and each is called back even if the socket is destroyed.
    return new Promise((resolve) => this.socket.write(NO_BYTES, () => resolve()));
  }

  pause(): void {
    this.socket.pause();
  }

  resume(): void {
    this.socket.resume();
  }

  close(): void {
    this.socket.destroy();
  }

  readonly flush = (): void => {
    const { socket, unsent, unsentBytes } = this;
    [this.unsent, this.unsentBytes] = [[], 0];
    if (socket.destroyed || unsentBytes === 0) return;
    if (unsent.length > 1 && unsentBytes <= JOINED_BYTES) {
      return void socket.write(joinInto(Buffer.allocUnsafe(unsentBytes), unsent));
    }
    socket.cork();
    for (const chunk of unsent) socket.write(chunk);
    socket.uncork();
  };
}

/** It trusts no certificate, so only a listener with the same key gets through the handshake. */
let presharedKeyContext: tls.SecureContext | undefined;

function connect(address: string, timeoutMs: number, psk?: Uint8Array): Promise<Connection> {
  if (!psk) return connectTcp(address, timeoutMs);
  return connectTcp(address, timeoutMs, {
    secureContext: (presharedKeyContext ??= tls.createSecureContext(PRESHARED_KEY_OPTIONS)),
    pskCallback: () => ({ psk, identity: "millrace" }),
    checkServerIdentity: () => new Error("it offered a certificate"),
  }).catch((error: MillraceError) => {
    if (!systemCode(error.cause)?.startsWith("ERR_SSL_")) throw error;
    const message = `${address} does not know this cluster's secret. Check that both use one table.`;
    throw new MillraceError("wrong_secret", message, { retryable: true });
  });
}

export function connectTcp(
  address: string,
  timeoutMs: number,
  secure?: tls.ConnectionOptions,
): Promise<Connection> {
  return new Promise((resolve, reject) => {
    const { host, port } = parseAddress(address);
    const plain = net.connect({ host, port, ...SOCKET_OPTIONS });
    const socket = secure ? tls.connect({ socket: plain, host, ...secure }) : plain;
    const fail = (cause: unknown) => {
      clearTimeout(timer);
      socket.destroy();
      const refused = systemCode(cause) === "ECONNREFUSED";
      const code = refused ? "connection_refused" : "connection_failed";
      const message = `Cannot connect to ${address}: ${messageOf(cause)}.`;
      reject(new MillraceError(code, message, { retryable: true, cause }));
    };
    const timer = setTimeout(() => fail(`no answer in ${Math.round(timeoutMs)} ms`), timeoutMs);
    socket.on("error", fail).once(secure ? "secureConnect" : "connect", () => {
      clearTimeout(timer);
      resolve(new TcpConnection(socket.off("error", fail)));
    });
  });
}

export async function listenTcp(
  address: string,
  accept: (connection: Connection) => void,
  termination?: Termination,
): Promise<Listener> {
  const server = net.createServer(SOCKET_OPTIONS, (socket) => accept(new TcpConnection(socket)));
  const endHandshakes = termination && terminateTls(server, termination);
  return {
    address: await listenOn(server, address),
    close() {
      // The port is free at once. Node's callback would wait for the open connections too.
      server.close();
      endHandshakes?.();
      return Promise.resolve();
    },
  };
}

export const nodeNetwork: Network = { connect, listen: listenTcp };
