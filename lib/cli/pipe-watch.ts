import { spawn } from "node:child_process";
import { fstatSync } from "node:fs";

export interface PipeWatch extends Disposable {
  /** Aborts once nobody reads standard output any more. */
  readonly closed: AbortSignal;
}

/**
 * Node learns that a pipe's reader has gone only by writing, so `consume | head` would wait for
 * one more record. GNU tail polls its output and dies of SIGPIPE, so one that follows nothing
 * keeps watch. Where tail is missing or of another kind, the signal never aborts.
 */
export function watchPipe(): PipeWatch | undefined {
  if (process.platform !== "linux" || !fstatSync(process.stdout.fd).isFIFO()) return undefined;
  const controller = new AbortController();
  const flags = ["--follow", "--sleep-interval=0.2", `--pid=${process.pid}`];
  const tail = spawn("tail", [...flags, "/dev/null"], { stdio: ["ignore", "inherit", "ignore"] });
  tail.on("error", () => {});
  tail.on("exit", (_, signal) => {
    if (signal === "SIGPIPE") controller.abort();
  });
  return { closed: controller.signal, [Symbol.dispose]: () => void tail.kill() };
}
