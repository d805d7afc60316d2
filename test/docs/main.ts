// Runs what the docs print against a real cluster. It needs bash, curl, jq and python3.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { join, resolve } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type Cluster, startCluster, waitFor } from "../processes/harness.ts";
import { ROOT, Run } from "../processes/processes.ts";
import { codeBlocks, PAGES, read } from "./pages.ts";
import { typeErrorsIn } from "./snippets.ts";

const EXAMPLES = join(ROOT, "docs/examples");
/** The others need AWS, or are what CI itself runs. */
const RUNNABLE = /^\s*(curl|millrace|echo .* \| millrace) .*/gm;

let cluster: Cluster;
let guarded: Cluster;
before(async () => {
  const handler = join(EXAMPLES, "shop/billing/index.mjs");
  cluster = await startCluster({ flags: [`--function=billing=${handler}`] });
  guarded = await startCluster({ auth: true });
});
after(() => Promise.all([cluster?.stop(), guarded?.stop()]));

afterEach(async () => {
  for (const used of [cluster, guarded]) {
    for (const kind of ["groups", "subscriptions", "topics"]) {
      const { [kind]: items } = await used.ok("GET", `/v1/${kind}`);
      for (const { name } of items) await used.ok("DELETE", `/v1/${kind}/${name}`);
    }
  }
});

/** Only the port changes. A failure in any of the lines is thrown. */
function runLines(text: string): string {
  const lines = text.replaceAll("\\\n", "").match(RUNNABLE);
  const script = [
    "set -eo pipefail",
    'curl() { command curl -sS --fail-with-body "$@"; }',
    'millrace() { "$NODE" "$PROGRAM" "$@"; }',
    ...lines.map((line) => line.replaceAll(":7070", `:${new URL(cluster.url).port}`)),
  ];
  const programs = { NODE: process.execPath, PROGRAM: join(ROOT, "dist/millrace.js") };
  const env = { ...process.env, ...programs, MILLRACE_URL: cluster.url };
  const options = { env, cwd: cluster.dataDir, encoding: "utf8", maxBuffer: 2 ** 24 } as const;
  return execFileSync("bash", ["-c", script.join("\n")], options);
}

/** What the pages' examples take for granted. */
async function openShop(): Promise<void> {
  for (const name of ["orders", "orders-copy", "invoices"]) {
    await cluster.createTopic(name, { partitions: 6 });
  }
  await cluster.createTopic("prices", { compact: true });
  const orders = Array.from({ length: 2000 }, (_, value) => ({ partition: 2, value }));
  await cluster.ok("POST", "/v1/topics/orders/records", orders);
  await pollBilling();
  fs.writeFileSync(join(cluster.dataDir, "orders.jsonl"), '{"customer": "c-17"}\n');
}

function pollBilling() {
  return cluster.ok("POST", "/v1/groups/billing/poll", { member: "worker-1", topics: ["orders"] });
}

async function withReceipt(target: string, body: string): Promise<string> {
  if (!target.endsWith("/settle")) return body;
  const { records } = await cluster.ok("POST", target.replace(/settle$/, "receive"), {});
  return body.replace(/"…"/g, `"${records[0].receipt}"`);
}

/** A request, and the status and fields of its answer if that is shown. Cursors and receipts are made real. */
async function runExchange(text: string): Promise<void> {
  const [, method, target, body, status, answer = ""] =
    /^(\w+) (\S+)\n?(.*?)(?:\n*^(\d{3}) (.*))?$(?!.)/ms.exec(text.trim());
  const { cursor } = await cluster.ok("GET", "/v1/topics/orders/records?maxRecords=1");
  const groupCursor = `"cursor": "${(await pollBilling()).cursor}"`;
  const path = target.replace(/cursor=.*/, `cursor=${cursor}`);
  const sent =
    (await withReceipt(target, body)).replace(/"cursor": "[^"]*"/, groupCursor) || undefined;

  const response = await cluster.call(method, path, sent);

  const got = JSON.stringify(response.body);
  assert.equal(response.status, Number(status ?? 200), got);
  for (const [field] of answer.matchAll(/"\w+":/g)) {
    // These are inside the example's own value.
    if (field !== '"total":') assert.ok(got.includes(field), `${method} ${target} gives ${field}`);
  }
}

