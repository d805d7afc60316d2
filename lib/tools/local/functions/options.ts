import fs from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { MillraceError } from "#core/runtime/errors.ts";
import { MOST_FUNCTION_TIMEOUT_MS } from "#core/runtime/functions.ts";
import { quote } from "#core/runtime/quote.ts";

/** Lambda's own default. */
const DEFAULT_TIMEOUT_MS = 3000;
/** Each instance of a file is a thread. */
const DEFAULT_CONCURRENCY = 200;

/** Any Lambda handler fits, whatever its types. */
export type FunctionHandler = (event: never, context: never) => unknown;

/** A handler, or the file that exports one as `handler`. `"./a.mjs#main"` names another export. */
export type FunctionCode = FunctionHandler | string | URL;

export interface FunctionOptions {
  readonly handler: FunctionCode;
  /** @default 3000 */
  readonly timeoutMs?: number | undefined;
  /**
   * How many invocations run at once.
   * @default 200 for a file, and 1 for a handler, since those would share its module's state
   */
  readonly concurrency?: number | undefined;
}

export type FunctionList = Readonly<Record<string, FunctionCode | FunctionOptions>>;

export interface HandlerFile {
  readonly path: string;
  readonly exportName: string;
}

export interface FunctionPlan {
  readonly name: string;
  readonly code: FunctionHandler | HandlerFile;
  readonly timeoutMs: number;
  readonly concurrency: number;
}

export function functionPlansOf(functions: FunctionList): FunctionPlan[] {
  return Object.entries(functions).map(([name, given]) => {
    const invalid = (problem: string) =>
      new MillraceError("invalid_option", `The function ${quote(name)} ${problem}.`);
    if (!/^[\w-]{1,64}$/.test(name)) {
      throw invalid('needs a name of up to 64 letters, digits, "_" or "-"');
    }
    const options = isOptions(given) ? given : { handler: given };
    const { handler, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
    const { concurrency = typeof handler === "function" ? 1 : DEFAULT_CONCURRENCY } = options;
    if (!(timeoutMs >= 1 && timeoutMs <= MOST_FUNCTION_TIMEOUT_MS)) {
      throw invalid(`needs a timeout from 1 ms to 15 minutes, not ${timeoutMs} ms`);
    }
    if (!(Number.isInteger(concurrency) && concurrency >= 1)) {
      throw invalid(`needs a concurrency of 1 or more, not ${concurrency}`);
    }
    if (!handler) throw invalid("needs a handler, or the path of a file that exports one");
    const code = typeof handler === "function" ? handler : fileOf(String(handler));
    if ("path" in code && !fs.statSync(code.path, { throwIfNoEntry: false })?.isFile()) {
      throw invalid(`has no file at ${code.path}. Check the path`);
    }
    return { name, code, timeoutMs, concurrency };
  });
}

function isOptions(given: FunctionCode | FunctionOptions): given is FunctionOptions {
  return typeof given === "object" && given !== null && "handler" in given;
}

function fileOf(text: string): HandlerFile {
  const [, file = text, exportName = "handler"] = /^(.*)#([\w$]+)$/.exec(text) ?? [];
  return { path: file.startsWith("file:") ? fileURLToPath(file) : resolve(file), exportName };
}
