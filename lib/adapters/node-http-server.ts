import http from "node:http";
import net from "node:net";
import type { Duplex } from "node:stream";
import { KIB, MAX_REQUEST_BYTES, MIB } from "#core/protocol/limits.ts";
import { decodeText, joinBytes } from "#core/runtime/bytes.ts";
import { sleep } from "#core/runtime/clock.ts";
import { Emitter, waitUntil } from "#core/runtime/events.ts";
import type { HttpHandler, HttpRequest, HttpResponse } from "#core/runtime/http.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { listenOn } from "./addresses.ts";
import { Backpressure } from "./http-backpressure.ts";
import { Exchange, type ServerState } from "./http-exchange.ts";
import { MemoryPool } from "./http-memory-pool.ts";
import { queued } from "./http-queue.ts";
import { unreadable } from "./http-refusals.ts";
import { nodeClock } from "./node-clock.ts";
import { systemCode } from "./node-values.ts";
import type { ServerIdentity } from "./tls/identity.ts";
import { terminateTls } from "./tls/termination.ts";

const MAX_CONNECTIONS = 16_384;
/** Unanswered requests on one connection. */
const MAX_PIPELINED = 128;
/** A request may be on its way down an idle connection. It should get an answer, not a reset. */
const LINGER_MS = 100;

const DEFAULT_LIMITS = {
  /** The request line and the headers together. Each connection can hold this much uncounted. */
  headBytes: 16 * KIB,
  /** One request's body. */
  requestBytes: MAX_REQUEST_BYTES,
  /** All the requests and responses under way. Beyond it, requests get 429. */
  bufferedBytes: 64 * MIB,
  /** For a client to send a request, and again for it to take the response. */
  slowClientMs: 30_000,
  /** The same, while others need the room that the client takes up. */
  slowClientWhenFullMs: 3000,
  /** For a request to wait for the processor. */
  queuedMs: 4000,
  /** A load balancer drops an idle connection after 60 s. If we dropped it first, it would 502. */
  idleMs: 75_000,
};

type Limits = typeof DEFAULT_LIMITS;

export interface ServerOptions extends Partial<Limits> {
  /** With it, the server speaks HTTPS. */
  readonly identity?: ServerIdentity | undefined;
  /** Whether it then also takes plain HTTP. A health check is taken in any case. */
  readonly allowsPlain?: () => boolean;
  /** It is on loopback, and yet meant to be reached by another name. */
  readonly answersAnyHost?: boolean;
}

export interface CloseOptions {
  /** How long requests under way may take before they are cut off. */
  readonly graceMs: number;
  /** Picks the requests whose signal aborts at once: those that would only go on waiting. */
  readonly endsEarly?: (request: HttpRequest) => boolean;
}

export interface HttpServer {
  readonly address: string;
  readonly url: string;
  /** Frees the port at once, and resolves when every connection is closed. */
  close(options: CloseOptions): Promise<void>;
}

