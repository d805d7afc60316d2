import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { startCluster, waitFor } from "./harness.ts";

const SECRET = "Ada Lovelace, 12 St James's Square";
const [LAG_MS, INTERVAL_MS] = [2000, 1000];
const DEADLINE_MS = LAG_MS + 2 * INTERVAL_MS + 90_000;

test("a deleted value can be found nowhere in the data directory or the bucket by its deadline", async () => {
  await using cluster = await startCluster({ maintenanceIntervalMs: INTERVAL_MS });
  const holders = () =>
    spawnSync("grep", ["-rlF", SECRET, cluster.dataDir], { encoding: "utf8" }).stdout;
  await cluster.createTopic("customers", { compact: true, maxCompactionLagMs: LAG_MS });
  const write = (record) => cluster.ok("POST", "/v1/topics/customers/records", record);
  await write({ key: "c-17", value: "first" });
  await write({ key: "c-17", value: `${" ".repeat(9000)}${SECRET}` });
  await waitFor("it to be in the bucket too", () => holders().includes(cluster.file.bucketDir));

  await write({ key: "c-17", value: null });

  await waitFor("its erasure", () => sleep(1000).then(() => holders() === ""), DEADLINE_MS);
  expect(await cluster.readAll("customers")).toMatchObject([{ key: "c-17", value: null }]);
}, 180_000);
