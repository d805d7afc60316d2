import type { MillraceError } from "#core/runtime/errors.ts";
import type { StoredRecord } from "./consumer/stored-record.ts";
import { RawJson } from "./producer/record-encoder.ts";
import { failure } from "#core/protocol/errors.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { parseExact } from "./exact-json.ts";
import { checkOptions, invalidOption } from "./option-check.ts";

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Result<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** A validator of zod, Valibot, ArkType or any other library that follows standardschema.dev. */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Result<Output> | Promise<Result<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export interface SchemaOptions<Input, Output> {
  /** Checks each value that is sent, and parses each that is read. */
  readonly schema?: StandardSchema<Input, Output> | undefined;
}

/** What `map` and `forEach` add to a call is no object. */
export function schemaIn(owner: string, options: unknown): StandardSchema | undefined {
  if (typeof options !== "object" || options === null) return undefined;
  checkOptions(owner, options, { schema: "any" });
  const { schema } = options as SchemaOptions<unknown, unknown>;
  if (schema === undefined || typeof schema?.["~standard"]?.validate === "function") return schema;
  throw invalidOption(
    "schema must be a Standard Schema validator, such as zod's. A JSON Schema is a setting of the topic.",
  );
}

/**
 * Throws or rejects with `invalid_record`. The value is stored as it was given, since a reader
 * parses it again, and a schema need not accept its own output.
 */
export function checkValue(schema: StandardSchema, given: unknown): Promise<void> | undefined {
  if (given === null) return undefined;
  const check = ({ issues }: Result<unknown>) => {
    if (issues) throw violation("The value", issues);
  };
  const result = schema["~standard"].validate(given instanceof RawJson ? parsedRaw(given) : given);
  if ("then" in result) return result.then(check);
  check(result);
}

/** Puts the schema's output in the place of the record's value. Rejects with `invalid_record`. */
export async function parseValue(schema: StandardSchema, record: StoredRecord): Promise<void> {
  const { value, topic, partition, offset } = record;
  if (value === null) return;
  let result = await schema["~standard"].validate(value);
  // A Kafka client's JSON comes as text or bytes.
  const json = result.issues && record.json === undefined ? jsonIn(record) : undefined;
  if (json !== undefined) result = await schema["~standard"].validate(json);
  if (result.issues) {
    throw violation(`The value at offset ${offset} of ${topic}/${partition}`, result.issues);
  }
  Object.assign(record, { value: result.value });
}

function jsonIn(record: StoredRecord): unknown {
  try {
    return record.parseJson();
  } catch {
    return undefined;
  }
}

function parsedRaw({ text }: RawJson): unknown {
  return parseExact(typeof text === "string" ? text : decodeText(text));
}

function violation(subject: string, [issue]: readonly Issue[]): MillraceError {
  const keys = issue?.path?.map((part) => String(typeof part === "object" ? part.key : part)) ?? [];
  const place = keys.length > 0 ? ` at ${JSON.stringify(`/${keys.join("/")}`)}` : "";
  return failure("invalid_record", `${subject} breaks the schema${place}: ${issue?.message}`);
}
