// Bundles every entry point into dist/. The same sources always give the same bytes.
import fs from "node:fs";
import path from "node:path";
import { build } from "esbuild";
import { noticesFor } from "./notices.js";
import { BUILD_STAMP, IS_PACKING, ROOT, replaceFile, sourcesDigest } from "./stamps.js";

const common = {
  absWorkingDir: ROOT,
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  write: false,
  metafile: true,
  logLevel: "warning",
};

/** One file with its dependencies inside, which starts quickly and can be shipped alone. */
const selfContained = {
  mainFields: ["module", "main"],
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module";\nconst require = __createRequire(import.meta.url);',
  },
};

const manifest = JSON.parse(fs.readFileSync(path.join(ROOT, "package.json"), "utf8"));
/** What a user has installed beside Millrace. Any other package goes into the bundle. */
const external = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });

/**
 * undici is CommonJS and requires Node's modules, which fails once a user bundles it as an ES
 * module, as for a Lambda. Inside these files it has a `require` that works in any format.
 */
const withUndici = {
  external: external.filter((name) => name !== "undici"),
  banner: { js: "const require = (name) => process.getBuiltinModule(name);" },
};

/** For loaders that cannot require an ES module, such as Jest's. Node itself never takes these. */
const commonJs = {
  format: "cjs",
  outExtension: { ".js": ".cjs" },
  external,
  define: { "import.meta.url": "__moduleUrl" },
  banner: {
    js: '"use strict";\nconst __moduleUrl = require("node:url").pathToFileURL(__filename).href;',
  },
};

/** CommonJS has no chunks, so these modules are files of their own, to keep one copy of each class. */
const sharedModules = { node: "lib/exports/node.ts", errors: "lib/core/runtime/errors.ts" };
const requireSharedModules = {
  name: "require-shared-modules",
  setup({ onResolve }) {
    for (const [name, source] of Object.entries(sharedModules)) {
      onResolve({ filter: new RegExp(`/${path.basename(source)}$`) }, (request) => {
        const file = request.path.replace(/^#/, `${ROOT}/lib/`);
        const isShared = path.resolve(request.resolveDir, file) === path.join(ROOT, source);
        if (isShared && request.importer) return { path: `./${name}.cjs`, external: true };
      });
    }
  },
};

const bundles = [
  {
    ...selfContained,
    entryPoints: {
      broker: "bin/broker.ts",
      "function-thread": "bin/function-thread.ts",
      gate: "bin/gate.ts",
      gateway: "bin/gateway.ts",
      maintenance: "bin/maintenance.ts",
      provision: "bin/provision.ts",
      table: "bin/table.ts",
    },
  },
  {
    ...selfContained,
    entryPoints: {
      "console/index": "lambdas/console.ts",
      "ingest/index": "lambdas/ingest.ts",
      "maintenance/index": "lambdas/maintenance.ts",
      "probe/index": "lambdas/probe.ts",
      "stack-resources/index": "lambdas/stack-resources.ts",
    },
    outExtension: { ".js": ".mjs" },
  },
  {
    // Shared chunks give the entry points one copy of each class, and let a command load only its
    // own code. They stay in dist/ itself, where the local cluster looks for the programs above.
    entryPoints: {
      millrace: "bin/millrace.ts",
      node: "lib/exports/node.ts",
      testing: "lib/exports/testing.ts",
    },
    ...withUndici,
    splitting: true,
    chunkNames: "chunk-[hash]",
  },
  { entryPoints: { cdk: "infra/index.ts" }, external },
  {
    ...commonJs,
    entryPoints: { ...sharedModules, testing: "lib/exports/testing.ts", cdk: "infra/index.ts" },
    plugins: [requireSharedModules],
  },
  { entryPoints: { app: "bin/app.ts" }, packages: "external" },
  { entryPoints: { browser: "lib/exports/browser.ts" }, platform: "browser", target: "es2022" },
  {
    entryPoints: ["index.html", "icon.svg", "main.tsx", "styles.css"].map(
      (name) => `lib/console/${name}`,
    ),
    outdir: "dist/console/files",
    loader: { ".html": "copy", ".svg": "copy" },
    platform: "browser",
    target: "es2023",
    minify: true,
  },
];

/** A process that started from an earlier build may still want one of its chunks. */
const KEEP_REPLACED_MS = 10 * 60_000;

function install(outputs) {
  const isChunk = (file) => path.basename(file.path).startsWith("chunk-");
  // An entry point appears only after the chunks that it imports.
  for (const file of outputs.toSorted((a, b) => isChunk(b) - isChunk(a))) {
    replaceFile(file.path, file.contents, file.text.startsWith("#!") ? 0o755 : 0o644);
  }
  const current = new Set(outputs.map((file) => file.path));
  const dist = path.join(ROOT, "dist");
  const keepMs = IS_PACKING ? 0 : KEEP_REPLACED_MS;
  for (const name of fs.readdirSync(dist)) {
    const file = path.join(dist, name);
    if (!name.startsWith("chunk-") || !name.endsWith(".js") || current.has(file)) continue;
    const builtMs = fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - builtMs >= keepMs) fs.rmSync(file, { force: true });
  }
}

// Taken first, so that a source edited during the build makes the next one run.
const digest = sourcesDigest();
const results = await Promise.allSettled(bundles.map((bundle) => build({ ...common, ...bundle })));
const failure = results.find((result) => result.status === "rejected");
if (failure) {
  // esbuild has already printed what is wrong with the sources.
  if (!failure.reason.errors) console.error(failure.reason);
  process.exit(1);
}
install(results.flatMap((result) => result.value.outputFiles));
const inputs = results.flatMap((result) => Object.keys(result.value.metafile.inputs));
replaceFile(path.join(ROOT, "dist/THIRD-PARTY-NOTICES.txt"), noticesFor(inputs));
replaceFile(BUILD_STAMP, digest);
