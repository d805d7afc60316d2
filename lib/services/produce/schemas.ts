import { LRUCache } from "lru-cache";
import type { JsonSchema } from "#core/protocol/topics.ts";
import type { ValueSchema } from "#core/records/schema/value-schema.ts";

const compiled = new LRUCache<string, ValueSchema>({ max: 256 });
const load = () => import("#core/records/schema/value-schema.ts");

/** Fails with `invalid_request` unless a topic can have it. */
export async function checkSchema(schema: JsonSchema | null | undefined): Promise<void> {
  if (schema) new (await load()).ValueSchema(schema);
}

/** For one that a topic has. */
export async function compiledSchema(schema: JsonSchema): Promise<ValueSchema> {
  const text = JSON.stringify(schema);
  const found =
    compiled.get(text) ?? new (await load()).ValueSchema(schema, { isKnownValid: true });
  compiled.set(text, found);
  return found;
}
