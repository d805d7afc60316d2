import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { startCluster } from "millrace/testing";

test("a cluster takes a record, and leaves nothing behind", async () => {
  const topics = { orders: { partitions: 1 } };
  const cluster = await startCluster({ brokers: 1, auth: true, topics });
  const position = await cluster.client.topic("orders").send({ value: 1 }).finally(cluster.stop);

  assert.deepEqual(position, { partition: 0, offset: 0 });
  assert.equal(fs.existsSync(cluster.dataDir), false);
});
