// Runs what the docs print against a real cluster. It needs bash, curl, jq and python3.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { type Cluster, startCluster, waitFor } from "../cluster/harness.ts";
import { ROOT, Run } from "../cluster/processes.ts";
import { codeBlocks, typeErrorsIn } from "./snippets.ts";

const EXAMPLES = join(ROOT, "docs/examples");
const read = (path: string) => fs.readFileSync(join(ROOT, path), "utf8");

let cluster: Cluster;
before(async () => void (cluster = await startCluster()));
after(() => cluster?.stop());

/** Only the port changes. A failure in any of the lines is thrown. */
function runCurlLines(text: string): string {
  const lines = text.replaceAll("\\\n", "").match(/^\s*curl .*/gm) ?? [];
  assert.ok(lines.length >= 3, "there are lines that create, produce and read");
  const script = lines.join("\n").replaceAll(":7070", `:${new URL(cluster.url).port}`);
  const prelude = 'set -euo pipefail; curl() { command curl -sS --fail-with-body "$@"; }';
  return execFileSync("bash", ["-c", `${prelude}\n${script}`], { encoding: "utf8" });
}

/** In a process group of its own, so that a signal reaches its children as Ctrl-C would. */
function startExample(program: string, file: string): Run {
  const env = { ...process.env, MILLRACE_URL: cluster.url };
  const options = { env, cwd: cluster.dataDir, detached: true };
  return new Run(spawn(program, [join(EXAMPLES, file)], options));
}

for (const [where, text] of [
  ["the README", () => codeBlocks(read("README.md"), "sh", "bash").join("")],
  ["millrace dev", () => cluster.dev.stdout],
] as const) {
  test(`the curl lines of ${where} work`, async () => {
    assert.match(runCurlLines(text()), /"records":\[\{/);
    for (const { name } of (await cluster.ok("GET", "/v1/topics")).topics) {
      await cluster.ok("DELETE", `/v1/topics/${name}`);
    }
  });
}

test("with --auth, the lines of millrace dev work and hold no key", async (context) => {
  const guarded = await startCluster({ auth: true });
  context.after(() => guarded.stop());
  const lines = guarded.dev.stdout.match(/^ {2}.*/gm).join("\n");

  assert.ok(!lines.includes(guarded.key));
  const answers = execFileSync("bash", ["-c", lines], { encoding: "utf8", stdio: "pipe" });
  assert.match(answers, /"records":\[\{/);
});

for (const [program, file, group] of [
  ["bash", "consume.sh", "audit"],
  ["python3", "consume.py", "billing"],
  [process.execPath, "consume.js", "shipping"],
]) {
  test(`${file} prints every record once, and commits it`, async () => {
    await cluster.createTopic("orders");
    const send = async (from: number) => {
      const records = Array.from({ length: 150 }, (_, at) => ({ key: at, value: from + at }));
      await cluster.ok("POST", "/v1/topics/orders/records", records);
    };
    await send(0);
    const example = startExample(program, file);
    const printed = () => example.stdout.split("\n").slice(0, -1);
    try {
      await waitFor("the first records", () => example.over || printed().length >= 150);
      await send(150);
      const isDone = async () => (await cluster.ok("GET", `/v1/groups/${group}`)).lag === 0;
      await waitFor("the commit", async () => example.over || (await isDone()));
    } finally {
      if (!example.over) process.kill(-example.pid, "SIGINT");
    }

    const status = await example.ended;
    assert.equal(example.stderr, "");
    if (program !== "bash") assert.equal(status, 0);
    const values = printed().map((line) => JSON.parse(line).value);
    assert.deepEqual(
      values.sort((a, b) => a - b),
      [...Array(300).keys()],
    );
    await cluster.ok("DELETE", "/v1/topics/orders");
  });
}

test("snapshot.js goes on from what it saved", async () => {
  await cluster.createTopic("prices", { compact: true });
  const after = async (prices: object) => {
    const records = Object.entries(prices).map(([key, value]) => ({ key, value }));
    await cluster.ok("POST", "/v1/topics/prices/records", records);
    const example = startExample(process.execPath, "snapshot.js");
    assert.equal(await example.ended, 0, example.stderr);
    return JSON.parse(example.stdout);
  };

  assert.deepEqual(await after({ apple: 1, pear: 2 }), { apple: 1, pear: 2 });
  assert.deepEqual(await after({ pear: null, fig: 3 }), { apple: 1, fig: 3 });
});

test("the client's page shows each example as it is", () => {
  const shown = codeBlocks(read("docs/client.md"), "js", "sh", "python");
  const files = fs.readdirSync(EXAMPLES).map((name) => read(`docs/examples/${name}`));
  assert.deepEqual(shown.sort(), files.sort());
});

test("the TypeScript on the client's page compiles", () => {
  assert.deepEqual(typeErrorsIn(codeBlocks(read("docs/client.md"), "ts")), []);
});
