import fs from "node:fs";
import { join } from "node:path";
import { ROOT, build } from "./processes.ts";

beforeAll(build);

/** The bundler heads the code of each module with its path. */
function modulesIn(bundle) {
  const code = fs.readFileSync(join(ROOT, "dist", bundle), "utf8");
  return [...code.matchAll(/^\/\/ (\S*(?:lib|node_modules)\/\S+)$/gm)].map(([, path]) => path);
}

const STORAGE = {
  log: /^lib\/storage\/log\//,
  tiering: /^lib\/storage\/tiering\//,
  replication: /^lib\/storage\/(partition|replication)\//,
  disk: /^lib\/adapters\/.*(disk|files)/,
  bucket: /^lib\/adapters\/.*bucket/,
  s3: /@aws-sdk\/client-s3\//,
};
const storageIn = (bundle) => {
  const modules = modulesIn(bundle);
  return Object.keys(STORAGE).filter((kind) => modules.some((path) => STORAGE[kind].test(path)));
};

test("the ingest Lambda holds none of the storage code that a broker holds", () => {
  expect(storageIn("broker.js")).toEqual(Object.keys(STORAGE));
  expect(modulesIn("ingest/index.mjs")).toContain("lib/frontends/http/ingest.ts");
  expect(storageIn("ingest/index.mjs")).toEqual([]);
});

test("only a broker and the doctor hold Kafka's protocol", () => {
  // A refusal only names its error, and transactions of both doors share the code that raises one.
  const isKafkas = (path) => /^lib\/(core|frontends)\/kafka\/(?!refusal\.ts)/.test(path);
  const holders = fs
    .readdirSync(join(ROOT, "dist"), { recursive: true })
    .filter((file) => /\.m?js$/.test(file) && modulesIn(file).some(isKafkas))
    .filter((file) => !modulesIn(file).includes("lib/tools/cli/doctor/kafka-check.ts"));
  expect(holders.sort()).toEqual(["aws/broker/broker.mjs", "broker.js"]);
});

test("the browser's client holds no package but the edit distance and base64", () => {
  const modules = modulesIn("browser.js");
  expect(modules).toContain("lib/client/millrace.ts");
  const packages = modules.flatMap(
    (path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
  );
  expect(new Set(packages)).toEqual(new Set(["leven", "@exodus/bytes"]));
});

test("the lock file names no registry, so it installs from any", () => {
  expect(fs.readFileSync(join(ROOT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
