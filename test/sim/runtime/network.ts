import { totalBytes } from "#core/runtime/bytes.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { Connection, Listener, Network } from "#core/runtime/network.ts";
import type { Host } from "./host.ts";
import type { SimulatedProcess } from "./process.ts";
import type { SeededRandom, Span } from "./random.ts";
import type { Scheduler } from "./scheduler.ts";
import { Socket } from "./socket.ts";

const SOCKET_BUFFER_BYTES = 256 * 1024;

interface Port {
  readonly process: SimulatedProcess;
  accept(socket: Socket<unknown>): void;
}

/** Carries messages between hosts. Its public members are the faults it can suffer. */
export class SimulatedNetwork {
  latencyMs: Span = [0.1, 1.5];
  /** The share of messages that are held up, and for how long. */
  delayChance = 0;
  delayMs: Span = [5, 1500];
  readonly sockets = new Set<Pick<Socket<unknown>, "process" | "reset">>();
  /** Of calls between processes and their answers, and of Kafka's frames. */
  messageCount = 0;
  /** Of all bodies and frames that have gone from one zone to another. */
  crossZoneBytes = 0;
  readonly hosts = new Map<string, Host>();
  private readonly ports = new Map<string, Port>();
  /** Cuts may overlap, so each is undone on its own. */
  private readonly cuts = new Set<{ from: Host; to: Host }>();
  private readonly blocks = new Set<{ from: Host; to: Host }>();
  private held: { from: Host; to: Host; arrive: () => void }[] = [];
  private nextPort = 40_000;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly random: SeededRandom,
  ) {}

  attach(host: Host): void {
    this.hosts.set(host.name, host);
  }

  /** Stops traffic in one direction, until the function returned is called. */
  cut(from: Host, to: Host): () => void {
    const cut = { from, to };
    this.cuts.add(cut);
    return () => {
      this.cuts.delete(cut);
      this.retransmit();
    };
  }

  /** Drops new connections in one direction, as a firewall does. Answers to others still pass. */
  block(from: Host, to: Host): () => void {
    const block = { from, to };
    this.blocks.add(block);
    return () => this.blocks.delete(block);
  }

  breakConnections(host: Host): void {
    for (const socket of [...this.sockets]) if (socket.process.host === host) socket.reset();
  }

  heal(): void {
    this.delayChance = 0;
    this.cuts.clear();
    this.blocks.clear();
    this.retransmit();
  }

  /** As TCP does, this keeps trying until the path is open. */
  carry(from: Host, to: Host, arrive: () => void): void {
    const span = this.random.chance(this.delayChance) ? this.delayMs : this.latencyMs;
    this.scheduler.after(this.random.between(...span), () => {
      if (this.isOpen(from, to)) arrive();
      else this.held.push({ from, to, arrive });
    });
  }

  count(from: Host, to: Host, message: unknown): void {
    if (!from.zone || !to.zone || from.zone === to.zone) return;
    const { body = message } = message as { body?: unknown };
    this.crossZoneBytes += totalBytes([body].flat() as Uint8Array[]);
  }

  retransmit(): void {
    const held = this.held;
    this.held = [];
    for (const message of held) {
      if (this.isOpen(message.from, message.to)) {
        this.carry(message.from, message.to, message.arrive);
      } else {
        this.held.push(message);
      }
    }
  }

  listen<Message>(
    process: SimulatedProcess,
    wanted: string,
    accept: (socket: Socket<Message>) => void,
  ): Listener {
    const address = wanted.endsWith(":0") ? `${wanted.slice(0, -1)}${this.nextPort++}` : wanted;
    if (this.ports.get(address)?.process.alive) {
      throw new MillraceError("address_in_use", `Something already listens on ${address}.`);
    }
    const port = { process, accept } as Port;
    this.ports.set(address, port);
    const close = async () => {
      if (this.ports.get(address) === port) this.ports.delete(address);
    };
    return { address, close };
  }

  connect<Message>(
    process: SimulatedProcess,
    address: string,
    timeoutMs: number,
  ): Promise<Socket<Message>> {
    return new Promise((resolve, reject) => {
      let timedOut = false;
      const cancelTimeout = this.scheduler.after(timeoutMs, () => {
        timedOut = true;
        process.deliver(() => reject(connectionError("connection_failed", address)));
      });
      const target = this.hosts.get(address.slice(0, address.lastIndexOf(":")));
      const isBlocked = [...this.blocks].some(
        ({ from, to }) => from === process.host && to === target,
      );
      if (!target || !process.alive || isBlocked) return;
      this.carry(process.host, target, () => {
        if (timedOut || !process.alive) return;
        const port = this.ports.get(address);
        const ends = port?.process.alive && Socket.pair<Message>(this, process, port.process);
        if (ends) port.process.deliver(() => port.accept(ends[1] as Socket<unknown>));
        this.carry(target, process.host, () => {
          if (timedOut) return ends ? ends[0].close() : undefined;
          cancelTimeout();
          process.deliver(() =>
            ends ? resolve(ends[0]) : reject(connectionError("connection_refused", address)),
          );
        });
      });
    });
  }

  forProcess(process: SimulatedProcess): Network {
    return {
      connect: async (address, timeoutMs) =>
        this.streamOver(await this.connect(process, address, timeoutMs)),
      listen: async (address, accept) =>
        this.listen<Uint8Array>(process, address, (socket) => accept(this.streamOver(socket))),
    };
  }

  private streamOver(socket: Socket<Uint8Array>): Connection {
    const queuedBytes = () => Math.max(0, totalBytes(socket.waiting) - SOCKET_BUFFER_BYTES);
    return {
      peerHost: socket.peerHost,
      pause: () => socket.pause(),
      resume: () => socket.resume(),
      flush() {},
      flushed: () =>
        new Promise((resolve) => {
          if (queuedBytes() === 0) return resolve();
          const stop = socket.drained.on(() => {
            if (queuedBytes() > 0) return;
            stop();
            socket.process.after(0, resolve);
          });
        }),
      receive: (handlers) => socket.receive(handlers),
      close: () => socket.close(),
      get queuedBytes() {
        return queuedBytes();
      },
      send: (chunks) => {
        this.messageCount++;
        const bytes = copyOf(chunks);
        this.scheduler.trace.add(bytes.length);
        // A stream keeps no boundaries, so a receiver must cope with a message in pieces.
        const split = this.random.chance(0.05) ? this.random.integer(0, bytes.length - 1) : 0;
        if (split > 0) socket.send(bytes.subarray(0, split));
        if (bytes.length > 0) socket.send(split > 0 ? bytes.subarray(split) : bytes);
      },
    };
  }

  private isOpen(from: Host, to: Host): boolean {
    for (const cut of this.cuts) if (cut.from === from && cut.to === to) return false;
    return to.powered;
  }
}

/** Processes share no memory. */
export function copyOf(chunks: readonly Uint8Array[]): Uint8Array {
  // Cut from Node's pool, which is several times cheaper than a buffer of its own.
  const { buffer, byteOffset, length } = Buffer.concat(chunks);
  return new Uint8Array(buffer, byteOffset, length);
}

export function connectionError(
  code: "connection_refused" | "connection_failed",
  address: string,
): MillraceError {
  const outcome = code === "connection_refused" ? "was refused" : "failed";
  return new MillraceError(code, `The connection to ${address} ${outcome}.`, { retryable: true });
}
