// Ten times a broker's disk goes in and comes back, and brokers are replaced along the way.
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Millrace } from "../../lib/exports/node.ts";
import { type Cluster, peakResidentBytes, startCluster, waitFor } from "../processes/harness.ts";
import { type Figure, none, percentile, type Scenario } from "./scenario.ts";
import { countFaults, Filler, PARTITIONS } from "./tier-records.ts";
import { tailDelaysMs } from "./tier-tail.ts";

const TOPIC = "history";
/** What each replacement finds untiered, as a share of the disk. It must copy that much. */
const TAIL_SHARE = 0.1;
const WARM_UP_MS = 5000;
const LIMIT_MS = 300_000;

export const tierVolume: Scenario = async ({ megabytes = 10_000, trials = 3, seconds = 20 }) => {
  const diskMegabytes = megabytes / 10;
  const diskLimitBytes = Math.round(diskMegabytes * 1e6);
  await using cluster = await startCluster({ diskLimitBytes, restartDelayMs: 0 });
  await cluster.createTopic(TOPIC, { partitions: PARTITIONS });
  await cluster.createTopic("tail", { partitions: PARTITIONS });
  await using client = new Millrace({
    url: cluster.brokers.map(({ url }) => url),
    compression: "none",
  });
  const filler = new Filler(client.topic(TOPIC));
  const figures: Figure[] = [];
  let peakBytes = 0;
  const notePeak = () => {
    peakBytes = Math.max(peakBytes, ...cluster.brokers.map(({ pid }) => peakResidentBytes(pid)));
  };

  const replacementsMs = [];
  for (const stored of [diskMegabytes, megabytes]) {
    const toWrite = stored - filler.megabytes;
    const value = toWrite / ((await durationMs(() => filler.write(toWrite))) / 1000);
    figures.push({ what: `writing up to ${stored} MB`, value, unit: "MB/s" });
    const samplesMs = [];
    while (samplesMs.length < trials) {
      await tierEverything(cluster);
      await filler.write(diskMegabytes * TAIL_SHARE);
      notePeak();
      samplesMs.push(await durationMs(() => replaceBroker(cluster, samplesMs.length % 3)));
    }
    replacementsMs.push(percentile(samplesMs, 50));
    for (const [name, percent] of Object.entries({ median: 50, worst: 100 })) {
      const what = `replacing a broker with ${stored} MB stored, ${name}`;
      figures.push({ what, value: percentile(samplesMs, percent), unit: "ms" });
    }
  }
  const growth = replacementsMs[1] / replacementsMs[0];
  figures.push({ what: "the later median over the earlier", value: growth, unit: "x", under: 1.5 });

  await tierEverything(cluster);
  figures.push(...(await replayBesideTail(cluster, client, filler, seconds * 1000)));
  notePeak();
  return [
    ...figures,
    { what: "peak resident memory of any broker", value: peakBytes / 1e6, unit: "MB", under: 400 },
    none("errors logged", cluster.errorLines().split("\n").length - 1),
  ];
};

/** With no writes to give way to. */
export const bucketReplay: Scenario = async ({ megabytes = 1000, trials = 3 }) => {
  await using cluster = await startCluster({});
  await cluster.createTopic(TOPIC, { partitions: PARTITIONS, localRetentionMs: 0 });
  await using client = new Millrace({
    url: cluster.brokers.map(({ url }) => url),
    compression: "none",
  });
  const filler = new Filler(client.topic(TOPIC));
  await filler.write(megabytes);
  await tierEverything(cluster);
  const isEvicted = async () =>
    (await cluster.ok("GET", `/v1/topics/${TOPIC}`)).status.every(
      (one) => one.localStartOffset === one.endOffset,
    );
  await waitFor("the evictions", isEvicted, LIMIT_MS);
  let faults = 0;
  const timesMs = [];
  while (timesMs.length < trials) {
    timesMs.push(
      await durationMs(
        async () => (faults += await countFaults(client.topic(TOPIC), filler.count)),
      ),
    );
  }
  return [
    {
      what: `replay, median of ${trials}`,
      value: megabytes / (percentile(timesMs, 50) / 1000),
      unit: "MB/s",
    },
    none("records missing, misplaced or changed", faults),
  ];
};

async function replayBesideTail(
  cluster: Cluster,
  client: Millrace,
  filler: Filler,
  calmMs: number,
) {
  const tail = client.topic<number>("tail");
  let [faults, replayMs] = [0, 0];
  await tailDelaysMs(tail, () => sleep(WARM_UP_MS));
  const before = await tailDelaysMs(tail, () => sleep(calmMs));
  const during = await tailDelaysMs(tail, async () => {
    replayMs = await durationMs(async () => (faults = await replay(cluster, filler.count)));
  });
  const calm = [...before, ...(await tailDelaysMs(tail, () => sleep(calmMs)))];
  const slowdown = percentile(during, 99) / percentile(calm, 99);
  return [
    { what: "read back", value: filler.megabytes, unit: "MB" },
    { what: "replay", value: filler.megabytes / (replayMs / 1000), unit: "MB/s" },
    none("records missing, misplaced or changed", faults),
    ...[50, 99].flatMap((percent) => [
      { what: `tail p${percent} without a replay`, value: percentile(calm, percent), unit: "ms" },
      { what: `tail p${percent} during it`, value: percentile(during, percent), unit: "ms" },
    ]),
    { what: "p99 during over p99 without", value: slowdown, unit: "x", under: 2 },
  ];
}

/** Gives the number of faulty records. */
async function replay({ brokers }: Cluster, count: number): Promise<number> {
  const script = fileURLToPath(new URL("tier-replay.ts", import.meta.url));
  const flags = [...process.execArgv, script, TOPIC, `${count}`, ...brokers.map(({ url }) => url)];
  // It stands for a program on another machine. At equal priority, its own garbage collection
  // takes the cores from the brokers and from the tail reader, which no broker could prevent.
  const { stdout } = await promisify(execFile)("nice", ["-n", "19", process.execPath, ...flags]);
  return Number.parseInt(stdout);
}

/** From its death to its successor's being in sync everywhere. */
async function replaceBroker(cluster: Cluster, index: number): Promise<void> {
  await cluster.wipe(cluster.brokers[index]);
  await cluster.waitUntilWhole(LIMIT_MS);
}

async function tierEverything(cluster: Cluster): Promise<void> {
  const path = `/v1/topics/${TOPIC}`;
  const { segmentMs } = await cluster.ok("GET", path);
  await cluster.ok("PATCH", path, { segmentMs: 1000 });
  const isTiered = async () =>
    (await cluster.ok("GET", path)).status.every(
      ({ tieredOffset, endOffset }) => endOffset !== null && tieredOffset === endOffset,
    );
  await waitFor("the uploads", isTiered, LIMIT_MS);
  await cluster.ok("PATCH", path, { segmentMs });
}

async function durationMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