/** In a process group of its own, so that a signal reaches its children as Ctrl-C would. */
function startExample(program: string, file: string, on = cluster): Run {
  const env = { ...process.env, MILLRACE_URL: on.url, ...(on.key && { MILLRACE_KEY: on.key }) };
  const options = { env, cwd: cluster.dataDir, detached: true };
  return new Run(spawn(program, [resolve(EXAMPLES, file)], options));
}

for (const [where, text] of [
  ["the README", () => codeBlocks(read("README.md"), "sh", "bash").join("")],
  ["millrace dev", () => cluster.dev.stdout],
] as const) {
  test(`the curl lines of ${where} work`, async () => {
    assert.match(runLines(text()), /"records":\[\{/);
  });
}

for (const page of PAGES.slice(1)) {
  const commands = codeBlocks(read(page), "sh").join("");
  const exchanges = codeBlocks(read(page), "http").flatMap((it) =>
    it.split(/^(?=GET |POST |PATCH )/m),
  );
  if (page === "docs/tutorial.md") continue;
  if (!commands.match(RUNNABLE) && exchanges.length === 0) continue;
  test(`the commands and requests of ${page} work`, async () => {
    await openShop();
    if (commands.match(RUNNABLE)) assert.notEqual(runLines(commands), "");
    for (const exchange of exchanges) await runExchange(exchange);
  });
}

test("the tutorial's orders are charged, each customer's in order", async () => {
  const earlier = cluster.dev.stderr.length;
  const charges = () => cluster.dev.stderr.slice(earlier).match(/(?<=Charged )c-\d+ \d+/g) ?? [];

  const answers = runLines(codeBlocks(read("docs/tutorial.md"), "sh").join(""));

  assert.match(answers, /dead-letter\.error/);
  await waitFor("three charges", () => charges().length === 3);
  assert.deepEqual(
    charges().filter((charge) => charge.startsWith("c-17")),
    ["c-17 42", "c-17 5"],
  );
});

test("with --auth, the lines of millrace dev work and hold no key", () => {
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
    await guarded.createTopic("orders");
    const send = async (from: number) => {
      const records = Array.from({ length: 150 }, (_, at) => ({ key: at, value: from + at }));
      await guarded.ok("POST", "/v1/topics/orders/records", records);
    };
    await send(0);
    const exact = '{"id": 9007199254740993,\n"note": "é \\"}{"}';
    await guarded.ok("POST", "/v1/topics/orders/records", `{"key": "exact", "value": ${exact}}`);
    const example = startExample(program, file, guarded);
    const printed = () => example.stdout.split("\n").slice(0, -1);
    try {
      await waitFor("the first records", () => example.over || printed().length >= 150);
      await send(150);
      const isDone = async () => (await guarded.ok("GET", `/v1/groups/${group}`)).lag === 0;
      await waitFor("the commit", async () => example.over || (await isDone()));
    } finally {
      if (!example.over) process.kill(-example.pid, "SIGINT");
    }

    const status = await example.ended;
    assert.equal(example.stderr, "");
    if (program !== "bash") assert.equal(status, 0);
    assert.match(example.stdout, /"id": ?9007199254740993,/);
    const records = printed().map((line) => JSON.parse(line));
    const values = records.filter(({ key }) => key !== "exact").map(({ value }) => value);
    assert.deepEqual(
      values.sort((a, b) => a - b),
      [...Array(300).keys()],
    );
  });
}

test("consume.py keeps its partitions through a slow batch, and repeats nothing", async () => {
  await cluster.createTopic("orders", { partitions: 1 });
  const records = Array.from({ length: 12 }, (_, value) => ({ value }));
  await cluster.ok("POST", "/v1/topics/orders/records", records);
  const slow = join(cluster.dataDir, "slow.py");
  const source = read("docs/examples/consume.py")
    .replace("SESSION_TIMEOUT_S = 30", "SESSION_TIMEOUT_S = 2")
    .replace("def handle(record):", "$&\n    time.sleep(0.5)");
  fs.writeFileSync(slow, source);
  const pair = [startExample("python3", slow), startExample("python3", slow)];
  const printed = () => pair.flatMap(({ stdout }) => stdout.split("\n").slice(0, -1));
  try {
    // The one at work is stopped in the middle of its batch, and the other goes on from there.
    await waitFor("more than a session's work", () => printed().length >= 8);
    await sleep(100);
    pair.find(({ stdout }) => stdout).child.kill("SIGTERM");
    await waitFor(
      "the commit",
      async () => (await cluster.ok("GET", "/v1/groups/billing")).lag === 0,
    );
  } finally {
    for (const { child } of pair) child.kill("SIGKILL");
  }

  const values = printed().map((line) => JSON.parse(line).value);
  assert.deepEqual(
    values.sort((a, b) => a - b),
    [...records.keys()],
  );
  assert.deepEqual(
    pair.map(({ stderr }) => stderr),
    ["", ""],
  );
});

test("work.py settles each record, retries one that fails, and stops cleanly", async () => {
  await guarded.createTopic("orders");
  await guarded.ok("POST", "/v1/subscriptions", {
    name: "emails",
    topic: "orders",
    maxAttempts: 2,
  });
  const values = [null, ...Array(20).keys()];
  await guarded.ok(
    "POST",
    "/v1/topics/orders/records",
    values.map((value) => ({ key: "c-17", value })),
  );
  const pair = [0, 1].map(() => startExample("python3", "work.py", guarded));
  const status = () => guarded.ok("GET", "/v1/subscriptions/emails");
  try {
    await waitFor("all are settled", async () => (await status()).backlog === 0);
  } finally {
    for (const { child } of pair) child.kill("SIGTERM");
  }

  assert.deepEqual(await Promise.all(pair.map(({ ended }) => ended)), [0, 0]);
  const printed = pair.flatMap(({ stdout }) => stdout.split("\n").slice(0, -1)).map(Number);
  assert.deepEqual(
    printed.sort((a, b) => a - b),
    values.slice(1),
  );
  assert.equal((await status()).dead, 1);
});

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
  await cluster.ok("POST", "/v1/topics/prices/records", '{"key":"gold","value":9007199254740993}');
  assert.equal((await after({ fig: 4 })).gold, "9007199254740993");
});

