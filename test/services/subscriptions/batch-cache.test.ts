import { BATCH_HEADER_BYTES } from "#core/records/batch-header.ts";
import { BatchCache } from "#services/subscriptions/dispatch/batch-cache.ts";
import { kafkaBatch } from "../../frontends/kafka/support.ts";

test("a slow topic's old batches go long before the cache is full", async () => {
  const batch = await kafkaBatch(["one"]);
  let nowMs = 0;
  const cache = new BatchCache({ monotonicMs: () => nowMs });

  const cached = [0, 100_000, 200_000].map((atMs) => {
    nowMs = atMs;
    return cache.add(batch, batch.subarray(BATCH_HEADER_BYTES));
  });

  expect(cached.map(({ reader }) => reader !== undefined)).toEqual([false, true, true]);
});
