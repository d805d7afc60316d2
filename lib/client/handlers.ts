import type { StoredRecord } from "./consumer/stored-record.ts";
import { parseValue, type StandardSchema } from "./standard-schema.ts";
import type { Consumer, Tracing } from "./tracing.ts";

export interface Handling {
  readonly tracing: Tracing | undefined;
  readonly consumer: Consumer;
  readonly schemaOf: ((topic: string) => StandardSchema | undefined) | undefined;
}

type Handler<Given, Context> = (given: Given, context: Context) => unknown;

/** Calls a handler in its span, with its values parsed. A value that does not fit fails the call. */
export function wrapHandler<Given extends StoredRecord | readonly StoredRecord[], Context>(
  handler: Handler<Given, Context>,
  { tracing, consumer, schemaOf }: Handling,
): Handler<Given, Context> {
  const listOf = (given: Given) => (Array.isArray(given) ? given : [given]) as StoredRecord[];
  const parsing: Handler<Given, Context> = async (given, context) => {
    for (const record of listOf(given)) {
      const schema = schemaOf?.(record.topic);
      if (schema) await parseValue(schema, record);
    }
    return handler(given, context);
  };
  const inner = schemaOf ? parsing : handler;
  if (!tracing) return inner;
  return (given, context) => tracing.process(consumer, listOf(given), () => inner(given, context));
}
