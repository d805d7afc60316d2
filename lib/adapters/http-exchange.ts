import type { IncomingMessage, ServerResponse } from "node:http";
import { KIB, MIB } from "#core/protocol/limits.ts";
import { isLongPoll, isSafe, routeOf } from "#core/protocol/requests.ts";
import { refusal } from "#core/protocol/responses.ts";
import { NO_BYTES, joinBytes, totalBytes } from "#core/runtime/bytes.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import type { HttpHandler, HttpHeaders, HttpRequest, HttpResponse } from "#core/runtime/http.ts";
import type { MemoryPool, Laggard } from "./http-memory-pool.ts";
import {
  foreignCaller,
  notServing,
  overloaded,
  tlsRequired,
  tooLarge,
  tooSlow,
} from "./http-refusals.ts";
import { plainBytes } from "./node-values.ts";
import { joinSpentChunks } from "./spent-chunks.ts";

/** Roughly what a request costs besides its text. It bounds the number of waiting ones. */
const OVERHEAD_BYTES = 4096;
const HEADER_OVERHEAD_BYTES = 32;
/** Each piece of a body is an object, which costs hundreds of bytes. Smaller ones are joined. */
const SMALL_PIECE_BYTES = 512;
/** The operating system takes a smaller answer off our hands at once. */
const LARGE_ANSWER_BYTES = 64 * KIB;
/** Even refusals take memory, and a client that pipelines can ask for any number of them. */
const MOST_OVERDRAWN_BYTES = 8 * MIB;

/** What all the exchanges of one server share. */
export interface ServerState {
  readonly handler: HttpHandler;
  readonly localOnly: boolean;
  readonly allowsPlain: () => boolean;
  readonly slowClientMs: number;
  readonly requestBytes: number;
  readonly budget: MemoryPool;
  closing: boolean;
}

/** One request and its response. */
export class Exchange implements Laggard {
  /** Set once the whole request has arrived. */
  request: HttpRequest | undefined;
  /** Resolves once the response has left, or never can. */
  readonly closed: Promise<void>;
  private readonly controller = new Canceller();
  private heldBytes = 0;
  /** Set while the body arrives. */
  private refuseBody: ((response: HttpResponse) => void) | undefined;

  /** It `isPipelined` if it came before an earlier request on its connection was answered. */
  constructor(
    private readonly server: ServerState,
    private readonly incoming: IncomingMessage,
    private readonly outgoing: ServerResponse,
    private readonly isPipelined: boolean,
  ) {
    this.closed = new Promise((resolve) => {
      const close = () => {
        if (!outgoing.writableEnded) this.abort();
        resolve();
      };
      outgoing.on("close", close);
      if (outgoing.socket) return;
      // A pipelined response that still waits for its turn is never told that the connection went.
      const socket = incoming.socket.setMaxListeners(0).on("close", close);
      outgoing.on("close", () => socket.off("close", close));
    });
  }

  get hasArrived(): boolean {
    return this.incoming.complete;
  }

  /** The client may then send its next request, which can be parsed before this one closes. */
  get isAnswered(): boolean {
    return this.outgoing.headersSent && this.outgoing.writableLength === 0;
  }

  /** Resolves once the handler has returned and the exchange has closed. */
  async serve(expectsContinue: boolean): Promise<void> {
    const { incoming, outgoing } = this;
    const { budget } = this.server;
    const headBytes = costOfHead(incoming);
    const refused = this.refusalByHeaders(headBytes);
    this.hold(headBytes);
    if (!refused) {
      if (expectsContinue) outgoing.writeContinue();
      const body = await this.readBody();
      if (body && !this.controller.signal.aborted) await this.respond(body);
    } else if (this.isPipelined && budget.freeBytes < -MOST_OVERDRAWN_BYTES) this.cutOff();
    // A client that asked first sends no body now.
    else if (expectsContinue) this.send(refused);
    else this.sendEarly(refused);
    await this.closed;
    budget.stopWaiting(this);
    this.hold(-this.heldBytes);
  }

  evict(): void {
    if (this.refuseBody) this.refuseBody(tooSlow());
    else this.cutOff();
  }

  abort(): void {
    this.controller.abort();
  }

  private get headers(): HttpHeaders {
    return this.incoming.headers as HttpHeaders;
  }

  private refusalByHeaders(headBytes: number): HttpResponse | undefined {
    if (this.headers.host === undefined && this.incoming.httpVersion === "1.1") {
      return refusal("invalid_request", "The request has no Host header. HTTP/1.1 needs one.");
    }
    const foreign = this.server.localOnly ? foreignCaller(this.headers) : undefined;
    if (foreign) return foreign;
    const isPlain = !("encrypted" in this.incoming.socket);
    if (isPlain && !this.server.allowsPlain() && !this.isHealthCheck) return tlsRequired();
    if (this.server.closing) return notServing("stopping");
    const declaredBytes = Number(this.headers["content-length"] ?? 0);
    if (declaredBytes > this.server.requestBytes) return tooLarge(String(declaredBytes));
    if (this.server.budget.makeRoom(headBytes + declaredBytes)) return undefined;
    return this.isHealthCheck ? undefined : overloaded();
  }

