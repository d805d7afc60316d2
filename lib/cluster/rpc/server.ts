import { Canceller } from "#core/runtime/cancellation.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { Connection, Listener, ListenerTls } from "#core/runtime/network.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { rpcFailure, toErrorData } from "./errors.ts";
import { encodeFrame, FrameReader, PROTOCOL_VERSION, type FrameHead } from "./frames.ts";
import { Handshake, presharedKeyOf } from "./handshake.ts";
import type { CallContext, CallName, Handlers } from "./messages.ts";

type ServerRuntime = Pick<Runtime, "clock" | "codecs" | "logger" | "network" | "random">;
type AnyHandler = (request: never, context: CallContext) => Promise<object> | object;

export interface Service {
  readonly broker: string;
  readonly secret: string;
  readonly handlers: Partial<Handlers>;
  readonly tls?: Pick<ListenerTls, "acceptsPlain"> | undefined;
}

const HELLO_TIMEOUT_MS = 10_000;
const QUEUE_LIMIT_BYTES = 128 * 1024 * 1024;

/** Serves calls on an address. Closing it also ends its connections. */
export async function serveRpc(
  runtime: ServerRuntime,
  address: string,
  service: Service,
): Promise<Listener> {
  const connections = new Set<Connection>();
  const accept = (connection: Connection) => {
    connections.add(connection);
    const caller = new Caller(runtime, connection, service);
    connection.receive({
      data: (chunk) => caller.receive(chunk),
      closed: () => {
        connections.delete(connection);
        caller.end();
      },
    });
  };
  const tls = service.tls && { ...service.tls, proof: presharedKeyOf(runtime, service.secret) };
  const listener = await runtime.network.listen(address, accept, tls);
  return {
    address: listener.address,
    close: async () => {
      const closing = listener.close();
      for (const connection of connections) connection.close();
      await closing;
    },
  };
}

/** The serving end of one connection. Calls start in the order in which they were sent. */
class Caller {
  private readonly reader: FrameReader;
  private readonly running = new Map<number, Canceller>();
  private readonly stopHelloTimer;
  private readonly handshake: Handshake;

  constructor(
    private readonly runtime: ServerRuntime,
    private readonly connection: Connection,
    private readonly service: Service,
  ) {
    this.reader = new FrameReader(runtime.codecs.joinSpentChunks);
    this.handshake = new Handshake(runtime, service.secret, "broker", service.broker);
    this.stopHelloTimer = runtime.clock.after(HELLO_TIMEOUT_MS, () => connection.close());
  }

  receive(chunk: Uint8Array): void {
    try {
      for (const head of this.reader.read(chunk)) this.dispatch(head);
    } catch (error) {
      expectFailure(error);
      this.runtime.logger.warn("closed an RPC connection", { reason: error.message });
      this.connection.close();
    }
  }

  end(): void {
    this.stopHelloTimer();
    for (const call of this.running.values()) call.abort();
  }

  private dispatch(head: FrameHead): void {
    if (!this.reader.isTrusted) this.greet(head);
    else if (head.kind === "cancel") this.running.get(head.id)?.abort();
    else if (head.kind === "call") void this.answer(head);
  }

  private greet(head: FrameHead): void {
    if (head.kind === "hello") this.send(this.handshake.hello);
    const answer = this.handshake.receive(head);
    if (answer) this.send(answer);
    this.reader.isTrusted = this.handshake.isDone;
    if (this.handshake.isDone) this.stopHelloTimer();
  }

  private async answer({ id, name, body }: FrameHead & { kind: "call" }) {
    const { broker, handlers } = this.service;
    const signal = new Canceller();
    this.running.set(id, signal);
    try {
      const handler: AnyHandler | undefined = handlers[name as CallName];
      if (!handler || !Object.hasOwn(handlers, name)) {
        const message = `Broker ${broker} speaks protocol ${PROTOCOL_VERSION} and lacks this call. Finish the upgrade.`;
        throw rpcFailure("protocol_mismatch", message, { written: "no" });
      }
      const response = await handler(body as never, { signal, isRemote: true });
      this.send({ kind: "reply", id, body: response });
    } catch (error) {
      expectFailure(error);
      this.send({ kind: "error", id, error: toErrorData(error) });
    } finally {
      this.running.delete(id);
    }
  }

  private send(head: FrameHead): void {
    if (this.connection.queuedBytes > QUEUE_LIMIT_BYTES) this.connection.close();
    else this.connection.send(encodeFrame(head));
  }
}
