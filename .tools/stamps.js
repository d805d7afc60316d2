// Tells whether an install or a build is up to date. It runs before anything is installed.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const BUILD_STAMP = path.join(ROOT, "dist", ".sources");
export const PACKAGE_STAMP = path.join(ROOT, "dist", ".packaged");
export const IS_PACKING = ["pack", "publish"].includes(process.env.npm_command);

const BUILD_INPUTS = [
  "bin",
  "infra",
  "lambdas",
  "lib",
  ".tools",
  "package.json",
  "package-lock.json",
  "tsconfig.json",
];

/** By content, since a checkout or a copy changes every modification time. */
export function sourcesDigest() {
  const hash = createHash("sha256");
  for (const file of BUILD_INPUTS.flatMap(filesUnder)) {
    hash.update(`${file}\0`).update(fs.readFileSync(path.join(ROOT, file)));
  }
  return hash.digest("hex");
}

function filesUnder(entry) {
  const stats = fs.statSync(path.join(ROOT, entry), { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats ? [entry] : [];
  const names = fs.readdirSync(path.join(ROOT, entry)).sort();
  return names.flatMap((name) => filesUnder(`${entry}/${name}`));
}

export function isCurrent(stamp) {
  return fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === sourcesDigest();
}

/** Compares the lock file with npm's own record of what it installed. */
export function isInstalled() {
  const installed = packagesIn("node_modules/.package-lock.json");
  return Object.entries(packagesIn("package-lock.json")).every(([name, wanted]) => {
    // Optional packages are the binaries of every platform, of which npm installs one.
    if (name === "" || (!installed[name] && (wanted.optional || wanted.devOptional))) return true;
    return installed[name]?.version === wanted.version && fs.existsSync(path.join(ROOT, name));
  });
}

function packagesIn(lockFile) {
  const file = path.join(ROOT, lockFile);
  return fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")).packages : {};
}

/** Whoever reads the file meanwhile gets all of the old one or all of the new. */
export function replaceFile(file, contents, mode = 0o644) {
  const draft = `${file}.${process.pid}.new`;
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(draft, contents, { mode });
  fs.renameSync(draft, file);
}
