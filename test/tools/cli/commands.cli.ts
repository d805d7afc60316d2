import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { nodeNetwork } from "#adapters/node-network.ts";
import { range } from "#core/runtime/collections.ts";
import { byKey, numbered } from "../../client/support.ts";
import { adminOn } from "../../frontends/kafka/admin-support.ts";
import { KafkaClient } from "../../frontends/kafka/client.ts";
import { Kafka } from "../../frontends/kafka/support.ts";
import { runMillrace, startCluster, waitFor } from "../../processes/harness.ts";
import { ROOT, Run } from "../../processes/processes.ts";

const PROGRAM = join(ROOT, "dist/millrace.js");

let cluster;
beforeAll(async () => (cluster = await startCluster({ auth: true })), 120_000);
afterAll(() => cluster?.stop());

function start(command: string) {
  return runMillrace(command.split(" "), {
    env: { MILLRACE_URL: cluster.url, MILLRACE_KEY: cluster.key },
    cwd: cluster.dataDir,
  });
}

async function millrace(command: string, input = "") {
  const run = start(command);
  run.child.stdin.on("error", () => {}).end(input);
  return { status: await run.ended, stdout: run.stdout, stderr: run.stderr };
}

/** Pipes between processes that Node starts are sockets, so real ones take a shell. */
async function pipeline(script: string) {
  const env = { ...process.env, MILLRACE_URL: cluster.url, MILLRACE_KEY: cluster.key };
  const text = `set -o pipefail; node=$0 program=$1; millrace() { "$node" "$program" "$@"; }; ${script}`;
  const options = { env, cwd: cluster.dataDir };
  const run = new Run(spawn("bash", ["--norc", "-c", text, process.execPath, PROGRAM], options));
  return [await run.ended, run.stdout, run.stderr];
}

const lagOf = async (group) => (await cluster.ok("GET", `/v1/groups/${group}`)).lag;

async function output(command: string, input?: string) {
  const { stdout, ...rest } = await millrace(command, input);
  expect(rest).toMatchObject({ status: 0 });
  return stdout;
}

const parsed = (lines: string) =>
  lines
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
const numbers = (count: number) =>
  range(count)
    .map((number) => `${number}\n`)
    .join("");

test("a file goes in and comes out with every value's text intact", async () => {
  const lines = ['{"c":9007199254740993, "total":1.10}', '{"c":"é","big":1E400}'];
  fs.writeFileSync(join(cluster.dataDir, "in.jsonl"), `\ufeff${lines.join("\r\n\r\n")}`);

  await output("topics create intact --partitions 1 --retention-ms none");
  expect(parsed(await output("produce intact in.jsonl --key-field c"))).toEqual([
    { topic: "intact", sent: 2 },
  ]);

  expect(await output("consume intact --until-end --values")).toBe(`${lines.join("\n")}\n`);
  const records = await cluster.readAll("intact");
  expect(records.map(({ key }) => key)).toEqual(["9007199254740993", "é"]);
  expect(parsed(await output("consume intact --until-end"))).toEqual(records);
});

test("topics copy, and consume piped into produce, copy a topic exactly", async () => {
  await Promise.all(["original", "copy"].map((name) => cluster.createTopic(name)));
  const records = [
    '{"key": "k", "value": {\r\n\t"id": 9007199254740993\n}, "timestamp": 1}',
    '{"value": ["\u009b\u2028"], "headers": [["a", null], ["a", {"base64": "/w=="}], ["", "\\n"]]}',
    '{"keyBase64": "/wA=", "valueBase64": "aGk="}',
    '{"key": "", "value": null}',
    '{"key": 1.50, "value": "\\u001b[2J\\n"}',
    ...range(3).map((partition) => `{"key": "pin", "value": "", "partition": ${partition}}`),
  ];
  await cluster.ok("POST", "/v1/topics/original/records", `[${records.join()}]`);

  const printed = await output("consume original --until-end");
  await output("produce copy", printed);
  await output("topics copy original twin");

  expect(printed.split("\n")).toHaveLength(records.length + 1);
  expect(printed.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u2028]/u);
  const stored = async (topic, partition) => {
    const path = `/v1/topics/${topic}/records?until=end&partition=${partition}`;
    const text = await (
      await fetch(cluster.url + path, { headers: { authorization: `Bearer ${cluster.key}` } })
    ).text();
    return text.replace(/"(topic|cursor|appendedAt)":[^,]+/g, "");
  };
  for (const partition of range(3)) {
    expect(await stored("copy", partition)).toBe(await stored("original", partition));
    expect(await stored("twin", partition)).toBe(await stored("original", partition));
  }
});

