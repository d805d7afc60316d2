import { failure } from "#core/protocol/errors.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { expectFailure, type MillraceError } from "#core/runtime/errors.ts";
import type { Connection } from "#core/runtime/network.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { fromErrorData, rpcFailure, withDetails } from "./errors.ts";
import { encodeFrame, FrameReader, type FrameHead } from "./frames.ts";
import { Handshake, presharedKeyOf, type SecretSource } from "./handshake.ts";

export type RpcRuntime = Pick<Runtime, "clock" | "codecs" | "network" | "random">;

export interface Peer {
  readonly id: string;
  readonly rpcAddress: string;
  readonly speaksTls?: boolean | undefined;
}

export interface CallLimits {
  readonly timeoutMs: number;
  readonly signal?: CancelSignal | undefined;
  /** The caller has gathered all that this turn has to send. */
  readonly endsTurn?: boolean;
}

interface PendingCall {
  readonly resolve: (body: object) => void;
  readonly reject: (error: MillraceError) => void;
  readonly release: () => void;
}

const CONNECT_TIMEOUT_MS = 1000;
const QUEUE_LIMIT_BYTES = 64 * 1024 * 1024;
const PENDING_CALL_LIMIT = 65_536;

/** One connection to one broker, with calls pipelined over it. It ends with its connection. */
export class Channel {
  private readonly pending = new Map<number, PendingCall>();
  private readonly unsent = new Map<number, FrameHead>();
  private readonly reader: FrameReader;
  private connection: Connection | undefined;
  private nextId = 0;
  private heardAtMs = -Infinity;
  private ended = false;

  constructor(
    private readonly runtime: RpcRuntime,
    private readonly peer: Peer,
    secret: SecretSource,
    private readonly onEnd: (error: MillraceError) => void,
  ) {
    this.reader = new FrameReader(runtime.codecs.joinSpentChunks);
    this.connect(secret).catch((error: unknown) => {
      expectFailure(error);
      this.end(error);
    });
  }

  call(name: string, body: object, { timeoutMs, signal, endsTurn }: CallLimits): Promise<object> {
    const queuedBytes = this.connection?.queuedBytes ?? 0;
    if (queuedBytes > QUEUE_LIMIT_BYTES || this.pending.size >= PENDING_CALL_LIMIT) {
      const message = `Broker ${this.peer.id} is not keeping up. Send less, and retry.`;
      return Promise.reject(failure("overloaded", message, { written: "no" }));
    }
    if (signal?.aborted) return Promise.reject(cancelled());
    const { clock } = this.runtime;
    const id = this.nextId++;
    const calledAtMs = clock.monotonicMs();
    return new Promise((resolve, reject) => {
      const cancel = () => this.abandon(id, cancelled());
      const stopTimer = clock.after(timeoutMs, () => this.timeOut(id, calledAtMs));
      signal?.addEventListener("abort", cancel);
      const release = () => {
        stopTimer();
        signal?.removeEventListener("abort", cancel);
      };
      this.pending.set(id, { resolve, reject, release });
      const head = { kind: "call", id, name, body } as const;
      if (this.reader.isTrusted) this.connection?.send(encodeFrame(head));
      else this.unsent.set(id, head);
      if (endsTurn) this.connection?.flush();
    });
  }

  close(): void {
    this.end(rpcFailure("connection_failed", `The connection to broker ${this.peer.id} closed.`));
  }

  private async connect(source: SecretSource): Promise<void> {
    const { runtime, peer } = this;
    const secret = await source();
    const handshake = new Handshake(runtime, secret, "caller", peer.id);
    const key = peer.speaksTls ? presharedKeyOf(runtime, secret) : undefined;
    const connection = await runtime.network.connect(peer.rpcAddress, CONNECT_TIMEOUT_MS, key);
    if (this.ended) return connection.close();
    this.connection = connection;
    connection.receive({
      data: (chunk) => {
        this.heardAtMs = this.runtime.clock.monotonicMs();
        try {
          for (const head of this.reader.read(chunk)) {
            if (this.reader.isTrusted) this.receive(head);
            else this.greet(connection, handshake, head);
          }
        } catch (error) {
          expectFailure(error);
          this.end(error);
        }
      },
      closed: () => this.close(),
    });
    connection.send(encodeFrame(handshake.hello));
  }

  private greet(connection: Connection, handshake: Handshake, head: FrameHead): void {
    const answer = handshake.receive(head);
    if (answer) connection.send(encodeFrame(answer));
    if (!handshake.isDone) return;
    this.reader.isTrusted = true;
    for (const call of this.unsent.values()) connection.send(encodeFrame(call));
    this.unsent.clear();
  }

  private receive(head: FrameHead): void {
    if (head.kind === "reply") this.take(head.id)?.resolve(head.body);
    else if (head.kind === "error") this.take(head.id)?.reject(fromErrorData(head.error));
  }

  private timeOut(id: number, calledAtMs: number): void {
    this.abandon(id, rpcFailure("call_timeout", `Broker ${this.peer.id} did not answer in time.`));
    // A connection that was dropped on the way looks open for minutes. Only silence shows it.
    if (this.heardAtMs < calledAtMs) this.close();
  }

  private abandon(id: number, error: MillraceError): void {
    if (this.reader.isTrusted) this.connection?.send(encodeFrame({ kind: "cancel", id }));
    this.fail(id, error);
  }

  private fail(id: number, error: MillraceError): void {
    const wasSent = !this.unsent.has(id);
    this.take(id)?.reject(wasSent ? error : withDetails(error, { written: "no" }));
  }

  private take(id: number): PendingCall | undefined {
    const call = this.pending.get(id);
    this.pending.delete(id);
    this.unsent.delete(id);
    call?.release();
    return call;
  }

  private end(error: MillraceError): void {
    if (this.ended) return;
    this.ended = true;
    this.connection?.close();
    for (const id of this.pending.keys()) this.fail(id, error);
    this.onEnd(error);
  }
}

function cancelled(): MillraceError {
  return rpcFailure("call_cancelled", "The call was cancelled.");
}
