import {
  ask,
  committed,
  describeGroup,
  fill,
  GROUP,
  join,
  next,
  orders,
  places,
  refusal,
  send,
  timed,
  watchWrites,
  withOrders,
} from "./support.ts";

const seek = (world, to, fields = {}) => ask(world, "seek", { topic: "orders", to, ...fields });

describe("a seek", () => {
  test("works on a live group: an older cursor commits nothing and reads from there", async () => {
    await using world = await withOrders();
    const before = await next(world, await join(world, "a"));

    const result = await seek(world, { offset: 1 }, { partition: 2 });

    expect(result).toEqual({
      dryRun: false,
      offsets: [{ ...orders(2)[0], offset: 1, previous: 2 }],
    });
    const commit = await send(world, "commit", { cursor: before.cursor });
    expect(commit).toMatchObject(refusal(409, "assignment_lost", /been sought/));
    const after = await next(world, before);
    expect(places(after)).toEqual(["2@1"]);
    expect(after).toMatchObject({ reset: orders(2), notCommitted: [{ reason: "seek" }] });
    expect(await committed(world)).toEqual([2, 2, 1]);
    await next(world, after);
    expect(await committed(world)).toEqual([2, 2, 2]);
  });

  test("wakes a waiting poll", async () => {
    await using world = await withOrders({ partitions: 1 });
    const waiting = timed(world, next(world, await join(world, "a"), { waitMs: 20_000 }));
    await world.sleep(500);

    await seek(world, "earliest");

    expect(places(await waiting)).toEqual(["0@0", "0@1"]);
    expect((await waiting).tookMs).toBeLessThan(800);
  });

  test("goes to the latest, to a time, or in a dry run nowhere", async () => {
    await using world = await withOrders();
    await world.sleep(5000);
    await fill(world, [0, 1]);
    const { records } = await join(world, "a");
    const later = records.filter(({ offset }) => offset === 2);

    const dry = await seek(world, "latest", { dryRun: true });
    expect(dry.offsets.map(({ offset }) => offset)).toEqual([3, 3, 2]);
    expect(await committed(world)).toEqual([0, 0, 0]);
    await seek(world, "latest");
    expect(await committed(world)).toEqual([3, 3, 2]);
    await seek(world, { time: Math.min(...later.map(({ appendedAt }) => appendedAt)) });
    expect(await committed(world)).toEqual([2, 2, 2]);
  });

  test("to a reader's cursor hands its position to a group, even a new one", async () => {
    await using world = await withOrders();
    const { cursor } = await world.call("GET", "/v1/topics/orders/records?maxRecords=3");

    await seek(world, { cursor });

    expect(places(await join(world, "a", { from: "latest" }))).toEqual(["1@1", "2@0", "2@1"]);
  });
});

test("a description gives members, offsets, and lag in records and in time", async () => {
  await using world = await withOrders({ partitions: 2, each: 1 });
  await world.sleep(10_000);
  await fill(world, [0], 2);
  const first = await join(world, "a");
  const offsets = orders(0, 1).map((partition) => ({ ...partition, offset: 1 }));
  await ask(world, "commit", { cursor: first.cursor, offsets });
  await world.sleep(3000);

  const group = await describeGroup(world);

  const { appendedAt } = first.records.find(({ offset }) => offset === 1);
  const recently = { asymmetricMatch: (timeMs) => Math.abs(timeMs - appendedAt) < 2000 };
  expect(group).toMatchObject({
    name: "billing",
    lag: 2,
    members: [{ member: "a", lastPollAt: recently, state: "active", assigned: orders(0, 1) }],
    offsets: [
      { partition: 0, committed: 1, committedAt: recently, endOffset: 3, lag: 2, member: "a" },
      { partition: 1, committed: 1, endOffset: 1, lag: 0, lagMs: 0, member: "a" },
    ],
  });
  expect(Math.abs(group.offsets[0].lagMs - 3000)).toBeLessThan(2000);
});

test("groups are listed in pages, in order of name", async () => {
  await using world = await withOrders();
  for (const name of ["c", "a", "d", "b"]) {
    await world.call("POST", `/v1/groups/${name}/poll`, { topics: ["orders"] });
  }
  await world.call("DELETE", "/v1/groups/b");

  const first = await world.call("GET", "/v1/groups?limit=2");
  const rest = await world.call("GET", `/v1/groups?after=${first.next}`);

  expect(first.groups.map(({ name }) => name)).toEqual(["a", "c"]);
  expect(rest).toEqual({ groups: [{ name: "d", topics: ["orders"], memberCount: 1 }] });
});

test("a deleted group loses its offsets, and its members cannot bring it back", async () => {
  await using world = await withOrders();
  const old = await next(world, await join(world, "a"));
  const waiting = send(world, "poll", { cursor: old.cursor });
  await world.sleep(100);
  const missing = refusal(404, "group_not_found");

  expect(await world.call("DELETE", GROUP)).toEqual({ name: "billing", deleted: true });

  expect(await waiting).toMatchObject(missing);
  expect(await world.request("GET", GROUP)).toMatchObject(missing);
  expect(await world.request("DELETE", GROUP)).toMatchObject(missing);
  expect((await join(world, "a")).records).toHaveLength(6);
  expect(await send(world, "poll", { cursor: old.cursor })).toMatchObject(missing);
  await Promise.all(world.brokers.map((broker) => broker.restart()));
  expect(await committed(world)).toEqual([0, 0, 0]);
});

test("asking about a missing group or topic is a 404 that stores nothing", async () => {
  await using world = await withOrders();
  const writes = watchWrites(world);
  const missing = refusal(404, "group_not_found", /"billing"/);

  expect(await world.request("GET", GROUP)).toMatchObject(missing);
  expect(await world.request("DELETE", GROUP)).toMatchObject(missing);
  const misspelt = await send(world, "poll", { topics: ["orders", "oders"] });
  expect(misspelt).toMatchObject(refusal(404, "topic_not_found", /"oders"/));
  expect(writes).toEqual([]);
});

test("a group's offsets go with their topic", async () => {
  await using world = await withOrders();
  const old = await next(world, await join(world, "a"));
  const waiting = send(world, "poll", { cursor: old.cursor });
  await world.sleep(100);

  await world.call("DELETE", "/v1/topics/orders");
  expect(await waiting).toMatchObject(refusal(404, "topic_not_found"));
  await world.until("the offsets are gone", async () => (await committed(world)).length === 0);
  await world.createTopic("orders", { partitions: 1 });
  await fill(world, [0]);

  for (const call of ["poll", "commit"]) {
    const answer = await send(world, call, { cursor: old.cursor });
    expect(answer).toMatchObject(refusal(410, "topic_recreated"));
  }
  expect(places(await ask(world, "poll", { session: old.session }))).toEqual(["0@0"]);
});
