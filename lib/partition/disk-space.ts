import type { Runtime } from "../runtime/runtime.ts";
import { fits, hasRoom, type Space } from "./tier-policy.ts";

/** What is free on a broker's disk: the last measurement, less what its logs have taken since. */
export class DiskSpace {
  private measured: Space = { freeBytes: Infinity, totalBytes: Infinity };
  private takenBytes = 0;
  /** The part of `takenBytes` that the measurement is sure to have seen. */
  private seenBytes = 0;

  constructor(private readonly runtime: Pick<Runtime, "disk" | "logger">) {}

  /** False while the disk is down to its reserve. Writes must then be refused before they are made. */
  get hasRoom(): boolean {
    return hasRoom(this.estimate);
  }

  fits(sizeBytes: number): boolean {
    return fits(this.estimate, sizeBytes);
  }

  noteWritten(sizeBytes: number): void {
    this.takenBytes += sizeBytes;
  }

  /** `unsyncedBytes` have been noted, but may not have reached the disk yet. */
  async measure(unsyncedBytes: number): Promise<Space> {
    const { disk, logger } = this.runtime;
    const seenBytes = this.takenBytes - unsyncedBytes;
    const space = await disk.space();
    if (hasRoom(space) !== hasRoom(this.measured)) {
      if (hasRoom(space)) logger.info("the disk has room again", space);
      else logger.warn("the disk is full, and writes are refused", space);
    }
    this.measured = space;
    this.seenBytes = seenBytes;
    return space;
  }

  private get estimate(): Space {
    const { freeBytes, totalBytes } = this.measured;
    return { freeBytes: freeBytes - (this.takenBytes - this.seenBytes), totalBytes };
  }
}
