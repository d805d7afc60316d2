import { MIB } from "#core/protocol/limits.ts";
import { range } from "#core/runtime/collections.ts";
import { simulate } from "../sim/world.ts";
import { collect, tappedClient } from "./support.ts";

const isProduce = ({ target }) => target.endsWith("/records");

function delayed(world, delayMsOf) {
  return async (request, send) => {
    if (isProduce(request)) await world.sleep(delayMsOf(request));
    return send();
  };
}

test("records for every partition gather while a request is unanswered", async () => {
  await using world = await simulate();
  await world.createTopic("t", { partitions: 6 });
  const tap = tappedClient(world);
  tap.through = delayed(world, () => 100);
  const topic = tap.queue.topic("t");
  const sends = [];
  for (const number of range(60)) {
    sends.push(topic.send({ partition: number % 6, value: number }));
    await world.sleep(5);
  }
  await Promise.all(sends);

  const counts = tap.shipments().map(({ batches }) => batches.length);
  expect(counts.length).toBeLessThanOrEqual(4);
  expect(counts[1]).toBe(6);
});

test("a request that is stuck holds up other partitions only briefly", async () => {
  await using world = await simulate();
  await world.createTopic("t", { partitions: 2 });
  const tap = tappedClient(world);
  tap.through = delayed(world, () => (tap.shipments().length === 1 ? 5000 : 0));
  const topic = tap.queue.topic("t");
  const stuck = topic.send({ partition: 0, value: 0 });
  await world.sleep(100);

  const startedAtMs = world.nowMs;
  await topic.send({ partition: 1, value: 1 });

  expect(world.nowMs - startedAtMs).toBeLessThan(500);
  await stuck;
});

test("a call that fills the buffer without filling any batch is sent, in large batches", async () => {
  await using world = await simulate();
  await world.createTopic("t", { partitions: 24 });
  const tap = tappedClient(world, { bufferBytes: 5 * MIB, compression: "none" });
  const topic = tap.queue.topic("t");
  const valueOf = (number) => new Uint8Array(20_000).fill(number);

  await topic.sendAll(range(600).map((at) => ({ partition: at % 24, value: valueOf(at) })));

  expect(tap.shipments()[0].batches[0].batch.length).toBeGreaterThan(200_000);
  // Buffers are used again, so a mistake would show as one record's bytes in another.
  const records = await collect(topic.read({ until: "end" }));
  const wrong = records.filter(
    ({ partition, offset, value }) => Buffer.compare(value, valueOf(offset * 24 + partition)) !== 0,
  );
  expect([records.length, wrong.length]).toEqual([600, 0]);
});
