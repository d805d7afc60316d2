// Prepares a JSON Schema so that every step of a check can be counted.
import type { MillraceError } from "../../runtime/errors.ts";
import { quote } from "../../runtime/quote.ts";
import { invalidRequest } from "../errors.ts";

export type Subschema = Record<string, unknown>;

/** Added to each subschema. */
export const STEP_KEYWORD = "millraceStep";

const HOLD_SCHEMAS = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];
const HOLD_NAMED_SCHEMAS = [
  ...["properties", "patternProperties", "dependentSchemas", "dependencies"],
  ...["$defs", "definitions"],
];
/** Each would let a reference lead somewhere that is not counted. */
const UNSUPPORTED = ["$id", "$dynamicRef", "$recursiveRef", "$async"];

/** It changes the schema in place. */
export function addSteps(root: Subschema): void {
  const subschemas = new Map(subschemasOf(root, "#"));
  for (const [pointer, schema] of subschemas) {
    if (!isObject(schema)) continue;
    const keyword = UNSUPPORTED.find((name) => name in schema);
    if (keyword) throw invalidSchema(`it has ${keyword} at ${quote(pointer)}. Use $defs and $ref`);
    const { $ref: target } = schema;
    if (typeof target === "string" && !subschemas.has(decodeURIComponent(target))) {
      throw invalidSchema(
        `its $ref ${quote(target)} names no part of it. Copy that schema into $defs, and refer to "#/$defs/name"`,
      );
    }
    // Vendors' extensions are notes, where any other unknown keyword is probably misspelt.
    for (const name of Object.keys(schema)) if (name.startsWith("x-")) delete schema[name];
    schema[STEP_KEYWORD] = true;
  }
}

function* subschemasOf(schema: unknown, pointer: string): Generator<[string, unknown]> {
  if (!Array.isArray(schema)) yield [pointer, schema];
  if (typeof schema !== "object" || schema === null) return;
  for (const [name, child] of Object.entries(schema)) {
    if (Array.isArray(schema) || HOLD_SCHEMAS.includes(name)) {
      yield* subschemasOf(child, `${pointer}/${name}`);
    } else if (HOLD_NAMED_SCHEMAS.includes(name) && isObject(child)) {
      for (const [key, named] of Object.entries(child)) {
        yield* subschemasOf(named, `${pointer}/${name}/${pointerSegment(key)}`);
      }
    }
  }
}

export function pointerSegment(name: string): string {
  return name.replaceAll("~", "~0").replaceAll("/", "~1");
}

export function isObject(value: unknown): value is Subschema {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function invalidSchema(problem: string): MillraceError {
  return invalidRequest(`The "schema" cannot be used: ${problem}.`);
}
