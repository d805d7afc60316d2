import { MIB } from "#core/protocol/limits.ts";
import { messageOf, MillraceError } from "#core/runtime/errors.ts";
import { decodeInput } from "./encoding.ts";
import { chunksOf } from "./input-chunks.ts";

/** The cluster checks that it is a schema. */
export async function readSchemaFile(file: string): Promise<unknown> {
  let text = "";
  for await (const piece of decodeInput(chunksOf(file))) {
    text += piece;
    if (text.length > MIB) throw new MillraceError("usage", `${file} is too large for a schema.`);
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new MillraceError(
      "invalid_json",
      `The schema in ${file} is not JSON: ${messageOf(error)}.`,
    );
  }
}
