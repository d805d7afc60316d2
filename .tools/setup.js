// Installs and builds whatever is missing or stale, so that `npm start` works on a fresh clone.
import { spawnSync } from "node:child_process";
import { BUILD_STAMP, ROOT, isCurrent, isInstalled } from "./stamps.js";

/** Standard output is left to the command that follows. */
function run(command, ...args) {
  const { status, error } = spawnSync(command, args, { cwd: ROOT, stdio: ["ignore", 2, 2] });
  if (error) console.error(`Cannot run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

if (!isInstalled()) {
  console.error("Installing dependencies…");
  // Unlike `npm ci`, this fetches only what has changed. It follows the lock file just the same.
  const quietly = ["--no-audit", "--no-fund", "--loglevel=error"];
  run("npm", "install", "--no-save", "--include=dev", "--ignore-scripts", ...quietly);
}
if (!isCurrent(BUILD_STAMP)) run(process.execPath, ".tools/build.js");
