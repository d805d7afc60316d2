import { backoffMs } from "../runtime/backoff.ts";
import { sleep } from "../runtime/clock.ts";
import { deadLetterOf, reportFailure } from "./failures.ts";
import type { BatchHandler, GroupSettings } from "./group-options.ts";
import type { HandlerGate } from "./handler-gate.ts";
import type { Platform } from "./options.ts";
import type { PartitionWorker } from "./partition-worker.ts";
import type { StoredRecord } from "./stored-record.ts";
import type { TopicClient } from "./topic-client.ts";

export interface AttemptsParts {
  readonly platform: Platform;
  readonly settings: GroupSettings;
  readonly gate: HandlerGate;
  readonly handler: BatchHandler;
  readonly deadLetters: TopicClient | undefined;
}

/** Calls the handler until it succeeds, or the record is safe in the dead-letter topic. */
export class Attempts {
  /** When each call that is under way began. */
  readonly running = new Map<PartitionWorker, number>();

  constructor(private readonly parts: AttemptsParts) {}

  /** It ends early, with the records not done, if the worker halts. It throws if `onError` does. */
  async work(records: readonly StoredRecord[], worker: PartitionWorker): Promise<void> {
    const { platform, settings, gate, deadLetters } = this.parts;
    const last = records[records.length - 1] as StoredRecord;
    for (let attempt = 1; await gate.enter(worker.halted); attempt++) {
      const failed = await this.attempt(records, worker, attempt);
      if (!failed || worker.lost.aborted) return;
      reportFailure(platform, settings, failed.error, { records, attempt });
      if (deadLetters && attempt >= settings.maxAttempts) {
        if (records.length > 1) return this.workSingly(records, worker);
        const letter = deadLetterOf(last, settings.group, attempt, failed.error);
        try {
          await deadLetters.send(letter);
          return worker.doneUpTo(last.offset + 1);
        } catch (error) {
          reportFailure(platform, settings, error, { records, attempt });
        }
      }
      const delayMs = backoffMs(platform.random, settings.backoff, attempt);
      await sleep(platform.clock, delayMs, worker.halted);
    }
  }

  private async attempt(
    records: readonly StoredRecord[],
    worker: PartitionWorker,
    attempt: number,
  ): Promise<{ readonly error: unknown } | undefined> {
    const { platform, gate, handler } = this.parts;
    const nextOffset = (records[records.length - 1] as StoredRecord).offset + 1;
    try {
      if (worker.halted.aborted) return undefined;
      this.running.set(worker, platform.clock.monotonicMs());
      // A copy, so that a handler that sorts or empties it changes no later attempt.
      await handler([...records], { attempt, signal: worker.lost });
      worker.doneUpTo(nextOffset);
      return undefined;
    } catch (error) {
      return { error };
    } finally {
      this.running.delete(worker);
      gate.leave();
    }
  }

  /** Finds which records of a batch are at fault, so that the others are not dead letters. */
  private async workSingly(records: readonly StoredRecord[], worker: PartitionWorker) {
    for (const record of records) await this.work([record], worker);
  }
}
