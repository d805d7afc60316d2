import type { Cancel } from "#core/runtime/clock.ts";
import { Emitter } from "#core/runtime/events.ts";
import type { SimulatedNetwork } from "./network.ts";
import type { SimulatedProcess } from "./process.ts";

export interface SocketHandlers<Message> {
  data(message: Message): void;
  closed(): void;
}

const END = Symbol("end");

/** One end of a connection. Messages arrive in order, and wait while the path is cut. */
export class Socket<Message> {
  /** Less may be waiting than before. */
  readonly drained = new Emitter();
  private peer!: Socket<Message>;
  private paused = false;
  private open = true;
  private handlers: SocketHandlers<Message> | undefined;
  private readonly inFlight: (Message | typeof END)[] = [];
  private readonly unread: (Message | typeof END)[] = [];
  private readonly forgetProcess: Cancel;

  static pair<Message>(network: SimulatedNetwork, one: SimulatedProcess, other: SimulatedProcess) {
    const ends = [new Socket<Message>(network, one), new Socket<Message>(network, other)] as const;
    [ends[0].peer, ends[1].peer] = [ends[1], ends[0]];
    return ends;
  }

  private constructor(
    private readonly network: SimulatedNetwork,
    readonly process: SimulatedProcess,
  ) {
    network.sockets.add(this);
    this.forgetProcess = process.ended.on(() => {
      if (process.host.powered) return this.close();
      this.inFlight.length = 0;
      this.shut();
    });
  }

  /** What the other side's operating system has not taken. */
  get waiting(): Message[] {
    if (!this.open) return [];
    const unread = this.peer.paused ? this.peer.unread : [];
    return [...unread, ...this.inFlight].filter((message) => message !== END);
  }

  get peerHost(): string {
    return this.peer.process.host.name;
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    if (this.handlers) this.receive(this.handlers);
    this.peer.drained.emit();
  }

  receive(handlers: SocketHandlers<Message>): void {
    this.handlers = handlers;
    this.unread.forEach(() => this.process.after(0, this.read));
  }

  send(message: Message): void {
    if (!this.open) return;
    this.network.count(this.process.host, this.peer.process.host, message);
    this.transmit(message);
  }

  close(): void {
    // One that is paused may hold the other side's end, unread.
    if (!this.open) return this.resume();
    this.shut();
    this.transmit(END);
    this.unread.length = 0;
    this.resume();
    this.process.after(0, () => this.arrive(END));
  }

  /** Breaks the connection, losing whatever is on its way in either direction. */
  reset(): void {
    this.inFlight.length = this.peer.inFlight.length = 0;
    this.close();
  }

  private shut(): void {
    this.open = false;
    this.network.sockets.delete(this);
    this.forgetProcess();
    this.drained.emit();
  }

  private transmit(message: Message | typeof END): void {
    this.inFlight.push(message);
    this.network.carry(this.process.host, this.peer.process.host, this.land);
  }

  /** Lands the oldest message, whichever one's delay has passed, so that none overtakes. */
  private readonly land = (): void => {
    const message = this.inFlight.shift();
    if (message === undefined) return;
    const { peer } = this;
    if (!peer.paused) this.drained.emit();
    if (peer.open) {
      if (message === END) peer.shut();
      peer.arrive(message);
    } else if (this.open && !peer.process.alive) {
      // A host that has been rebooted answers a connection that it does not know with a reset.
      peer.transmit(END);
    }
  };

  private arrive(message: Message | typeof END): void {
    this.unread.push(message);
    if (this.handlers) this.process.deliver(this.read);
  }

  private readonly read = (): void => {
    if (this.paused) return;
    const message = this.unread.shift();
    if (message === END) this.handlers?.closed();
    else if (message !== undefined) this.handlers?.data(message);
  };
}