test("a copy that is killed goes on where it was, and shrinks a topic that has grown", async () => {
  const send = (from: number, count: number) =>
    cluster.ok("POST", "/v1/topics/wide/records", numbered(count, from));
  await cluster.createTopic("wide", { partitions: 2, retentionMs: 900_000 });
  await send(0, 6000);
  await output("topics update wide --partitions 4");
  await send(6000, 1000);
  const first = start("topics copy wide narrow --partitions 3 --follow");
  await waitFor("it has begun", async () => (await cluster.readAll("narrow")).length > 0);
  first.child.kill("SIGKILL");
  await send(7000, 1000);

  const [result] = parsed(await output("topics copy wide narrow --partitions 3"));

  expect(result).toMatchObject({ copy: "narrow", partitions: 3, lag: 0 });
  expect(byKey(await cluster.readAll("narrow"))).toEqual(byKey(numbered(8000)));
  expect(await cluster.ok("GET", "/v1/topics/narrow")).toMatchObject({ retentionMs: 900_000 });
});

test.each([
  ["syntax", "1\n\n2\n{oops}\n4\n", "Line 4, column 2"],
  ["size", `1\n\n2\n"${"x".repeat(101)}"\n4\n`, "Line 4: A record has 101 bytes"],
])(
  "a fault of %s names its line and what was sent, and --skip goes on",
  async (topic, input, cause) => {
    await cluster.createTopic(topic, { partitions: 1, maxRecordBytes: 100 });

    const { status, stderr } = await millrace(`produce ${topic} --format json`, input);
    expect(status).toBe(1);
    expect(stderr).toContain(cause);
    expect(stderr).toMatch(/Sent 2 records.* --skip 2\./);
    await output(`produce ${topic} --format json --skip 2`, "1\n\n2\n3\n4\n");

    expect((await cluster.readAll(topic)).map(({ value }) => value)).toEqual([1, 2, 3, 4]);
  },
);

test("Ctrl-C ends produce with an account of what was sent", async () => {
  await cluster.createTopic("interrupted");
  const run = start("produce interrupted");
  run.child.stdin.write("a\nb\nhalf of a li");
  await waitFor("the lines", async () => (await cluster.readAll("interrupted")).length === 2);

  run.child.kill("SIGINT");

  expect(await run.ended).toBe(1);
  expect(run.stderr).toContain("Sent 2 records");
  expect(await cluster.readAll("interrupted")).toHaveLength(2);
});

test.each(["", " --group piped"])("consume%s ends quietly when its reader does", async (flags) => {
  await cluster.createTopic("long");
  await output("produce long", numbers(30_000));
  const run = start(`consume long${flags}`);

  run.child.stdout.once("data", () => run.child.stdout.destroy());

  expect([await run.ended, run.stderr]).toEqual([0, ""]);
  if (flags) expect((await cluster.ok("GET", "/v1/groups/piped")).members).toEqual([]);
});

// Elsewhere, consume ends only with the next record.
(process.platform === "linux" ? test : test.skip).each(["", "--group quiet"])(
  "consume %s | head ends though no further record comes",
  async (flags) => {
    const topic = `idle-${flags.length}`;
    await cluster.createTopic(topic, { partitions: 1 });
    await cluster.ok("POST", `/v1/topics/${topic}/records`, [{ value: "a" }, { value: "b" }]);

    const result = await pipeline(`millrace consume ${topic} --values ${flags} | head -n 1`);

    expect(result).toEqual([0, "a\n", ""]);
    if (flags) expect(await lagOf("quiet")).toBe(2);
  },
);

