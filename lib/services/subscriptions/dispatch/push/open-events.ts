import { MIB } from "#core/protocol/limits.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import { Emitter } from "#core/runtime/events.ts";

const LIMIT_BYTES = 128 * MIB;

/** The events of a broker's open invocations, which it holds until they are answered. */
export class OpenEvents {
  readonly closed = new Emitter();
  /** Aborts when the broker stops. */
  readonly abandoning = new Canceller();
  sizeBytes = 0;
  isDraining = false;

  get hasRoom(): boolean {
    return this.sizeBytes < LIMIT_BYTES && !this.isDraining;
  }

  async holding(event: Uint8Array, work: () => Promise<void>): Promise<void> {
    this.sizeBytes += event.length;
    await work();
    this.sizeBytes -= event.length;
    this.closed.emit();
  }
}
