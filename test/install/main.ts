// Installs the package as a user would, and uses every part of it. It needs git and Chromium.
import assert from "node:assert/strict";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { build, type BuildOptions } from "esbuild";
import { launchChromium } from "../console/chromium.ts";
import { ROOT, type Run, waitFor } from "../processes/processes.ts";
import { compile, type Setup } from "./compiler.ts";
import { Project } from "./project.ts";
import SURFACE from "./surface.json" with { type: "json" };

/** With --no, npx fails rather than fetch some other package of this name. */
const MILLRACE = ["--no", "--", "millrace"];
const ROUND_TRIP = { records: [["9007199254740993", true]], refusal: "topic_not_found" };

const scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "millrace-install-")));
const checkout = new Project(ROOT);
const devs: Run[] = [];
let fromTarball: Project;
let fromGit: Promise<Project>;
let url: string;

async function installTarball(): Promise<Project> {
  const { stdout } = await checkout.run("npm", "pack", "--pack-destination", scratch);
  const tarball = join(scratch, stdout.trim().split("\n").at(-1));
  return Project.installing(tarball, join(scratch, "from-tarball"));
}

/** From a repository of its own, which has the changes that are not yet committed too. */
async function installFromGit(): Promise<Project> {
  const repository = join(scratch, "millrace.git");
  const author = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgSign=false"];
  const git = (...args: string[]) =>
    checkout.run("git", `--git-dir=${repository}`, "--work-tree=.", ...author, ...args);
  await checkout.run("git", "init", "--bare", repository);
  await git("add", "--all");
  await git("commit", "--no-verify", "--message", "The working tree");
  return Project.installing(`git+${pathToFileURL(repository)}`, join(scratch, "from-git"));
}

/** Gives the cluster's address. */
async function startDev(project: Project): Promise<string> {
  const dev = project.start("npx", ...MILLRACE, "dev", "--port", "0");
  devs.push(dev);
  await waitFor("millrace dev", () => dev.over || dev.stdout.includes("curl"), 90_000);
  assert.equal(dev.over, false, dev.stderr);
  return /http:\/\/127\.0\.0\.1:\d+/.exec(dev.stdout)[0];
}

before(async () => {
  // npm installs every tool of the build for this, which takes as long as all else together.
  fromGit = installFromGit();
  fromGit.catch(() => "The last test reports it.");
  fromTarball = await installTarball();
  fs.cpSync(join(ROOT, "test/install/project"), fromTarball.directory, { recursive: true });
  url = await startDev(fromTarball);
});

after(async () => {
  for (const dev of devs) if (!dev.over) process.kill(-dev.pid, "SIGINT");
  await Promise.allSettled([fromGit, ...devs.map((dev) => dev.ended)]);
  fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});