describe("a group", () => {
  beforeAll(async () => {
    await cluster.createTopic("jobs", { partitions: 1 });
    await cluster.ok(
      "POST",
      "/v1/topics/jobs/records",
      range(5).map((value) => ({ value })),
    );
  });

  (process.platform === "linux" ? test : test.skip)(
    "commits what a pipe's reader took, and nothing if it took none",
    async () => {
      const consume = "millrace consume jobs --values --until-end --group";
      const afterTheWrite = "until read -t 0; do sleep 0.05; done; sleep 0.5";

      await Promise.all([
        pipeline(`${consume} refused | { ${afterTheWrite}; millrace produce missing; }`),
        pipeline(`${consume} taken | { ${afterTheWrite}; cat; }`),
      ]);

      expect([await lagOf("refused"), await lagOf("taken")]).toEqual([5, 0]);
    },
  );

  test("commits each batch that --exec succeeds with, and stops at one that it fails", async () => {
    const consume = "millrace consume jobs --group exec --values --until-end --max-records 2";

    const failed = await pipeline(`${consume} --exec 'read a; echo $a; cat; test $a != 2'`);

    expect(failed).toEqual([1, "0\n1\n2\n3\n", expect.stringContaining("exited with 1")]);
    expect(await pipeline(`${consume} --exec cat`)).toEqual([0, "2\n3\n4\n", ""]);
    expect(await lagOf("exec")).toBe(0);
  });
});

test("a table's rows go in as objects, and only once with an id", async () => {
  await cluster.createTopic("people", { partitions: 1 });
  const rows = 'id;name\r\n7;"Ada\nL."\r\n;\r\n8;Zo\xeb\r\n7;again\r\n';
  fs.writeFileSync(join(cluster.dataDir, "People.CSV"), rows, "latin1");

  await output("produce people People.CSV --key-field id --id-field id --encoding latin1");

  expect(await cluster.readAll("people")).toMatchObject([
    { key: "7", value: { id: "7", name: "Ada\nL." } },
    { key: "8", value: { id: "8", name: "Zoë" } },
  ]);
});

test("a NUL late in the first MiB keeps all of a file from being sent", async () => {
  await cluster.createTopic("binary");
  fs.writeFileSync(join(cluster.dataDir, "late.bin"), `${"line\n".repeat(200_000)}\0`);

  const { stderr } = await millrace("produce binary late.bin");

  expect(stderr).toMatch(/Line 200001: there is a NUL.* Nothing was sent/);
  expect(await cluster.readAll("binary")).toEqual([]);
});

test("a copy into a table keeps its keys for ever, and moves one only on request", async () => {
  await cluster.createTopic("log", { retentionBytes: 1e9 });
  const pinned = range(3).map((partition) => ({ key: "k", value: "v", partition }));
  await cluster.ok("POST", "/v1/topics/log/records", pinned);

  expect((await millrace("topics copy log table --compact")).stderr).toContain("--repartition");
  await output("topics copy log table --compact --repartition");

  const table = await cluster.ok("GET", "/v1/topics/table");
  expect(table).toMatchObject({ compact: true, retentionMs: null, retentionBytes: null });
  const places = (await cluster.readAll("table")).map(({ partition }) => partition);
  expect(places).toEqual(Array(3).fill(places[0]));
});

test("a terminal is asked before anything is deleted", async () => {
  await cluster.createTopic("doomed");
  await cluster.ok("POST", "/v1/topics/doomed/records", { partition: 0, value: 1 });
  await cluster.ok("POST", "/v1/groups/doomed/poll", { topics: ["doomed"], waitMs: 0 });
  const typing = join(cluster.dataDir, "typing.cjs");
  fs.writeFileSync(typing, "process.stdin.isTTY = true;");
  const answer = (text, command) =>
    pipeline(`echo ${text} | NODE_OPTIONS='-r ${typing}' millrace ${command}`);
  const commands = [
    "topics delete doomed",
    "groups delete doomed",
    "topics update doomed --retention-ms 7",
    "topics truncate doomed --before latest",
  ];

  for (const declined of await Promise.all(commands.map((command) => answer("", command)))) {
    expect(declined).toEqual([1, "", expect.stringMatching(/"doomed".*\[y\/N\]/)]);
  }
  expect(await cluster.ok("GET", "/v1/topics/doomed")).toMatchObject({ retentionMs: 604_800_000 });

  expect(await cluster.readAll("doomed")).toHaveLength(1);

  await answer("y", "topics truncate doomed --partition 0 --offset 1");
  expect(await cluster.readAll("doomed")).toEqual([]);
  await answer("n", "groups delete doomed --yes");
  await answer("y", "topics delete doomed");
  for (const kind of ["groups", "topics"]) {
    expect((await cluster.call("GET", `/v1/${kind}/doomed`)).status).toBe(404);
  }
});

