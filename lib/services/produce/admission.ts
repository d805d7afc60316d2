import { failure } from "#core/protocol/errors.ts";
import type { JsonSchema, StoredSettings } from "#core/protocol/topics.ts";
import { readRecords } from "#core/records/batch-reader.ts";
import type { Census } from "#core/records/census.ts";
import { invalidRecord } from "#core/records/errors.ts";
import { Deadline, nextTurn } from "#core/runtime/clock.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { compiledSchema } from "./schemas.ts";

export type Verdict = MillraceError | undefined;

/** One request's records for one topic. */
export interface Applicants {
  readonly census: Census;
  readonly batches: ReadonlyMap<number, Uint8Array>;
  /** The request's index of a partition's nth record. By default, batches count in their order. */
  readonly indexOf?: (partition: number, nth: number) => number;
}

const TURN_MS = 10;
const REQUEST_LIMIT_MS = 10_000;

/** Whether a topic takes a request. It is asked again if the settings change on the way. */
export class Admission {
  /** All of a request's batches ask at once. */
  private last: { schema: JsonSchema; verdict: Promise<Verdict> } | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs">,
    private readonly records: Applicants,
  ) {}

  refusal(settings: StoredSettings): Verdict | Promise<Verdict> {
    const { schema } = settings;
    const refusal = this.records.census.refusal(settings);
    if (refusal || !schema) return refusal;
    if (this.last?.schema !== schema) this.last = { schema, verdict: this.checkValues(schema) };
    return this.last.verdict;
  }

  private async checkValues(schema: JsonSchema): Promise<Verdict> {
    const { clock, codecs } = this.runtime;
    const { batches, indexOf } = this.records;
    const valueSchema = await compiledSchema(schema);
    const deadline = new Deadline(clock, REQUEST_LIMIT_MS);
    let [count, turnEndsAtMs] = [0, clock.monotonicMs() + TURN_MS];
    for (const [partition, batch] of batches) {
      const record = await readRecords(batch, codecs);
      for (let nth = 0; record.next(); nth++, count++) {
        const problem = valueSchema.problemWith(record.value, clock);
        if (problem) return invalidRecord(indexOf?.(partition, nth) ?? count, problem);
        if (clock.monotonicMs() < turnEndsAtMs) continue;
        if (deadline.passed) {
          const message = `The request takes over ${REQUEST_LIMIT_MS / 1000} s to check against the topic's schema. Split it, or simplify the schema.`;
          return failure("too_large", message);
        }
        await nextTurn(clock);
        turnEndsAtMs = clock.monotonicMs() + TURN_MS;
      }
    }
    return undefined;
  }
}

/** The index of the nth item that is equal to the one given. */
export function nthIndexOf<T>(items: readonly T[], wanted: T, nth: number): number {
  return items.findIndex((item) => item === wanted && nth-- === 0);
}
