// Turns the bundles in dist/ into the directories that go to AWS, under dist/aws/.
import { execFileSync, execSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { replaceFile, ROOT } from "../.tools/stamps.js";

const CHECKSUM = "@node-rs/crc32";
const CACHE = path.join(ROOT, "node_modules/.cache/millrace");
const read = (file) => fs.readFileSync(path.resolve(ROOT, file));
const locked = JSON.parse(read("package-lock.json")).packages;

/** npm installs only this machine's binary. Another is fetched once, and checked by the lock. */
function checksumBinary(processor) {
  const name = `${CHECKSUM}-linux-${processor}-gnu`;
  const { version, integrity } = locked[`node_modules/${name}`];
  const archive = `${name.slice(1).replace("/", "-")}-${version}.tgz`;
  const isCached = () =>
    fs.existsSync(path.join(CACHE, archive)) &&
    `sha512-${createHash("sha512")
      .update(read(`${CACHE}/${archive}`))
      .digest("base64")}` === integrity;
  if (!isCached()) {
    fs.mkdirSync(CACHE, { recursive: true });
    // An npm that is running this passes its own flags down, in the environment.
    const flags = "--pack-destination . --dry-run=false --prefer-offline --loglevel error";
    execSync(`npm pack ${name}@${version} ${flags}`, { cwd: CACHE });
    if (!isCached()) throw new Error(`${name} is not what package-lock.json says. Run npm ci.`);
  }
  const file = `crc32.linux-${processor}-gnu.node`;
  const options = { cwd: CACHE, maxBuffer: 2 ** 26 };
  return [file, execFileSync("tar", ["-xzOf", archive, `package/${file}`], options)];
}

/** Its loader looks for a binary beside itself first. */
function checksumModule(...processors) {
  const own = ["package.json", "index.js", "LICENSE"].map((file) => {
    return [file, read(`node_modules/${CHECKSUM}/${file}`)];
  });
  const files = [...own, ...processors.map(checksumBinary)];
  return Object.fromEntries(
    files.map(([file, bytes]) => [`node_modules/${CHECKSUM}/${file}`, bytes]),
  );
}

/** A checkout on Windows may have changed the line ends, which Linux would not forgive. */
const bootFiles = fs.readdirSync(path.join(ROOT, "infra/boot")).map((file) => {
  return [file, String(read(`infra/boot/${file}`)).replaceAll("\r\n", "\n")];
});
const forLambda = checksumModule("arm64");
const lambda = (name) => ({ "index.mjs": read(`dist/${name}/index.mjs`) });

const consoleFiles = fs.readdirSync(path.join(ROOT, "dist/console/files")).map((file) => {
  return [`files/${file}`, read(`dist/console/files/${file}`)];
});

const bundles = {
  broker: {
    "broker.mjs": read("dist/broker.js"),
    "gate.mjs": read("dist/gate.js"),
    ...Object.fromEntries(bootFiles),
    ...checksumModule("arm64", "x64"),
  },
  console: { ...lambda("console"), ...Object.fromEntries(consoleFiles) },
  ingest: { ...lambda("ingest"), ...forLambda },
  maintenance: { ...lambda("maintenance"), ...forLambda },
  probe: lambda("probe"),
  "stack-resources": lambda("stack-resources"),
};

const target = path.join(ROOT, "dist/aws");
fs.rmSync(target, { recursive: true, force: true });
for (const [name, files] of Object.entries(bundles)) {
  for (const [file, contents] of Object.entries(files)) {
    replaceFile(path.join(target, name, file), contents);
  }
}