test("ledger.js books a debit and a credit", async () => {
  for (const name of ["transfers", "debits", "credits"]) await cluster.createTopic(name);
  const value = { id: 1, from: "a-1", to: "a-2", cents: 250 };
  await cluster.ok("POST", "/v1/topics/transfers/records", { value });
  const example = startExample(process.execPath, "ledger.js");
  const booked = async (topic) => (await cluster.readAll(topic)).map((it) => [it.key, it.value]);

  await waitFor("the credit", async () => example.over || (await booked("credits")).length > 0);
  example.child.kill("SIGINT");

  assert.equal(await example.ended, 0, example.stderr);
  assert.deepEqual(await booked("debits"), [["a-1", { id: 1, cents: 250 }]]);
  assert.deepEqual(await booked("credits"), [["a-2", { id: 1, cents: 250 }]]);
});

test("the JavaScript on the pages is that of the examples, which have been run", () => {
  const shown = PAGES.flatMap((page) => codeBlocks(read(page), "js"));
  const names = ["shop/billing/index.mjs", "shop/app.mjs"];
  assert.deepEqual(
    shown,
    names.map((name) => read(`docs/examples/${name}`)),
  );
});

test("the TypeScript on the pages compiles", () => {
  const snippets = PAGES.flatMap((page) => codeBlocks(read(page), "ts"));
  assert.ok(snippets.length >= 10);
  assert.deepEqual(typeErrorsIn(snippets), []);
});
