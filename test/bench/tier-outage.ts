// The bucket goes down under a full load, the disks fill, and the bucket comes back.
import { deferred } from "#core/runtime/tasks.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { startCluster, waitFor } from "../processes/harness.ts";
import { none, type Scenario } from "./scenario.ts";
import { countFaults, Filler, PARTITIONS, RECORD_BYTES } from "./tier-records.ts";

export const tierOutage: Scenario = async ({ megabytes = 1000 }) => {
  await using cluster = await startCluster({ diskLimitBytes: megabytes * 1e6 });
  const { pids } = cluster;
  await cluster.createTopic("history", { partitions: PARTITIONS });
  await cluster.createTopic("probe", { partitions: 1 });
  let full = deferred();
  await using client = new Millrace({
    compression: "none",
    url: cluster.brokers.map(({ url }) => url),
    onRetry: ({ code }) => code === "disk_full" && full.resolve(),
  });
  const filler = new Filler(client.topic("history"));
  await filler.write(megabytes * 1.2);
  const ends = async () =>
    (await cluster.ok("GET", "/v1/topics/history")).status.map(({ endOffset }) => endOffset);
  const probe = () => cluster.call("POST", "/v1/topics/probe/records", { value: 1 });
  const read = (offset) =>
    cluster.call("GET", `/v1/topics/history/records?partition=0&offset=${offset}`);

  const countBefore = filler.count;
  full = deferred();
  const restore = cluster.cutOffBucket();
  const writing = filler.write(megabytes * 1.2);
  await Promise.race([full.promise, writing]);
  const answers = [
    [await probe(), "disk_full"],
    [await read(0), "bucket_unavailable"],
    [await read((await ends())[0] - 1), undefined],
  ];
  const takenBytes = (await ends()).reduce((sum, end) => sum + end, -countBefore) * RECORD_BYTES;

  const restoredAtMs = performance.now();
  restore();
  await waitFor("a write", async () => (await probe()).status === 200, 120_000);
  const recoveryMs = performance.now() - restoredAtMs;
  await writing;
  await cluster.waitUntilWhole();
  const faults = await countFaults(client.topic("history"), filler.count);
  const unexpected = answers.filter(([{ body }, code]) => body.error?.code !== code);
  for (const [{ body }, code] of unexpected) console.error(`Expected ${code}:`, body.error);
  return [
    { what: "taken while the bucket was down", value: takenBytes / 1e6, unit: "MB" },
    none("wrong answers to a write, an old read and a recent read", unexpected.length),
    { what: "from the bucket's return to the next write", value: recoveryMs, unit: "ms" },
    none("processes that ended", pids.filter((pid) => !cluster.pids.includes(pid)).length),
    none("records missing, misplaced or changed", faults),
  ];
};
