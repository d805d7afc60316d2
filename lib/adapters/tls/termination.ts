import type net from "node:net";
import tls from "node:tls";
import type { ServerIdentity } from "./identity.ts";

const HANDSHAKE_TIMEOUT_MS = 10_000;
/** The type of TLS's first record. No request and no frame of ours starts with it. */
const HANDSHAKE_BYTE = 0x16;
/** A pre-shared key is tied to a hash, and Node takes that to be SHA-256. */
export const PRESHARED_KEY_OPTIONS = {
  minVersion: "TLSv1.3",
  ciphers: "TLS_AES_128_GCM_SHA256",
} as const;

export interface Termination {
  /** What the server proves itself by: a certificate, or a key that its callers know too. */
  readonly proof: ServerIdentity | Uint8Array;
  /** Asked of each connection that does not start with TLS. By default it is closed. */
  readonly acceptsPlain?: (() => boolean) | undefined;
}

/**
 * Has a server's listeners get each connection once its handshake is done, as a `TLSSocket`. Both
 * kinds share a port, so that an upgrade changes no address. Gives what ends the open handshakes.
 */
export function terminateTls(server: net.Server, { proof, acceptsPlain }: Termination): () => void {
  const listeners = server.listeners("connection") as ((socket: net.Socket) => void)[];
  const accept = (socket: net.Socket) => listeners.forEach((one) => one.call(server, socket));
  let isOpen = true;
  const secure = secureServerOf(proof).on("secureConnection", (socket) =>
    isOpen ? accept(socket) : socket.destroy(),
  );
  secure.on("tlsClientError", (_, socket) => socket.destroy());
  const silent = new Set<net.Socket>();

  server.removeAllListeners("connection").on("connection", (socket) => {
    const drop = () => socket.destroy();
    const timer = setTimeout(drop, HANDSHAKE_TIMEOUT_MS);
    const stopWaiting = () => {
      clearTimeout(timer);
      silent.delete(socket);
    };
    silent.add(socket);
    socket.on("error", drop).on("end", drop).once("close", stopWaiting);
    socket.once("data", (first: Buffer) => {
      stopWaiting();
      socket.off("end", drop).pause().unshift(first);
      if (first[0] === HANDSHAKE_BYTE) return secure.emit("connection", socket);
      if (!acceptsPlain?.()) return drop();
      accept(socket);
      socket.resume();
    });
  });
  return () => {
    isOpen = false;
    for (const socket of silent) socket.destroy();
  };
}

function secureServerOf(proof: Termination["proof"]): tls.Server {
  const handshakeTimeout = HANDSHAKE_TIMEOUT_MS;
  if (!("renewed" in proof)) {
    return tls.createServer({
      handshakeTimeout,
      pskCallback: () => proof,
      ...PRESHARED_KEY_OPTIONS,
    });
  }
  const server = tls.createServer({ handshakeTimeout, ...proof.current });
  proof.renewed.on(() => server.setSecureContext(proof.current));
  return server;
}
