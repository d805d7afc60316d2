import { type ChildProcess, type SpawnOptions, execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** A process, and all that it has printed so far. */
export class Run {
  stdout = "";
  stderr = "";
  over = false;
  /** Gives the exit status, or the name of the signal that ended it. */
  readonly ended: Promise<number | string>;

  constructor(readonly child: ChildProcess) {
    child.stdout?.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    child.stderr?.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    const endWithUs = () => child.kill("SIGTERM");
    process.on("exit", endWithUs);
    this.ended = new Promise((resolve, reject) => {
      child.on("error", reject).on("close", (status, name) => {
        process.off("exit", endWithUs);
        this.over = true;
        resolve(status ?? name!);
      });
    });
  }

  get pid(): number {
    return this.child.pid!;
  }
}

let built = false;

/** Brings dist/ up to date with the sources. */
export function build(): void {
  if (!built) execFileSync(process.execPath, [join(ROOT, ".tools/setup.js")], { stdio: "pipe" });
  built = true;
}

/** Runs the command line. `env` is added to this process's, less its AWS settings. */
export function runMillrace(
  args: string[],
  {
    program = join(ROOT, "dist/millrace.js"),
    ...options
  }: SpawnOptions & { program?: string } = {},
): Run {
  build();
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AWS|MILLRACE)_/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    AWS_EC2_METADATA_DISABLED: "true",
    ...options.env,
  };
  return new Run(spawn(process.execPath, [program, ...args], { ...options, env }));
}

/** Tries until the probe gives something truthy, and gives that. A probe that throws is retried. */
export async function waitFor<T>(what: string, probe: () => T | Promise<T>, limitMs = 30_000) {
  const startMs = performance.now();
  for (;;) {
    let cause: unknown;
    try {
      const found = await probe();
      if (found) return found;
    } catch (error) {
      cause = error;
    }
    const waitedMs = performance.now() - startMs;
    if (waitedMs > limitMs) {
      throw new Error(`Waited ${limitMs} ms for ${what}.${cause ? ` Last: ${cause}` : ""}`);
    }
    await sleep(Math.min(5 + waitedMs / 20, 100));
  }
}

/** Gives `false` if there is no such process. */
export function signal(pid: number | null, name: NodeJS.Signals | 0): boolean {
  try {
    return pid !== null && process.kill(pid, name);
  } catch (error) {
    if (error.code === "ESRCH") return false;
    throw error;
  }
}

/** An orphan that has died counts as dead, even where nothing reaps it. */
export function isAlive(pid: number | null): boolean {
  if (process.platform !== "linux") return signal(pid, 0);
  return pid !== null && /^State:\s+[^ZX\s]/m.test(statusOf(pid));
}

/** The most that the process has ever had resident. Elsewhere than on Linux, what it has now. */
export function peakResidentBytes(pid: number): number {
  const kibibytes =
    process.platform === "linux"
      ? /^VmHWM:\s+(\d+)/m.exec(statusOf(pid))![1]
      : execFileSync("ps", ["-o", "rss=", "-p", String(pid)], { encoding: "utf8" });
  return Number(kibibytes) * 1024;
}

function statusOf(pid: number): string {
  try {
    return fs.readFileSync(`/proc/${pid}/status`, "utf8");
  } catch {
    return "";
  }
}