  /** A full server is healthy. Were it taken out of service, its load would fill the others. */
  private get isHealthCheck(): boolean {
    const { method = "", url: target = "" } = this.incoming;
    return !this.isPipelined && routeOf({ method, target })?.operation === "health";
  }

  /**
   * Bytes are charged as they arrive, so a client that only promises them holds nothing.
   * Gives `undefined` if the request was refused or abandoned.
   */
  private readBody(): Promise<Uint8Array | undefined> | Uint8Array {
    const { incoming, headers } = this;
    if (!headers["content-length"] && !headers["transfer-encoding"]) return NO_BYTES;
    const { budget } = this.server;
    return new Promise((resolve) => {
      const pieces: Uint8Array[] = [];
      let receivedBytes = 0;
      const settle = (body?: Uint8Array) => {
        budget.stopWaiting(this);
        this.refuseBody = undefined;
        pieces.length = 0;
        resolve(body);
      };
      const finish = () => settle(plainBytes(joinSpentChunks(pieces)));
      const refuse = (response: HttpResponse) => {
        incoming.off("data", take).off("end", finish);
        settle();
        this.hold(-receivedBytes);
        this.sendEarly(response);
      };
      const take = (piece: Buffer) => {
        const sizeBytes = receivedBytes + piece.length;
        if (sizeBytes > this.server.requestBytes) return refuse(tooLarge(`at least ${sizeBytes}`));
        const hasRoom = budget.makeRoom(piece.length);
        // Making room may have evicted this very request.
        if (!this.refuseBody) return;
        if (!hasRoom) return refuse(overloaded());
        receivedBytes = sizeBytes;
        this.hold(piece.length);
        append(pieces, piece);
      };
      this.refuseBody = refuse;
      budget.startWaiting(this);
      incoming.on("data", take).on("end", finish);
      void this.closed.then(() => resolve(undefined));
    });
  }

  /** One commit can wake thousands of polls, whose callers need not be taking what they are sent. */
  private async respond(body: Uint8Array): Promise<void> {
    const { server, headers, controller } = this;
    const { method = "", url: target = "" } = this.incoming;
    const request = (this.request = { method, target, headers, body, signal: controller.signal });
    const response = await server.handler(request);
    const overdraws = totalBytes(response.body) > LARGE_ANSWER_BYTES && !server.budget.makeRoom(1);
    // Only an answer that can be asked for again may be dropped.
    this.send(overdraws && (isSafe(request) || isLongPoll(request)) ? overloaded() : response);
  }

  private send(response: HttpResponse): void {
    const { outgoing } = this;
    if (outgoing.destroyed) return;
    outgoing.cork();
    this.write(response);
    outgoing.end();
    if (outgoing.writableLength > 0) this.awaitClient();
  }

  /**
   * Answers at once, but ends only after the rest of the request has been thrown away. Closing
   * on a client that is still sending would reset the connection, and the answer with it.
   */
  private sendEarly(response: HttpResponse): void {
    this.write(response);
    this.incoming.on("end", () => this.outgoing.end()).resume();
    this.awaitClient();
  }

  private awaitClient(): void {
    this.server.budget.startWaiting(this);
    const timer = setTimeout(() => this.cutOff(), this.server.slowClientMs);
    void this.closed.then(() => clearTimeout(timer));
  }

  private cutOff(): void {
    this.incoming.socket.destroy();
    this.hold(-this.heldBytes);
  }

  private write({ status, headers, body }: HttpResponse): void {
    const lengthBytes = totalBytes(body);
    const head: Record<string, string> = { "content-length": String(lengthBytes) };
    for (const name in headers) {
      const value = headers[name];
      if (value !== undefined) head[name] ??= value;
    }
    if (this.server.closing) head.connection = "close";
    this.hold(lengthBytes);
    this.outgoing.writeHead(status, head);
    for (const chunk of body) this.outgoing.write(chunk);
  }

  private hold(bytes: number): void {
    this.heldBytes += bytes;
    this.server.budget.freeBytes -= bytes;
  }
}

function costOfHead({ url = "", rawHeaders }: IncomingMessage): number {
  let bytes = OVERHEAD_BYTES + url.length;
  for (const text of rawHeaders) bytes += text.length + HEADER_OVERHEAD_BYTES;
  return bytes;
}

function append(pieces: Uint8Array[], piece: Uint8Array): void {
  const last = pieces.at(-1);
  if (!last || last.length + piece.length > SMALL_PIECE_BYTES) pieces.push(piece);
  else pieces[pieces.length - 1] = joinBytes([last, piece]);
}
