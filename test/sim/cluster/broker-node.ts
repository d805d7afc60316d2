import { type Broker, startBroker } from "#broker/broker.ts";
import { Emitter } from "#core/runtime/events.ts";
import type { HttpRequest, HttpResponse } from "#core/runtime/http.ts";
import type { Host } from "../runtime/host.ts";
import { type HttpServer, serveHttp } from "../runtime/http.ts";
import type { SimulatedProcess } from "../runtime/process.ts";
import type { Simulation } from "../runtime/simulation.ts";

export interface NodeOptions {
  readonly slot: string;
  readonly zone: string;
  readonly spareGraceMs?: number;
  readonly requiresKeys?: boolean;
  readonly autoCreatesTopics?: boolean;
}

/** The machine in one slot, with the real broker on it. It does what `bin/broker.ts` does. */
export class BrokerNode {
  readonly host: Host;
  readonly url: string;
  readonly kafkaAddress: string;
  readonly joined = new Emitter();
  /** The id of the broker that last joined from here. It changes after a wipe. */
  id = "";
  /** It is being drained or is gone, so it has no room for replicas. */
  isLeaving = false;
  /** The machine is gone for good, and nothing should start it again. */
  isDecommissioned = false;
  private running: { process: SimulatedProcess; broker: Broker; server: HttpServer } | undefined;

  constructor(
    private readonly simulation: Simulation,
    readonly options: NodeOptions,
  ) {
    this.host = simulation.addHost(options.slot);
    this.host.zone = options.zone;
    this.url = `http://${options.slot}:7070`;
    this.kafkaAddress = `${options.slot}:9092`;
  }

  get name(): string {
    return this.options.slot;
  }

  get disk() {
    return this.host.disk;
  }

  /** A process exists, though it may be starting, stopping or paused. */
  get alive(): boolean {
    return this.host.process !== undefined;
  }

  /** It has joined, and has not been told to stop. */
  get serving(): boolean {
    return this.running?.process.alive ?? false;
  }

  /** Asks it with no network between, so that an answer comes in the turn that made it. */
  handle(request: HttpRequest): Promise<HttpResponse> {
    return this.running.broker.handle(request);
  }

  /** Kills any process first. Resolves once the new one has joined, or has been killed in turn. */
  start(): Promise<void> {
    const process = this.host.start();
    return this.duringLifeOf(process, async () => {
      const { url, kafkaAddress } = this;
      const options = { ...this.options, url, kafkaAddress, rpcAddress: `${this.name}:0` };
      const functions = this.simulation.lambda.seenBy(process);
      const broker = await startBroker(process.runtime, {
        ...options,
        functions,
        probeFunction: "probe",
      });
      await process.runtime.network.listen(kafkaAddress, broker.acceptKafka);
      this.running = { process, broker, server: serveHttp(process, this.url, broker.handle) };
      this.id = broker.id;
      this.joined.emit();
    });
  }

  restart(): Promise<void> {
    return this.start();
  }

  /** SIGTERM. Resolves once the process has ended. */
  async terminate(): Promise<void> {
    if (!this.running?.process.alive) return this.kill();
    const { process, broker, server } = this.running;
    this.running = undefined;
    await this.duringLifeOf(process, async () => {
      await broker.handOver();
      await server.close();
      await broker.stop();
      this.kill();
    });
  }

  /** `kill -9`. */
  kill(): void {
    this.host.kill();
  }

  cutPower(...outcome: Parameters<Host["cutPower"]>): void {
    this.host.cutPower(...outcome);
  }

  /** Kills the process and empties the disk. */
  wipe(): void {
    this.kill();
    this.disk.wipe();
  }

  pause(): void {
    this.host.process?.pause();
  }

  resume(): void {
    this.host.process?.resume();
  }

  /** Runs the work inside the process, which exits if the work fails. */
  private duringLifeOf(process: SimulatedProcess, work: () => Promise<void>): Promise<void> {
    const outcome = new Promise<void>((resolve, reject) => {
      process.ended.on(resolve);
      process.after(0, () =>
        work().then(resolve, (error) => {
          reject(error);
          if (process.alive) this.kill();
        }),
      );
    });
    return this.simulation.guard(outcome);
  }
}
