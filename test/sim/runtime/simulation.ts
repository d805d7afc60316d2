import { InvariantError } from "#core/runtime/errors.ts";
import { Emitter } from "#core/runtime/events.ts";
import { deferred } from "#core/runtime/tasks.ts";
import { SimulatedBucket } from "./bucket.ts";
import { Host } from "./host.ts";
import { SimulatedLambda } from "./lambda.ts";
import { SimulatedNetwork } from "./network.ts";
import type { SimulatedProcess } from "./process.ts";
import { SeededRandom } from "./random.ts";
import { Scheduler } from "./scheduler.ts";
import { SimulatedTable } from "./table.ts";

const EPOCH_MS = Date.UTC(2030, 0, 1);

export interface LogLine {
  readonly source: string;
  readonly level: "info" | "warn" | "error";
  readonly message: string;
  readonly fields?: Record<string, unknown>;
}

/**
 * Hosts, a network, a table and a bucket, all driven by one seed.
 *
 *     using simulation = new Simulation(7);
 *     const host = simulation.addHost("a");
 *     const { disk, clock } = host.start().runtime;
 *
 * A bug in any process fails the run: `guard` rejects with it, and disposal throws it. Jest keeps
 * unhandled rejections to itself, and fails the test with them.
 */
export class Simulation {
  readonly random: SeededRandom;
  readonly scheduler = new Scheduler((error) => this.crash(error));
  readonly network: SimulatedNetwork;
  readonly table: SimulatedTable;
  readonly bucket: SimulatedBucket;
  readonly lambda = new SimulatedLambda(this.scheduler);
  readonly logged = new Emitter<LogLine>();
  /** The process that was given the latest event, and so owns the code now running. */
  running: SimulatedProcess | undefined;
  private sleptMs = 0;
  private failure: { error: unknown; reported: boolean } | undefined;
  private readonly failed = new Emitter();

  constructor(readonly seed: number) {
    this.random = new SeededRandom(seed);
    this.network = new SimulatedNetwork(this.scheduler, this.random.fork());
    this.table = new SimulatedTable(this.scheduler, this.random.fork());
    this.bucket = new SimulatedBucket(this.scheduler, this.random.fork());
    process.on("unhandledRejection", this.crash);
  }

  /** What a wall clock with no error shows. */
  get nowMs(): number {
    return EPOCH_MS + Math.floor(this.scheduler.nowMs + this.sleptMs);
  }

  /** Time passes in which nothing runs and no monotonic clock moves, as when a laptop is shut. */
  sleepAllMachines(durationMs: number): void {
    this.sleptMs += durationMs;
  }

  addHost(name: string): Host {
    const host = new Host(this, name);
    this.network.attach(host);
    return host;
  }

  log(line: LogLine): void {
    this.scheduler.trace.addContent(line.message);
    this.logged.emit(line);
    const bug = Object.values(line.fields ?? {}).find((field) => field instanceof InvariantError);
    if (bug) this.crash(bug);
  }

  /** Only the first failure counts, since the rest may follow from it. */
  fail(error: unknown): void {
    this.failure ??= { error, reported: false };
    this.failed.emit();
  }

  /** Waits for the work, unless the run fails first. */
  guard<T>(work: Promise<T>): Promise<T> {
    const { promise, resolve, reject } = deferred<T>();
    const report = () => {
      if (!this.failure) return;
      this.failure.reported = true;
      reject(this.failure.error);
    };
    void work.then(resolve, reject).finally(this.failed.on(report));
    report();
    return promise;
  }

  [Symbol.dispose](): void {
    this.scheduler.stop();
    process.off("unhandledRejection", this.crash);
    if (this.failure && !this.failure.reported) throw this.failure.error;
  }

  private readonly crash = (error: unknown): void => {
    const source = this.running?.host.name ?? "simulation";
    this.logged.emit({ source, level: "error", message: "crashed", fields: { error } });
    this.fail(error);
  };
}