/** Port 0 picks a free one. Fails with `address_in_use`. */
export async function serveHttp(
  address: string,
  handler: HttpHandler,
  { identity, allowsPlain = () => !identity, answersAnyHost, ...overrides }: ServerOptions = {},
): Promise<HttpServer> {
  const limits = { ...DEFAULT_LIMITS, ...overrides };
  const localOnly = isLoopback(address) && !answersAnyHost;
  const state = stateFor(handler, limits, { localOnly, allowsPlain });
  const exchanges = new Set<Exchange>();
  const exchangesOn = new WeakMap<Duplex, Set<Exchange>>();
  const givenUp = new WeakSet<Duplex>();
  const backpressure = new Backpressure();
  const finished = new Emitter();
  const serving =
    (expectsContinue: boolean) =>
    (incoming: http.IncomingMessage, outgoing: http.ServerResponse) => {
      const { socket } = incoming;
      backpressure.noteRequest(socket);
      const neighbours = exchangesOn.get(socket) ?? new Set();
      if (neighbours.size >= MAX_PIPELINED) socket.destroy();
      // Node parses on to the end of what it has read, and past a timeout.
      if (socket.destroyed || givenUp.has(socket)) return;
      const isPipelined = [...neighbours].some(({ isAnswered }) => !isAnswered);
      const exchange = new Exchange(state, incoming, outgoing, isPipelined);
      exchangesOn.set(socket, neighbours.add(exchange));
      exchanges.add(exchange);
      void exchange.serve(expectsContinue).then(() => {
        exchanges.delete(exchange);
        neighbours.delete(exchange);
        finished.emit();
      });
    };
  const server = createServer(limits).on("request", serving(false));
  server.on("checkContinue", serving(true)).on("checkExpectation", serving(false));
  server.on("connection", (socket) => backpressure.add(socket));
  server.on("clientError", (error, socket) => {
    const code = systemCode(error);
    if (code === "ERR_HTTP_REQUEST_TIMEOUT" && isUnused(socket)) {
      return closeUnlessUsed(socket, limits.idleMs - limits.slowClientMs);
    }
    // Each further piece of a broken request would be reported too.
    socket.pause();
    backpressure.remove(socket);
    givenUp.add(socket);
    const open = [...(exchangesOn.get(socket) ?? [])];
    // The refusal says that nothing was done, and the rest of the request may yet come.
    open.find(({ hasArrived }) => !hasArrived)?.abort();
    // A refusal that went first would pass for the answer to a request that was carried out.
    const earlier = open.filter(({ hasArrived }) => hasArrived);
    void Promise.all(earlier.map(({ closed }) => closed)).then(() =>
      hangUp(socket, unreadable(code, limits)),
    );
  });

  // A plain request is read, so that it can be told what is wrong.
  const endHandshakes =
    identity && terminateTls(server, { proof: identity, acceptsPlain: () => true });

  async function close({ graceMs, endsEarly }: CloseOptions): Promise<void> {
    state.closing = true;
    // The HTTP server's own `close` would also cut the idle connections.
    net.Server.prototype.close.call(server);
    await sleep(nodeClock, LINGER_MS);
    for (const exchange of exchanges) {
      if (exchange.request && endsEarly?.(exchange.request)) exchange.abort();
    }
    await waitUntil(() => exchanges.size === 0, [finished], { clock: nodeClock, limitMs: graceMs });
    endHandshakes?.();
    server.close().closeAllConnections();
  }

  const bound = await listenOn(server, address);
  return { address: bound, url: `${identity ? "https" : "http"}://${bound}`, close };
}

function createServer(limits: Limits): http.Server {
  const server = http.createServer({
    keepAliveTimeout: limits.idleMs,
    maxHeaderSize: limits.headBytes,
    // Node would refuse such a request without saying why.
    requireHostHeader: false,
    requestTimeout: limits.slowClientMs,
    connectionsCheckingInterval: Math.ceil(limits.slowClientMs / 4),
  });
  server.maxConnections = MAX_CONNECTIONS;
  return server.on("connection", closeWithoutTraces);
}

/**
 * As a connection closes, Node makes an error for each request that it has parsed and we have not
 * answered, all in one turn. Thousands of stack traces would keep a broker from its heartbeats.
 */
function closeWithoutTraces(socket: Duplex): void {
  const { stackTraceLimit } = Error;
  socket.prependOnceListener("close", () => (Error.stackTraceLimit = 0));
  socket.once("close", () => (Error.stackTraceLimit = stackTraceLimit));
}

/** Under TLS this counts the bytes of requests, and not those of the handshake. */
function isUnused(socket: Duplex): boolean {
  return (socket as net.Socket).bytesRead === 0;
}

/**
 * Node takes a connection that has sent nothing for a slow request, but it is only idle. Browsers
 * connect ahead of need, and would read a refusal as the answer to the first request that they send.
 */
function closeUnlessUsed(socket: Duplex, delayMs: number): void {
  const timer = setTimeout(() => isUnused(socket) && socket.destroy(), delayMs);
  socket.once("close", () => clearTimeout(timer));
}

/** Node gives no response object for a request that it could not parse. */
function hangUp(socket: Duplex, { status, headers, body }: HttpResponse): void {
  if (socket.writableEnded) return;
  if (!socket.writable) return void socket.destroy();
  const bytes = joinBytes(body);
  const head = { ...headers, "content-length": bytes.length, connection: "close" };
  const lines = Object.entries(head).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.end(
    `HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\n${lines.join("")}\r\n${decodeText(bytes)}`,
  );
  // Closing with bytes unread would reset the connection, and the answer with it.
  socket.resume();
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}

function stateFor(
  handler: HttpHandler,
  limits: typeof DEFAULT_LIMITS,
  access: Pick<ServerState, "localOnly" | "allowsPlain">,
): ServerState {
  return {
    handler: queued(handler, limits.queuedMs),
    slowClientMs: limits.slowClientMs,
    requestBytes: limits.requestBytes,
    budget: new MemoryPool(limits.bufferedBytes, limits.slowClientWhenFullMs),
    closing: false,
    ...access,
  };
}
