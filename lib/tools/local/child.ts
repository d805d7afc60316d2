import { type ChildProcess, type Serializable, fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { nodeClock } from "#adapters/node-clock.ts";
import type { Cancel } from "#core/runtime/clock.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { deferred } from "#core/runtime/tasks.ts";
import type { LogFile } from "./log-file.ts";
import type { ChildReport } from "./supervised.ts";

const STOP_LIMIT_MS = 5000;

export interface ChildOptions<Ready> {
  readonly name: string;
  readonly program: "broker" | "gateway" | "maintenance" | "provision" | "table";
  readonly nodeFlags?: readonly string[];
  readonly log: LogFile;
  readonly restartDelayMs: number;
  /** Given what the last run reported, so that the next can ask for the same ports. */
  readonly environment: (last: Ready | undefined) => NodeJS.ProcessEnv;
  readonly onChange: () => void;
  readonly onNotice: (message: string) => void;
}

/** One place in the local cluster, kept filled by starting a process whenever the last has died. */
export class Child<Ready> {
  /** What the latest process to become ready said of itself. It may have died since. */
  details: Ready | undefined;
  private phase: "down" | "starting" | "serving" | "stopping" = "down";
  private process: ChildProcess | undefined;
  private ended = Promise.resolve();
  private restarts = false;
  private dismissed = false;
  private cancelRestart: Cancel | undefined;
  private readonly firstRun = deferred<Ready>();
  private readonly closed = deferred<string | undefined>();

  constructor(private readonly options: ChildOptions<Ready>) {}

  /** `null` until it is ready, so that a pid never stands beside its predecessor's details. */
  get pid(): number | null {
    return this.phase === "serving" || this.phase === "stopping"
      ? (this.process?.pid ?? null)
      : null;
  }

  get serving(): boolean {
    return this.phase === "serving";
  }

  /** Fails if the first process dies before it is ready. Only later ones are replaced. */
  start(): Promise<Ready> {
    if (this.dismissed) return Promise.reject(new MillraceError("start_failed", "It was stopped."));
    this.spawn();
    return this.firstRun.promise;
  }

  send(message: Serializable): void {
    if (this.serving && this.process?.connected) this.process.send(message, () => undefined);
  }

  /** Has a broker do its part in an orderly stop. Gives what went wrong, if anything did. */
  async close(): Promise<string | undefined> {
    this.dismiss();
    const gone = `${this.options.name} is not running.`;
    if (!this.serving) return this.stop().then(() => gone);
    this.process?.kill("SIGCONT");
    this.send("close");
    return Promise.race([this.closed.promise, this.ended.then(() => gone)]);
  }

  async stop(): Promise<void> {
    this.dismiss();
    const child = this.process;
    if (!child) return;
    if (child.connected) child.disconnect();
    // A frozen process would never notice.
    child.kill("SIGCONT");
    const cancel = nodeClock.after(STOP_LIMIT_MS, () => child.kill("SIGKILL"));
    await this.ended;
    cancel();
  }

  private dismiss(): void {
    this.dismissed = true;
    this.restarts = false;
    this.cancelRestart?.();
  }

  private spawn(): void {
    const { program, environment, log, nodeFlags = [] } = this.options;
    const child = fork(programPath(program), {
      env: environment(this.details),
      execArgv: [...nodeFlags],
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    this.process = child;
    this.phase = "starting";
    child.stdout?.on("data", (chunk: Buffer) => log.append(chunk));
    child.stderr?.on("data", (chunk: Buffer) => log.append(chunk));

    let failure: MillraceError | undefined;
    child.on("message", (report: ChildReport<Ready>) => {
      if (report.kind === "failed") failure = new MillraceError(report.code, report.message);
      else if (report.kind === "stopping") this.enter("stopping");
      else if (report.kind === "closed") this.closed.resolve(report.reason);
      else if (child.connected) this.becomeReady(report.details);
    });
    this.ended = endOf(child).then((how) => this.bury(how, failure));
  }

  private becomeReady(details: Ready): void {
    if (this.restarts) this.options.onNotice(`${this.options.name} is back.`);
    this.details = details;
    this.restarts = true;
    this.enter("serving");
    this.firstRun.resolve(details);
  }

  private bury(how: string, failure: MillraceError | undefined): void {
    const { name, log, restartDelayMs, onNotice } = this.options;
    this.process = undefined;
    this.enter("down");
    const message = `${name} ${how}. Its log is ${log.path}.`;
    this.firstRun.reject(failure ?? new MillraceError("start_failed", message));
    if (!this.restarts) return;
    log.append(`${JSON.stringify({ level: "warn", time: new Date(), msg: "exited", how })}\n`);
    onNotice(`${message} It restarts in ${restartDelayMs} ms.`);
    this.cancelRestart = nodeClock.after(restartDelayMs, () => this.spawn());
  }

  private enter(phase: typeof this.phase): void {
    this.phase = phase;
    this.options.onChange();
  }
}

/** Waits for the channel too, since a last report can be read after the exit. */
async function endOf(child: ChildProcess): Promise<string> {
  const disconnected = new Promise((resolve) => child.once("disconnect", resolve));
  const how = await new Promise<string>((resolve) => {
    child.once("exit", (code, signal) => {
      resolve(signal ? `was killed by ${signal}` : `exited with status ${code}`);
    });
    child.on("error", (error) => {
      if (child.pid === undefined) resolve(`could not be started (${error.message})`);
    });
  });
  if (child.connected && child.pid !== undefined) await disconnected;
  return how;
}

/** The programs are bundles in dist/, where this module also is unless it runs from source. */
export function programPath(program: string): string {
  const dist = import.meta.url.endsWith(".ts") ? "../../../dist" : ".";
  return fileURLToPath(new URL(`${dist}/${program}.js`, import.meta.url));
}
