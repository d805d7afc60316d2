// Keeps a real local cluster busy with every feature, checks the data, and fails unless memory and
// handles stay flat. docs/testing.md explains.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { MIB } from "#core/protocol/limits.ts";
import { parseDurationMs, parseSeed } from "../chaos/flags.ts";
import { send } from "../chaos/plain-http.ts";
import { withCluster } from "../chaos/with-cluster.ts";
import { type Footprint, Footprints, pidsOf } from "../processes/footprints.ts";
import type { Cluster } from "../processes/harness.ts";
import { SeededRandom } from "../sim/runtime/random.ts";
import { Compacted } from "./compacted.ts";
import { Expiring } from "./expiring.ts";
import { trendsOf } from "./flatness.ts";
import { Orders, PUSHING } from "./orders.ts";
import { runRound } from "./rounds.ts";

const ROUND_LOAD_MS = 15_000;
/** Two for each third of the run. */
const LEAST_ROUNDS = 6;
const MAINTENANCE_INTERVAL_MS = 5000;

const inMib = (bytes: number) => (bytes / MIB).toFixed(1);

/** What Prometheus and an open console would ask. */
async function watch({ url, key, brokers }: Cluster, signal: AbortSignal): Promise<void> {
  const paths = ["/", "/v1/cluster", "/v1/throughput", "/v1/topics", "/v1/groups"];
  const urls = [
    ...brokers.map((broker) => `${broker.url}/metrics`),
    ...paths.map((path) => url + path),
  ];
  for (let turn = 0; !signal.aborted; await sleep(250)) {
    const asked = urls[turn++ % urls.length];
    const { status, text } = await send("GET", asked, undefined, { key });
    assert(status === 200, `${asked} gave ${status} ${text}`);
  }
}

async function soak(cluster: Cluster, footprints: Footprints, seed: number, durationMs: number) {
  const random = new SeededRandom(seed);
  const [expiring, compacted] = [new Expiring(cluster), new Compacted(cluster)];
  const orders = new Orders(cluster);
  await Promise.all([expiring.create(), compacted.create(), orders.create()]);
  const [writing, reading] = [new AbortController(), new AbortController()];
  const writers = Promise.all(
    [expiring, compacted, orders].map((one) => one.write(writing.signal)),
  );
  const readers = Promise.all([
    compacted.copy(reading.signal),
    orders.read(reading.signal),
    watch(cluster, reading.signal),
  ]);

  const pids = Object.entries(pidsOf(cluster));
  const samples = new Map(pids.map(([name]) => [name, [] as Footprint[]]));
  const runRounds = async () => {
    const endMs = performance.now() + durationMs;
    console.log("After each round, for each process: MiB held / MiB resident / handles.");
    for (let round = 1; round <= LEAST_ROUNDS || performance.now() < endMs; round++) {
      const count = await runRound(cluster, `round-${round}`, random.fork(), ROUND_LOAD_MS);
      await expiring.replay();
      await expiring.browse();
      const figures = [];
      for (const [name, pid] of pids) {
        const now = await footprints.of(pid);
        samples.get(name).push(now);
        figures.push(`${name} ${inMib(now.heldBytes)}/${inMib(now.residentBytes)}/${now.handles}`);
      }
      console.log(`round ${round}, ${count} records: ${figures.join("  ")}`);
    }
    writing.abort();
    await writers;
    console.log(await expiring.audit(), await compacted.audit(), await orders.audit());
    reading.abort();
  };
  await Promise.all([runRounds(), writers, readers]);
  await compacted.close();
  judge(samples);
}

function judge(samples: ReadonlyMap<string, Footprint[]>): void {
  const table = {};
  const growing = [];
  for (const [name, series] of samples) {
    for (const { measure, before, after, isFlat } of trendsOf(series)) {
      const change = [before, after].map(measure === "handles" ? String : inMib).join(" to ");
      (table[name] ??= {})[measure.replace("Bytes", " MiB")] = change;
      if (!isFlat) growing.push(`${name}: ${measure.replace("Bytes", " MiB")} went from ${change}`);
    }
  }
  console.table(table);
  assert(growing.length === 0, growing.join("\n"));
}

const { seed = randomInt(2 ** 31), duration = 30 * 60_000 } = new Command("npm run soak --")
  .option("--seed <number>", "decides the load (default: random)", parseSeed)
  .option("--duration <time>", "how long it runs, such as 3m (default: 30m)", parseDurationMs)
  .parse()
  .opts();
const command = `npm run soak -- --seed ${seed} --duration ${duration / 1000}s`;
console.log(command);
try {
  using footprints = new Footprints();
  const options = {
    auth: true,
    maintenanceIntervalMs: MAINTENANCE_INTERVAL_MS,
    flags: PUSHING.flags,
    env: { ...footprints.env, ...PUSHING.env },
  };
  await withCluster(options, (cluster) => soak(cluster, footprints, seed, duration));
  console.log("Passed.");
} catch (error) {
  console.error(`${error.message}\nFailed: ${command}`);
  process.exit(1);
}