/** Whatever Node prints on standard error, such as a warning, is a failure too. */
async function printedBy(...args: string[]) {
  const { stdout, stderr } = await fromTarball.run(process.execPath, ...args);
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

async function bundle(entryPoint: string, options: BuildOptions): Promise<string> {
  const outfile = fromTarball.path(`bundled-${entryPoint}`);
  const absWorkingDir = fromTarball.directory;
  const settings = { absWorkingDir, entryPoints: [entryPoint], outfile, bundle: true, ...options };
  assert.deepEqual((await build(settings)).warnings, []);
  return outfile;
}

test("it brings the licenses of what it bundles, and neither the AWS SDK nor the CDK", () => {
  const notices = fromTarball.path("node_modules/millrace/dist/THIRD-PARTY-NOTICES.txt");
  assert.match(fs.readFileSync(notices, "utf8"), /^@aws-sdk\/client-s3 [^]*Apache License/m);
  const installed = fs.readdirSync(fromTarball.path("node_modules"));
  assert.deepEqual(
    installed.filter((name) => /^@?aws|^constructs/.test(name)),
    [],
  );
});

test("the command line works, and the local cluster serves the console", async () => {
  const millrace = (...args) => fromTarball.run("npx", ...MILLRACE, ...args, "--url", url);
  fs.writeFileSync(fromTarball.path("orders.jsonl"), '{"total":42}\n');

  await millrace("topics", "create", "orders");
  await millrace("produce", "orders", "orders.jsonl");

  const { stdout } = await millrace("consume", "orders", "--until-end", "--values");
  assert.equal(stdout, '{"total":42}\n');
  assert.match(await (await fetch(url)).text(), /<title>Millrace/);
});

for (const file of ["import.mjs", "require.cjs"]) {
  test(`the client works from ${file}`, async () => {
    assert.deepEqual(await printedBy(file, url, file), ROUND_TRIP);
  });
}

for (const [format, file] of [
  ["esm", "lambda.mjs"],
  ["cjs", "lambda.cjs"],
] as const) {
  test(`the client works when bundled into one file of ${format}, as for a Lambda`, async () => {
    const alone = join(scratch, file);
    const entryPoint = format === "esm" ? "import.mjs" : "require.cjs";
    fs.renameSync(await bundle(entryPoint, { platform: "node", format }), alone);

    assert.deepEqual(await printedBy(alone, url, file), ROUND_TRIP);
  });
}

test("the client works when bundled for a browser", async (context) => {
  const script = fs.readFileSync(await bundle("page.mjs", { platform: "browser" }), "utf8");
  const browser = await launchChromium();
  context.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${url}/v1/health`);

  assert.deepEqual(await page.evaluate(`${script}; result`), ROUND_TRIP);
});

test("millrace/testing works under Node's test runner", async () => {
  const { stdout } = await fromTarball.run(
    process.execPath,
    "--test-reporter=tap",
    "with-node.mjs",
  );
  assert.match(stdout, /^# pass 1$/m);
});

async function runsThreeWays(project: Project): Promise<void> {
  project.borrow("kafkajs");
  fs.cpSync(join(ROOT, "test/install/project/three-ways.mjs"), project.path("three-ways.mjs"));
  const { stdout } = await project.run(process.execPath, "three-ways.mjs");

  const order = '{"total":42}';
  const expected = { kafka: order, worker: order, function: order, refusal: "invalid_record" };
  assert.deepEqual(JSON.parse(stdout), expected);
}

test("it serves a Kafka client, a subscription and a pushed function", () =>
  runsThreeWays(fromTarball));

test("the client finds OpenTelemetry's API once that is installed", async (context) => {
  fromTarball.borrow("@opentelemetry/api");
  context.after(() => fs.rmSync(fromTarball.path("node_modules/@opentelemetry/api")));

  assert.equal(await printedBy("traced.mjs", url), "ours");
});

test("with the CDK installed", async (context) => {
  fromTarball.borrow("aws-cdk-lib", "constructs", "@types/node");

  await context.test(
    "import and require give the same values, and only the public ones",
    async () => {
      const found = await printedBy("exports.mjs", ...Object.keys(SURFACE));
      for (const [entryPoint, { values }] of Object.entries(SURFACE)) {
        assert.deepEqual(found[entryPoint], Object.fromEntries(values.map((name) => [name, true])));
      }
    },
  );

  await context.test("millrace/cdk synthesizes, with the code that it deploys", async () => {
    await fromTarball.run(process.execPath, "app.mjs");

    const staged = Object.values(fromTarball.digests("cdk.out"));
    const shipped = Object.entries(fromTarball.digests("node_modules/millrace/dist/aws"));
    assert.deepEqual(
      shipped.filter(([, digest]) => !staged.includes(digest)),
      [],
    );
    assert.deepEqual(Object.fromEntries(shipped), checkout.digests("dist/aws"));
  });

  await context.test("every entry point works under Jest", async () => {
    const jest = join(ROOT, "node_modules/jest/bin/jest.js");
    const { stdout } = await fromTarball.run(process.execPath, jest, "--json", "--no-cache");
    assert.equal(JSON.parse(stdout).numPassedTests, 2);
  });

  const node = { lib: ["es2022"], types: ["node"] };
  const setups: Record<string, Setup> = {
    "nodenext, from an ES module": { extension: ".mts", options: { ...node, module: "nodenext" } },
    "node16, from CommonJS": { extension: ".cts", options: { ...node, module: "node16" } },
    node10: {
      extension: ".ts",
      options: {
        ...node,
        module: "commonjs",
        moduleResolution: "node10",
        ignoreDeprecations: "6.0",
      },
    },
    bundler: { extension: ".ts", options: { ...node, module: "preserve" } },
  };
  for (const [resolution, setup] of Object.entries(setups)) {
    await context.test(`the types hold under ${resolution}, and are the public ones`, () => {
      const { errors, exported } = compile(fromTarball, ["client-types", "node-types"], setup);

      assert.equal(errors, "");
      for (const [entryPoint, { values, types }] of Object.entries(SURFACE)) {
        assert.deepEqual(exported[entryPoint], [...values, ...types].sort());
      }
    });
  }
});

test("the client's types hold in a browser's project, which has none of Node's", () => {
  const options = { module: "preserve", lib: ["es2022", "dom"], types: [] };
  assert.equal(compile(fromTarball, ["client-types"], { extension: ".ts", options }).errors, "");
});

test("a git URL installs the very same files, and they run", async () => {
  const project = await fromGit;

  const [cloned, packed] = [project, fromTarball].map((it) => it.digests("node_modules/millrace"));
  assert.deepEqual(cloned, packed);
  await runsThreeWays(project);
});