test("JSON with no --format is sent as text with a warning, or refused if it spans lines", async () => {
  await cluster.createTopic("guessed");

  const spanning = await millrace("produce guessed", '\n{\r\n  "a": 1\r\n}\r\n');
  const single = await millrace("produce guessed", '{"a": 1}\n');

  expect(spanning.status).toBe(1);
  expect(spanning.stderr).toMatch(/Line 2: .*--format json.* Nothing was sent/);
  expect(single).toMatchObject({ status: 0, stderr: expect.stringContaining("--format json") });
  expect(await cluster.readAll("guessed")).toMatchObject([{ value: '{"a": 1}' }]);
});

test("a terminal gets no control character from a value", async () => {
  await cluster.createTopic("escapes");
  await cluster.ok("POST", "/v1/topics/escapes/records", [
    { value: "\x1b[2J\u009b" },
    { value: ["\u009b"] },
    { valueBase64: "Gwc=" },
  ]);
  const asTerminal = join(cluster.dataDir, "as-terminal.cjs");
  fs.writeFileSync(asTerminal, "process.stdout.isTTY = true;");
  const program = ["-r", asTerminal, PROGRAM, "--url", cluster.url, "--key", cluster.key];

  const shown = execFileSync(process.execPath, [
    ...program,
    "consume",
    "escapes",
    "--until-end",
    "--values",
  ]);

  expect(String(shown)).toBe('\\u001b[2J\\u009b\n["\\u009b"]\n\\u001b\\u0007\n');
});

