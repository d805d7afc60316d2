// One instance of a local function: a thread that loads the user's file, and then takes calls.
import { pathToFileURL } from "node:url";
import { parentPort, workerData } from "node:worker_threads";
import { callHandler, type HandlerCall } from "#tools/local/functions/handler-call.ts";
import type { FunctionHandler, HandlerFile } from "#tools/local/functions/options.ts";

type Exports = Record<string, unknown> & { readonly default?: Record<string, unknown> };

const { path, exportName } = workerData as HandlerFile;
const exports = (await import(pathToFileURL(path).href)) as Exports;
// Node does not find every name that CommonJS exports.
const handler = exports[exportName] ?? exports.default?.[exportName];
if (typeof handler !== "function") throw new Error(`${path} exports no function "${exportName}"`);

parentPort?.on("message", (call: HandlerCall) => {
  process.env._X_AMZN_TRACE_ID = call.traceHeader;
  void callHandler(handler as FunctionHandler, call).then((reply) =>
    parentPort?.postMessage(reply),
  );
});
parentPort?.postMessage("ready");
