// The last release, built from its commit, with each process able to run today's code instead.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build, ROOT } from "../processes/processes.ts";

const RELEASE = "90244f1125626aa1730ac25ab1265d899d06537b";
const PROGRAMS = ["broker", "gateway", "maintenance"];

export function checkOutRelease(directory: string): void {
  const archive = execFileSync("git", ["archive", RELEASE], { cwd: ROOT, maxBuffer: 2 ** 28 });
  execFileSync("tar", ["-x", "-C", directory], { input: archive });
  fs.symlinkSync(join(ROOT, "node_modules"), join(directory, "node_modules"));
  execFileSync(process.execPath, [".tools/build.js"], { cwd: directory, stdio: "pipe" });
}

export class Release {
  /** Its `millrace`, whose `dev` starts each process from the build that was chosen for it. */
  readonly program: string;

  constructor(private readonly directory: string) {
    build();
    checkOutRelease(directory);
    for (const name of PROGRAMS) this.putSwitchBefore(name);
    this.program = join(directory, "dist/millrace.js");
  }

  /** As the brokers were told it. */
  get tableEndpoint(): string {
    return fs.readFileSync(join(this.directory, "table-endpoint"), "utf8");
  }

  /** For the next start of "gateway", "maintenance" or the broker in a slot. */
  choose(name: string, version: "released" | "current"): void {
    const path = join(this.directory, `${name}.current`);
    if (version === "current") fs.writeFileSync(path, "");
    else fs.rmSync(path, { force: true });
  }

  private putSwitchBefore(name: string): void {
    const path = join(this.directory, `dist/${name}.js`);
    fs.renameSync(path, join(this.directory, `dist/released-${name}.js`));
    const current = pathToFileURL(join(ROOT, `dist/${name}.js`));
    fs.writeFileSync(
      path,
      `import fs from "node:fs";
      const beside = (name) => new URL("../" + name, import.meta.url);
      fs.writeFileSync(beside("table-endpoint"), process.env.MILLRACE_TABLE_ENDPOINT);
      const isCurrent = fs.existsSync(beside((process.env.MILLRACE_SLOT ?? "${name}") + ".current"));
      await import(isCurrent ? ${JSON.stringify(current)} : "./released-${name}.js");`,
    );
  }
}
