import { SimulatedDisk } from "./disk.ts";
import { SimulatedProcess } from "./process.ts";
import type { Simulation } from "./simulation.ts";

/** A machine: a name on the network, a wall clock, a disk, and one process at a time. */
export class Host {
  readonly disk: SimulatedDisk;
  /** How far the wall clock is off. Changing it is a clock jump. */
  clockErrorMs = 0;
  /** It lives this far in the future, and hears that time from the table too. Saves waiting. */
  futureMs = 0;
  /** A host without power answers nothing, not even to refuse a connection. */
  powered = true;
  /** Without one, its traffic is not counted as crossing zones. */
  zone: string | undefined;
  process: SimulatedProcess | undefined;

  constructor(
    private readonly simulation: Simulation,
    readonly name: string,
  ) {
    this.disk = new SimulatedDisk(simulation.random.fork(), simulation.scheduler.trace);
  }

  get trueMs(): number {
    return this.simulation.nowMs + this.futureMs;
  }

  get nowMs(): number {
    return this.trueMs + Math.floor(this.clockErrorMs);
  }

  /** Starts a process, in place of any that is running. */
  start(): SimulatedProcess {
    this.kill();
    this.powerOn();
    return (this.process = new SimulatedProcess(this.simulation, this));
  }

  /** The page cache survives, and peers see their connections close. */
  kill(): void {
    this.process?.kill();
    this.process = undefined;
  }

  /** What was not synced is at the disk's mercy, and peers hear only silence. */
  cutPower(outcome?: Parameters<SimulatedDisk["losePower"]>[0]): void {
    this.powered = false;
    this.kill();
    this.disk.losePower(outcome);
  }

  powerOn(): void {
    this.powered = true;
    this.simulation.network.retransmit();
  }
}
