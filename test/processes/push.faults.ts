import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { groupBy, range } from "#core/runtime/collections.ts";
import { startCluster as startTestCluster } from "../../lib/exports/testing.ts";
import { serve } from "../infra/account.ts";
import { runMillrace, startCluster, waitFor } from "./harness.ts";
import { ROOT } from "./processes.ts";

jest.setTimeout(240_000);

const flagsFor = (files: object) =>
  Object.entries(files).map(
    ([name, file]) => `--function=${name}=${ROOT}/test/processes/handlers/${file}`,
  );

test("middy's and Powertools' handlers lose nothing and keep order, while they misbehave and brokers die", async () => {
  const files = {
    middy: "middy.js",
    tools: "powertools.js",
    fifo: "powertools.js#fifo",
    plain: "plain.js",
  };
  const names = Object.keys(files);
  const dataDir = fs.mkdtempSync(join(tmpdir(), "millrace-push-"));
  const LEDGER = join(dataDir, "ledger");
  await using cluster = await startCluster({
    ...{ dataDir, restartDelayMs: 200, env: { LEDGER } },
    flags: [...flagsFor(files), "--function-timeout=1s"],
  });
  await cluster.createTopic("orders", { partitions: 3 });
  for (const name of names) {
    const settings = {
      maxAttempts: 4,
      backoff: { firstMs: 20 },
      push: { lambda: name, concurrency: 3 },
    };
    await cluster.ok("POST", "/v1/subscriptions", { name, topic: "orders", ...settings });
  }
  const troubles = {
    13: "throw",
    47: "hang",
    90: "spin",
    121: "exit",
    170: "poison",
    200: "throw",
  };
  const records = range(300).map((count) => {
    return { key: count % 20, value: { count, trouble: troubles[count] }, dedupeId: count };
  });
  const statuses = () =>
    Promise.all(names.map((name) => cluster.ok("GET", `/v1/subscriptions/${name}`)));

  for (const half of [records.slice(0, 150), records.slice(150)]) {
    await cluster.ok("POST", "/v1/topics/orders/records", half);
    const busy = await waitFor("an invocation", async () =>
      (await statuses()).find(({ invocations }) => invocations.open > 0),
    );
    await cluster.kill(cluster.brokers.find(({ id }) => id === busy.dispatcher));
    await cluster.waitUntilWhole();
  }
  await waitFor(
    "all are settled",
    async () => (await statuses()).every(({ backlog }) => backlog === 0),
    180_000,
  );

  const lines = fs
    .readFileSync(LEDGER, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  for (const counts of groupBy(lines, ([name, key]) => `${name} ${key}`).values()) {
    expect(counts).toEqual(counts.toSorted((one, other) => one[2] - other[2]));
  }
  for (const name of names) {
    const booked = new Set(lines.flatMap(([by, , count]) => (by === name ? count : [])));
    const dead = (await cluster.readAll(`${name}.dead`)).map(({ value }) => value.count);
    expect([name, range(300).filter((count) => !booked.has(count)), dead]).toEqual([
      name,
      [170],
      [170],
    ]);
  }
  await cluster.stop();
  fs.rmSync(dataDir, { recursive: true });
});

test("a function that feeds itself is stopped, and its lines are shown", async () => {
  await using cluster = await startCluster({
    brokers: 1,
    flags: flagsFor({ loop: "plain.js#feedItself" }),
  });
  await cluster.createTopic("loop", { replicas: 1, compression: "gzip" });
  const flags = ["--push", "loop", "--max-attempts", "1", "--url", cluster.url];
  expect(await runMillrace(["subscriptions", "create", "loop", "loop", ...flags]).ended).toBe(0);
  await cluster.ok("POST", "/v1/topics/loop/records", { value: "first" });

  const [letter] = await waitFor("the letter", async () => {
    const letters = await cluster.readAll("loop.dead");
    return letters.length > 0 && letters;
  });
  expect(JSON.stringify(letter.headers)).toContain("RecursiveInvocationException");
  expect(cluster.dev.stderr.match(/^loop \| once more$/gm)).toHaveLength(16);
});

test("a test's cluster takes a handler, and says how to add a function that it lacks", async () => {
  const bodies = [];
  const billing = ({ Records }) => void bodies.push(...Records.map(({ body }) => body));
  await using cluster = await startTestCluster({
    brokers: 1,
    topics: { orders: {} },
    functions: { billing },
  });
  const { client } = cluster;
  for (const name of ["billing", "other"]) {
    await client.subscriptions.create(name, { topic: "orders", push: { lambda: name } });
  }
  await client.topic("orders").send({ value: "first" });

  await waitFor("the push", () => bodies.length > 0);
  const problem = await waitFor(
    "the problem",
    async () => (await client.subscription("other").describe()).problem,
  );
  expect([bodies, problem.message]).toEqual([
    ["first"],
    expect.stringContaining("--function other="),
  ]);
});

test("another stand-in's throttles, refusals and outages are no attempts", async () => {
  const refusals = [
    [429, "TooManyRequestsException", "function_throttled"],
    [403, "AccessDeniedException", "function_forbidden"],
    [404, "ResourceNotFoundException", "function_not_found"],
    [500, "ServiceException", "lambda_unavailable"],
    [0, "", "invocation_lost"],
  ];
  const [cleanup, calls] = [[], new Set()];
  let refusal;
  const lambdaEndpoint = await serve(cleanup, ({ method, url }, body, response) => {
    calls.add(`${method} ${url} ${JSON.parse(body).Records[0].attributes.ApproximateReceiveCount}`);
    const [status = 200, type = ""] = refusal ?? [];
    if (status === 0) response.destroy();
    else response.writeHead(status, { "x-amzn-errortype": type }).end("{}");
  });
  await using cluster = await startCluster({ brokers: 1, lambdaEndpoint });
  await cluster.createTopic("orders", { replicas: 1 });
  const settings = { maxAttempts: 1, leaseMs: 1000, push: { lambda: "billing:live" } };
  await cluster.ok("POST", "/v1/subscriptions", { name: "billing", topic: "orders", ...settings });
  const status = () => cluster.ok("GET", "/v1/subscriptions/billing");

  for (const next of refusals) {
    refusal = next;
    await cluster.ok("POST", "/v1/topics/orders/records", { value: 1 });
    await waitFor(next[2], async () => (await status()).problem?.code === next[2]);
    refusal = undefined;
    await waitFor("the push", async () => (await status()).backlog === 0);
  }
  cleanup.forEach((step) => step());
  expect([...calls]).toEqual(["POST /2015-03-31/functions/billing%3Alive/invocations 1"]);
  expect((await status()).dead).toBe(0);
});

test.each([
  ["billing", "Give both"],
  ["billing=./nowhere.mjs", "has no file"],
  [`billing=${ROOT}/test/processes/handlers/ledger.js`, 'exports no function "handler"'],
])("--function %s is refused", async (value, reason) => {
  const starting = startCluster({ brokers: 1, flags: [`--function=${value}`] });
  await expect(starting).rejects.toThrow(reason);
});
