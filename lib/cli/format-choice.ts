import { MillraceError } from "../runtime/errors.ts";
import { brokenAt, type Item } from "./input-window.ts";
import type { Format, SourceOptions } from "./record-source.ts";
import { note } from "./terminal.ts";

/** A line that only opens JSON, as a pretty-printer's first does. */
const OPENS_JSON = /^\s*(\[|\{|\[\s*\{)\s*$/;
const HOLDS_JSON = /^\s*(\[\s*)?\{\s*"/;
const GLANCE_BYTES = 80;

interface FormatFlags {
  readonly format?: Format;
  readonly keyField?: string;
  readonly idField?: string;
}

/** By the flags, or else by the file's name. The contents never choose, so a script can rely on it. */
export function chooseFormat(
  { format, keyField, idField }: FormatFlags,
  file: string,
): Pick<SourceOptions, "format" | "checkFirst"> {
  const namesFields = (keyField ?? idField) !== undefined;
  if (namesFields && format !== undefined && format !== "json") {
    const message = `Only --format json has fields to name, not --format ${format}.`;
    throw new MillraceError("usage", message);
  }
  if (format !== undefined) return { format };
  if (namesFields || /\.(jsonl?|ndjson)$/i.test(file)) return { format: "json" };
  return { format: "lines", checkFirst: doubtText };
}

/** JSON lines survive as text, and get a warning. JSON that spans lines would be cut to pieces. */
function doubtText({ bytes, line }: Item): void {
  const start = bytes.toString("utf8", 0, GLANCE_BYTES);
  if (OPENS_JSON.test(start)) {
    throw brokenAt(
      line,
      "this looks like JSON that spans lines. Give --format json, or --format lines to send each line as text.",
    );
  }
  if (!HOLDS_JSON.test(start)) return;
  const format = start.startsWith('{"topic":') ? "records" : "json";
  note(`millrace: sending each line as text. If that is not meant, give --format ${format}.`);
}
