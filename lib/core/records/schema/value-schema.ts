// Only those that meet a schema load this file, since its libraries are large.
import { Ajv, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { RE2JS } from "re2js";
import { decodeText, encodeText } from "../../runtime/bytes.ts";
import type { Clock } from "../../runtime/clock.ts";
import { hasCode, messageOf } from "../../runtime/errors.ts";
import { quote } from "../../runtime/quote.ts";
import { type ByteSlice, FORM } from "../record.ts";
import { isUtf8 } from "../utf8.ts";
import { addSteps, invalidSchema, isObject, pointerSegment, STEP_KEYWORD } from "./subschemas.ts";
import type { Subschema } from "./subschemas.ts";

const MAX_SCHEMA_BYTES = 32 * 1024;
/** Of all patterns together. A bounded repeat, as in `[a-z]{1,64}`, counts for each time. */
const MAX_PATTERN_INSTRUCTIONS = 20_000;
/** A step is about what it costs to compare one number with one subschema. */
const STEPS = { forAnyValue: 10_000, perByte: 4 };
/** For the work that grows with the data, how much of it makes one step. */
const PER_STEP = { characters: 32, enumValues: 8 };
/**
 * A match has at most as many states as the text's length times the pattern's. Most patterns visit
 * few of them, so matches are counted by the time that they take.
 */
const MATCHING = { mostStates: 5_000_000, slowestStateMs: 0.0001, mostMsPerValue: 500 };

const DRAFTS = { "2020-12": Ajv2020, "2019-09": Ajv2019, "draft-07": Ajv };
const OPTIONS: Options = {
  ...{ strictTypes: false, strictTuples: false, allowMatchingProperties: true, logger: false },
  ...{ validateFormats: false, ownProperties: true, inlineRefs: false, validateSchema: false },
  // Without it, 19.99 is no multiple of 0.01.
  multipleOfPrecision: 6,
};

/** A topic's JSON Schema. However it is written, the check of a value has a bound. */
export class ValueSchema {
  private readonly validate: ValidateFunction;
  private stepsLeft = 0;
  private matchingMs = 0;
  private clock!: Pick<Clock, "monotonicMs">;
  private instructionCount = 0;

  /** Fails with `invalid_request`. One that was stored `isKnownValid`, which saves most of the time. */
  constructor(given: object, { isKnownValid = false } = {}) {
    const text = JSON.stringify(given);
    const sizeBytes = encodeText(text).length;
    if (sizeBytes > MAX_SCHEMA_BYTES) {
      throw invalidSchema(`it has ${sizeBytes} bytes, and the limit is ${MAX_SCHEMA_BYTES}`);
    }
    const schema = JSON.parse(text) as Subschema;
    const Compiler = compilerFor(schema.$schema);
    for (const name of ["$schema", "$id"]) delete schema[name];
    try {
      if (!isKnownValid) void new Compiler(OPTIONS).validateSchema(schema, true);
      addSteps(schema);
      const regExp = Object.assign((pattern: string) => this.matcher(pattern), { code: "RE2" });
      const compiler = new Compiler({ ...OPTIONS, meta: false, code: { regExp } });
      const step = (_: true, data: unknown, parent?: Subschema) =>
        this.spend(stepsFor(data, parent));
      compiler.addKeyword({ keyword: STEP_KEYWORD, before: "$ref", errors: false, validate: step });
      this.validate = compiler.compile(schema);
    } catch (error) {
      if (hasCode(error, "invalid_request")) throw error;
      throw invalidSchema(messageOf(error).replace(/^(strict mode|schema is invalid): /, ""));
    }
  }

  /** Completes "The record …", if its value does not fit. A tombstone always does. */
  problemWith(value: ByteSlice, clock: Pick<Clock, "monotonicMs">): string | undefined {
    const bytes = value.view();
    if (!bytes) return undefined;
    const data = value.form === FORM.text ? decodeText(bytes) : jsonIn(bytes);
    if (data === undefined) return "is not JSON, and the topic has a schema";
    this.stepsLeft = STEPS.forAnyValue + STEPS.perByte * bytes.length;
    [this.clock, this.matchingMs] = [clock, 0];
    try {
      if (this.validate(data)) return undefined;
    } catch (error) {
      // A schema that only refers to itself may use up the stack first.
      if (!(error instanceof RangeError)) throw error;
      return "takes too long to check against the topic's schema. Simplify the schema, above all its patterns, uniqueItems and nested alternatives";
    }
    return `breaks the topic's schema: ${describe(this.validate.errors ?? [])}`;
  }

  private spend(steps: number): true {
    if ((this.stepsLeft -= steps) < 0) throw new RangeError("The check has used up its steps.");
    return true;
  }

  /** RE2 never backtracks. */
  private matcher(pattern: string) {
    const compiled = compilePattern(pattern);
    const size = compiled.programSize();
    if ((this.instructionCount += size) > MAX_PATTERN_INSTRUCTIONS) {
      throw invalidSchema("its patterns are too large. Use maxLength in place of long repeats");
    }
    return {
      test: (text: string) => this.match(compiled, text, text.length * size),
      // Ajv tells patterns apart by this.
      toString: () => pattern,
    };
  }

  private match(pattern: RE2JS, text: string, stateCount: number): boolean {
    if (stateCount > MATCHING.mostStates || this.matchingMs > MATCHING.mostMsPerValue) {
      throw new RangeError("The check has used up its time.");
    }
    const startMs = this.clock.monotonicMs();
    const matches = pattern.test(text);
    // A pause of the whole process is not the value's fault.
    const mostMs = stateCount * MATCHING.slowestStateMs;
    this.matchingMs += Math.min(mostMs, this.clock.monotonicMs() - startMs);
    return matches;
  }
}

function compilerFor(draft: unknown = "2020-12") {
  const found = Object.entries(DRAFTS).find(([name]) => String(draft).includes(name));
  if (found) return found[1];
  throw invalidSchema(`its $schema must name one of ${Object.keys(DRAFTS).join(", ")}`);
}

function compilePattern(pattern: string): RE2JS {
  try {
    return RE2JS.compile(RE2JS.translateRegExp(pattern));
  } catch {
    throw invalidSchema(
      `the pattern ${quote(pattern)} is not valid in RE2, which has no lookaround and no backreferences`,
    );
  }
}

function stepsFor(data: unknown, { enum: values, uniqueItems }: Subschema = {}): number {
  const steps = 1 + (Array.isArray(values) ? values.length / PER_STEP.enumValues : 0);
  if (typeof data === "string") return steps + data.length / PER_STEP.characters;
  if (isObject(data)) return steps + Object.keys(data).length;
  if (!Array.isArray(data) || !uniqueItems) return steps;
  // Each item may be compared with all the others.
  return steps + (data.length * JSON.stringify(data).length) / PER_STEP.characters;
}

function jsonIn(bytes: Uint8Array): unknown {
  try {
    return isUtf8(bytes) ? JSON.parse(decodeText(bytes)) : undefined;
  } catch {
    return undefined;
  }
}

/** Of the alternatives that failed, the one that got furthest is probably the one that was meant. */
function describe(errors: readonly ErrorObject[]): string {
  const depthOf = ({ instancePath }: ErrorObject) => instancePath.split("/").length;
  const [error] = errors.toSorted((one, other) => depthOf(other) - depthOf(one));
  const params: Record<string, unknown> = error?.params ?? {};
  const extra = params.additionalProperty ?? params.unevaluatedProperty;
  const name = (params.missingProperty ?? extra) as string | undefined;
  const path = `${error?.instancePath}${name === undefined ? "" : `/${pointerSegment(name)}`}`;
  const fault =
    name === undefined ? error?.message : name === extra ? "is not allowed" : "is missing";
  return `${path ? JSON.stringify(path.slice(0, 300)) : "the value"} ${fault}`;
}
