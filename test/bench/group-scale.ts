// What many waiting polls, and many groups that commit at once, cost the brokers and the table.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { KIB, MIB } from "#core/protocol/limits.ts";
import { groupBy, range } from "#core/runtime/collections.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import { send } from "../chaos/plain-http.ts";
import { withCluster } from "../chaos/with-cluster.ts";
import { type Cluster, peakResidentBytes, waitFor } from "../processes/harness.ts";
import { none, percentile, type Scenario } from "./scenario.ts";

const env = { NODE_OPTIONS: `--import ${new URL("group-probe.js", import.meta.url)}` };
const PARTITIONS = 4;
const GROUPS = 500;
const JOINS_AT_ONCE = 16;
/** DynamoDB's limit for one partition key. */
const KEY_UNITS_PER_SECOND = 1000;

/** 500 groups of four members each. Every poll waits on the same broker. */
export const waitingPolls: Scenario = ({ seconds = 45 }) =>
  withCluster({ env }, async (cluster) => {
    await cluster.createTopic("orders", { partitions: PARTITIONS });
    const [broker] = cluster.brokers;
    const { url, pid } = broker;
    const heldBeforeBytes = await heldBytesOf(broker);
    const residentBytes = peakResidentBytes(pid);
    const teams = await mapConcurrently(range(GROUPS), JOINS_AT_ONCE, (group) =>
      settle(url, group),
    );

    let received = 0;
    const members = teams.flat().map(async ({ group, cursor }, index) => {
      // Polls that are renewed every 20 seconds do not all end together.
      await sleep(index * 2);
      for (;;) {
        const answer = await call(url, group, "poll", { cursor });
        if (answer.records.length > 0) return received++;
        cursor = answer.cursor;
      }
    });
    const finished = Promise.all(members);
    const startMs = Date.now();
    await Promise.race([finished, sleep(members.length * 2 + seconds * 1000)]);
    const writes = groupWritesSince(cluster, startMs);
    const grownBytes = peakResidentBytes(pid) - residentBytes;
    const heldBytes = (await heldBytesOf(broker)) - heldBeforeBytes;

    assert.equal(received, 0);
    const wokenMs = performance.now();
    await Promise.all([fill(cluster), finished]);
    return [
      { what: "waiting polls", value: received, unit: "on one broker" },
      none("writes to the table for groups", writes.length),
      {
        what: "memory that they and the groups hold",
        value: heldBytes / 1e6,
        unit: "MB",
        under: 100,
      },
      { what: "growth of its peak, with garbage", value: grownBytes / 1e6, unit: "MB", under: 100 },
      { what: "its peak", value: (residentBytes + grownBytes) / MIB, unit: "MiB resident" },
      { what: "a record for each", value: performance.now() - wokenMs, unit: "ms" },
    ];
  });

/** 500 groups of one member each, whose commits are all sent in the same instant. */
export const manyCommits: Scenario = ({ trials = 5 }) =>
  withCluster({ env }, async (cluster) => {
    await cluster.createTopic("orders", { partitions: PARTITIONS });
    const urls = cluster.brokers.map(({ url }) => url);
    const pollAll = (bodyOf: (group: number) => object) =>
      mapConcurrently(range(GROUPS), JOINS_AT_ONCE, (group) =>
        call(urls[group % urls.length], group, "poll", { waitMs: 0, ...bodyOf(group) }),
      );
    let answers = await pollAll(() => ({ topics: ["orders"] }));

    const startMs = Date.now();
    const latenciesMs: number[] = [];
    for (let trial = 0; trial < trials; trial++) {
      await fill(cluster);
      // A poll does not wait for a slow leader, so one may leave some records for the next.
      const counts = range(GROUPS).fill(0);
      do {
        answers = await pollAll((group) => ({ cursor: answers[group].cursor, commit: false }));
        answers.forEach(({ records }, group) => (counts[group] += records.length));
      } while (answers.some(({ lag }) => lag > 0));
      for (const count of counts) assert.equal(count, PARTITIONS);
      const sentMs = performance.now();
      const commits = answers.map(async ({ cursor }, group) => {
        await call(urls[group % urls.length], group, "commit", { cursor });
        latenciesMs.push(performance.now() - sentMs);
      });
      await Promise.all(commits);
    }

    const writes = groupWritesSince(cluster, startMs);
    assert(writes.length >= GROUPS * trials, "The probe has missed writes.");
    const bySecond = groupBy(writes, ({ key, atMs }) => `${key} ${Math.floor(atMs / 1000)}`);
    const units = Array.from(bySecond.values(), (some) =>
      some.reduce((sum, { sizeBytes }) => sum + Math.ceil(sizeBytes / KIB), 0),
    );
    const hottest = { value: Math.max(...units), under: KEY_UNITS_PER_SECOND };
    return [
      { what: "writes", value: writes.length / (GROUPS * trials), unit: "a commit" },
      { what: "partition keys written", value: groupBy(writes, ({ key }) => key).size, unit: "" },
      { what: "largest item", value: Math.max(...writes.map((w) => w.sizeBytes)), unit: "bytes" },
      { what: "hottest key", unit: "write units in a second", ...hottest },
      { what: "median commit", value: percentile(latenciesMs, 50), unit: "ms" },
      { what: "slowest commit", value: percentile(latenciesMs, 100), unit: "ms" },
    ];
  });

/** Joins one member for each partition, and polls until each holds its own. */
async function settle(url: string, group: number) {
  const poll = (body: object) => call(url, group, "poll", { waitMs: 0, ...body });
  const terms = { topics: ["orders"], sessionTimeoutMs: 120_000 };
  let answers = await Promise.all(range(PARTITIONS).map(() => poll(terms)));
  while (answers.some(({ assigned }) => assigned.length !== 1)) {
    answers = await Promise.all(answers.map(({ cursor }) => poll({ cursor })));
  }
  return answers.map(({ cursor }) => ({ group, cursor }));
}

async function call(url: string, group: number, name: string, body: object) {
  const reply = await send("POST", `${url}/v1/groups/group-${group}/${name}`, body);
  assert.equal(reply.status, 200, reply.text);
  return reply.body;
}

async function heldBytesOf({ pid, dataDir }): Promise<number> {
  fs.rmSync(`${dataDir}.held`, { force: true });
  process.kill(pid, "SIGUSR2");
  return waitFor("the broker's report", () => Number(fs.readFileSync(`${dataDir}.held`, "utf8")));
}

function fill(cluster: Cluster) {
  const records = range(PARTITIONS).map((partition) => ({ partition, value: "x" }));
  return cluster.ok("POST", "/v1/topics/orders/records", records);
}

/** The brokers' own heartbeats are left out. */
function groupWritesSince(cluster: Cluster, sinceMs: number) {
  const lines = fs.readFileSync(join(cluster.dataDir, "table.writes"), "utf8").split("\n");
  const writes = lines.slice(0, -1).map((line) => JSON.parse(line));
  const ofGroups = writes.filter(({ key }) => /^(groups|offsets)#/.test(key));
  assert(ofGroups.length >= GROUPS, "The probe has missed the joins.");
  return ofGroups.filter(({ atMs }) => atMs >= sinceMs);
}
