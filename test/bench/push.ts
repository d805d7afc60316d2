// How soon a pushed function gets a record, and how soon a backlog gets its concurrency.
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "#core/runtime/collections.ts";
import type { PushEvent } from "../../lib/exports/node.ts";
import { startCluster, type TestCluster } from "../../lib/exports/testing.ts";
import { waitFor } from "../processes/harness.ts";
import { percentile, type Scenario } from "./scenario.ts";

/** The handler runs in this process, behind the Invoke call, so both ends read one clock. */
async function clusterPushingTo(handler: (event: PushEvent) => unknown): Promise<TestCluster> {
  const functions = { billing: { handler, concurrency: 1000, timeoutMs: 60_000 } };
  const cluster = await startCluster({ topics: { orders: { partitions: 6 } }, functions });
  await cluster.client.subscriptions.create("billing", {
    topic: "orders",
    push: { lambda: "billing" },
  });
  return cluster;
}

export const pushLatency: Scenario = async ({ trials = 1000 }) => {
  const invokedAtMs = new Map<string, number>();
  await using cluster = await clusterPushingTo(({ Records }) => {
    for (const { body } of Records) invokedAtMs.set(body, performance.now());
  });
  const acknowledgedAtMs = [];
  for (const value of range(2 * trials)) {
    await cluster.client.topic("orders").send({ key: value, value });
    acknowledgedAtMs.push(performance.now());
    await sleep(20);
  }
  await waitFor("all are pushed", () => invokedAtMs.size === 2 * trials);
  // The first half warms up.
  const delaysMs = acknowledgedAtMs
    .map((atMs, value) => invokedAtMs.get(String(value)) - atMs)
    .slice(trials);
  return [
    {
      what: "from the acknowledgement to the function, p50",
      value: percentile(delaysMs, 50),
      unit: "ms",
      under: 10,
    },
    { what: "p99", value: percentile(delaysMs, 99), unit: "ms" },
  ];
};

export const pushConcurrency: Scenario = async () => {
  let openCount = 0;
  await using cluster = await clusterPushingTo(async () => {
    openCount++;
    await sleep(1000);
    openCount--;
  });
  const billing = cluster.client.subscription("billing");
  await billing.update({ paused: true });
  await cluster.client.topic("orders").sendAll(range(10_000).map((key) => ({ key, value: key })));
  const startMs = performance.now();
  await billing.update({ paused: false });
  await waitFor("100 are open", () => openCount >= 100);
  const value = performance.now() - startMs;
  return [{ what: "10,000 waiting records to 100 invocations", value, unit: "ms", under: 5000 }];
};
