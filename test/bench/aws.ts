// What decides a cluster's bill and its safety on AWS: zones, cores, TLS and quotas.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { range } from "#core/runtime/collections.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { withCluster } from "../chaos/with-cluster.ts";
import { startCluster, type TestCluster } from "../../lib/exports/testing.ts";
import { crossingsOf, type Traffic } from "../sim/zone-traffic.ts";
import { Values } from "./peers/records.ts";
import { cpuSeconds, threadSeconds } from "./peers/usage.ts";
import { type Figure, percentile, type Scenario } from "./scenario.ts";

const ZONE = "zone-b";
const TRAFFIC: Record<string, Traffic> = {
  "no zone": {},
  "with zone": { zone: ZONE },
  "with zone, on six brokers": { zone: ZONE, brokers: 6 },
  "keyless, with keylessInZone": { zone: ZONE, isKeyless: true, keylessInZone: true },
  "no zone, compressed": { compression: "auto" },
  "with zone, compressed": { zone: ZONE, compression: "auto" },
};

export const zoneTraffic: Scenario = async () => {
  const figures = [];
  for (const [what, traffic] of Object.entries(TRAFFIC)) {
    figures.push({
      what,
      value: 100 * (await crossingsOf(traffic)),
      unit: "bytes across zones for 100 written",
    });
  }
  return figures;
};

/** Writes records of 1 KB straight to the leaders, at full speed and then one at a time. */
async function produceTo({ dataDir, ca }: TestCluster, megabytes: number) {
  const { brokers } = JSON.parse(fs.readFileSync(`${dataDir}/cluster.json`, "utf8"));
  const pids = brokers.map(({ pid }) => pid);
  const mainSeconds = () => threadSeconds(pids.map((pid) => ({ pid, id: pid })));
  await using queue = new Millrace({ url: brokers.map(({ url }) => url), ca, compression: "none" });
  const values = Values.of(1000);
  function* records() {
    for (let number = 0; number < 1000 * megabytes; number++) yield { value: values.bytes(number) };
  }
  const [startMs, cpuBefore, mainBefore] = [performance.now(), cpuSeconds(pids), mainSeconds()];
  await queue.topic("orders").sendAll(records());
  const rate = (1000 * megabytes) / (performance.now() - startMs);
  const cpu = cpuSeconds(pids) - cpuBefore;
  const mainShare = (100 * (mainSeconds() - mainBefore)) / cpu;
  const latenciesMs = [];
  while (latenciesMs.length < 300) {
    const sentMs = performance.now();
    await queue.topic("orders").send({ value: values.bytes(0) });
    latenciesMs.push(performance.now() - sentMs);
  }
  return { rate, cpu: (1000 * cpu) / megabytes, mainShare, latencyMs: percentile(latenciesMs, 50) };
}

/** The two clusters take turns, since a machine's speed drifts. The first turn warms up. */
export const tlsCost: Scenario = async ({ trials = 3, megabytes = 200 }) => {
  const topics = { orders: { partitions: 6 } };
  await using plain = await startCluster({ topics });
  await using secure = await startCluster({ topics, tls: true });
  const sides = [
    { name: "plain", cluster: plain, runs: [] },
    { name: "TLS", cluster: secure, runs: [] },
  ];
  for (let turn = 0; turn <= trials; turn++) {
    for (const { cluster, runs } of sides) runs.push(await produceTo(cluster, megabytes));
  }
  return sides.flatMap(({ name, runs }): Figure[] => {
    const median = (field: string) =>
      percentile(
        runs.slice(1).map((run) => run[field]),
        50,
      );
    return [
      { what: `${name}: produce`, value: median("rate"), unit: "MB/s" },
      { what: `${name}: the brokers' CPU`, value: median("cpu"), unit: "s for a GB" },
      { what: `${name}: of that, on their main threads`, value: median("mainShare"), unit: "%" },
      { what: `${name}: one record, p50`, value: median("latencyMs"), unit: "ms" },
    ];
  });
};

const QUOTA_BYTES = 1_000_000;
const REQUEST_BYTES = 50_000;

/** A tenant that heeds no `Retry-After`, beside one that writes a small record every 10 ms. */
export const noisyTenant: Scenario = ({ trials = 3, seconds = 5 }) =>
  withCluster({ auth: true }, async (cluster) => {
    for (const name of ["quiet", "noisy"]) await cluster.createTopic(name);
    const { key } = await cluster.ok("POST", "/v1/keys", {
      ...{ name: "noisy", grants: [{ action: "produce", topics: ["noisy"] }] },
      quota: { writeBytesPerSecond: QUOTA_BYTES },
    });
    const urls = cluster.brokers.map(({ url }) => url);
    await using queue = new Millrace({ url: urls, key: cluster.key });
    const body = Buffer.from(JSON.stringify({ value: "v".repeat(REQUEST_BYTES) }));

    async function measure(times: number) {
      const [startMs, latenciesMs, answers] = [performance.now(), [], []];
      const elapsedSeconds = () => (performance.now() - startMs) / 1000;
      const noise = setInterval(() => {
        while (answers.length * REQUEST_BYTES < times * QUOTA_BYTES * elapsedSeconds()) {
          answers.push(post(`${urls[answers.length % 3]}/v1/topics/noisy/records`, key, body));
        }
      }, 2);
      while (elapsedSeconds() < seconds) {
        const sentMs = performance.now();
        await queue.topic("quiet").send({ value: 1 });
        latenciesMs.push(performance.now() - sentMs);
        await sleep(10);
      }
      clearInterval(noise);
      return {
        latenciesMs,
        passedCount: (await Promise.all(answers)).filter((status) => status === 200).length,
      };
    }

    const runs = { 0: [], 1: [], 10: [] };
    await measure(10);
    for (const times of range(trials).flatMap(() => [0, 1, 10]))
      runs[times].push(await measure(times));
    const p99 = (times: number) =>
      percentile(
        runs[times].flatMap(({ latenciesMs }) => latenciesMs),
        99,
      );
    const passedBytes =
      REQUEST_BYTES *
      percentile(
        runs[10].map(({ passedCount }) => passedCount),
        50,
      );
    return [
      { what: "the quiet tenant's p99, alone", value: p99(0), unit: "ms" },
      { what: "beside one at its quota", value: p99(1), unit: "ms" },
      { what: "beside one at ten times its quota", value: p99(10), unit: "ms" },
      { what: "that, against alone", value: (100 * p99(10)) / p99(0), unit: "%", under: 200 },
      {
        what: "what the noisy one got through",
        value: (100 * passedBytes) / seconds / QUOTA_BYTES,
        unit: "% of its quota",
      },
    ];
  });

const transport = createHttpTransport();

async function post(url: string, key: string, body: Uint8Array): Promise<number> {
  const { origin, pathname: target } = new URL(url);
  const headers = { authorization: `Bearer ${key}` };
  return (await transport(origin, { method: "POST", target, headers, body })).status;
}