test("a terminal shows Kafka's configs, groups and transactions, with their ids as text", async () => {
  const brokers = cluster.brokers.map((broker) => ({ ...broker, alive: true }));
  const connect = ({ kafkaAddress }) =>
    KafkaClient.connect(nodeNetwork, kafkaAddress, { key: cluster.key });
  const kafka = new Kafka({ brokers, kafka: connect } as never);
  await adminOn(await kafka.on()).create("tills", {
    numPartitions: 1,
    configs: { "flush.ms": "5" },
  });
  await kafka.commit("eu/till 7?", "tills", 0);
  const producer = await kafka.initProducer("day\x1b[2J");
  await kafka.produce("tills", ["v"], { producer, via: await cluster.leaderOf("tills", 0) });
  const asTerminal = join(cluster.dataDir, "as-terminal.cjs");
  fs.writeFileSync(asTerminal, "process.stdout.isTTY = true;");
  const program = ["-r", asTerminal, PROGRAM, "--url", cluster.url, "--key", cluster.key];
  const shown = (...words) => String(execFileSync(process.execPath, [...program, ...words]));

  expect(shown("topics", "describe", "tills")).toMatch(/flush\.ms +│ 5 /);
  expect(shown("transactions", "list")).toMatch(/day\\u001b\[2J .* open .* tills /);
  expect(shown("groups", "describe", "eu/till 7?")).toMatch(/held by transaction.*day\\u001b\[2J/s);
});

test("a group goes on where it stopped, and can be sought", async () => {
  await cluster.createTopic("shared", { partitions: 1 });
  await cluster.ok(
    "POST",
    "/v1/topics/shared/records",
    range(5).map((value) => ({ value })),
  );

  expect(await output("consume shared --group g --values --limit 2")).toBe("0\n1\n");
  expect(parsed(await output("groups describe g"))).toMatchObject([{ lag: 3, members: [] }]);
  await output("groups seek g shared --partition 0 --offset 1");
  expect(await output("consume shared --group g --values --until-end")).toBe("1\n2\n3\n4\n");
});

test("a subscription is made with its flags, and its dead letters are redriven", async () => {
  await cluster.createTopic("jobs", { partitions: 1 });
  await cluster.ok("POST", "/v1/topics/jobs/records", { value: 1 });
  const [made] = parsed(
    await output("subscriptions create jobs jobs --lease 2m --first-backoff 5s"),
  );
  const [{ receipt }] = (await cluster.ok("POST", "/v1/subscriptions/jobs/receive", {})).records;
  await cluster.ok("POST", "/v1/subscriptions/jobs/settle", { reject: [{ receipt }] });
  await waitFor("the letter", async () => (await cluster.ok("GET", "/v1/subscriptions/jobs")).dead);

  expect(made).toMatchObject({
    leaseMs: 120_000,
    backoff: { firstMs: 5000, mostMs: 900_000 },
    deadLetter: "jobs.dead",
  });
  expect(parsed(await output("subscriptions redrive jobs"))).toEqual([{ count: 1 }]);
  expect(parsed(await output("subscriptions update jobs --no-dead-letter"))).toMatchObject([
    { deadLetter: null, leaseMs: 120_000 },
  ]);
});

test("settings are typed with their units, and a schema comes from a file", async () => {
  const file = join(cluster.dataDir, "order.json");
  fs.writeFileSync(file, '\ufeff{\r\n  "required": ["total"]\r\n}\r\n', "utf16le");
  const flags = "--retention 30d --segment-size 8MiB --replicas 1 --schema order.json";

  expect(parsed(await output(`topics create typed ${flags}`))).toMatchObject([
    { retentionMs: 30 * 86_400_000, segmentBytes: 8 << 20, schema: { required: ["total"] } },
  ]);
  const changes = "--replicas 3 --retention none --schema none";
  expect(parsed(await output(`topics update typed ${changes}`))).toMatchObject([
    { replicas: 3, minInSync: 2, retentionMs: null, schema: null },
  ]);
});

test("a range of time is exported, and a new group starts at a timestamp", async () => {
  await cluster.createTopic("timed", { partitions: 1 });
  for (const year of [2020, 2021, 2022]) {
    const record = { value: year, headers: { year: `y${year}` }, timestamp: Date.UTC(year) };
    await cluster.ok("POST", "/v1/topics/timed/records", record);
    await sleep(2);
  }
  const [, , last] = await cluster.readAll("timed");

  expect(await output(`consume timed --until ${last.appendedAt} --header year`)).toBe(
    "y2020\ny2021\n",
  );
  expect(parsed(await output("groups seek moved timed --timestamp 2021-01-01"))).toMatchObject([
    { created: true, offsets: [{ offset: 1 }] },
  ]);
});

test("a key allows what it was granted and no more", async () => {
  await cluster.createTopic("guarded");
  const [{ id, key }] = parsed(
    await output("keys create checkout --produce guard* --expires-in 1h"),
  );

  await output(`produce guarded --key ${key} --record-key c-17`, "a\n");
  expect(await cluster.readAll("guarded")).toMatchObject([{ key: "c-17", value: "a" }]);
  expect((await millrace(`consume guarded --key ${key}`)).stderr).toContain("(forbidden)");
  await output(`keys revoke ${id}`);
  expect(await output("keys list")).not.toContain(id);
});

test("bench reads back what it wrote, and leaves no topic", async () => {
  const [result] = parsed(await output("bench --records 5000"));

  expect(result).toMatchObject({ records: 5000, readBack: 5000, direct: true });
  const names = parsed(await output("topics list")).map(({ name }) => name);
  expect(names.filter((name) => name.startsWith("bench-"))).toEqual([]);
});

test.each([
  ["produce missing", "topic_not_found"],
  ["topics copy original copy", 'records that no copy of "original" accounts for'],
  ["topics copy original twin --partitions 2", '"partitions" is 3'],
  ["produce intact --key c-17", "--record-key"],
  ["produce intact --encoding klingon", "--encoding takes a name"],
  ["groups seek g shared --to 1767225600", "looks like seconds"],
  ["topics update intact --retention 30", "with its unit"],
  ["produce intact nowhere.json", "Cannot read nowhere.json"],
  ["consume intact --from \x1b[2J", "invalid_request"],
  ["consume intact --limit \x1b[2J", "Give a whole number"],
])("%j fails and says why", async (command, why) => {
  const { status, stdout, stderr } = await millrace(command);

  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain(why);
  expect(stderr).not.toContain("\x1b");
});
