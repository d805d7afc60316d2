import { gzipSync } from "node:zlib";
import { BATCHES_MEDIA_TYPE, encodeProduceEnvelope } from "#core/protocol/envelope.ts";
import { KIB, MIB } from "#core/protocol/limits.ts";
import { joinBytes } from "#core/runtime/bytes.ts";
import { range } from "#core/runtime/collections.ts";
import { batchOf, text } from "../../core/records/support.ts";
import { RECORDS, refusal, withOrders } from "./support.ts";

const GZIP = { "content-encoding": "gzip" };
const BATCHES = { "content-type": BATCHES_MEDIA_TYPE };
const BOMB = gzipSync(new Uint8Array(64 * MIB).fill(32));
const NOT_UTF8 = Buffer.from('{"value":"\xff"}', "latin1");
const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

let world;
beforeAll(async () => {
  world = await withOrders();
});
afterAll(() => world[Symbol.asyncDispose]());

/** Through the gateway and straight to a broker. It is prompt, and changes nothing. */
async function expectRefusal(method, target, body, headers, expected) {
  for (const via of [world, world.brokers[0]]) {
    const startMs = world.nowMs;
    const answer = await world.request(method, target, body, { via, headers });
    expect({ status: answer.status, body: answer.body }).toMatchObject(expected);
    expect(answer.body.error.retryable).toBe(false);
    expect(answer.text.length).toBeLessThan(1000);
    expect(world.nowMs - startMs).toBeLessThan(500);
  }
  const { topics } = await world.call("GET", "/v1/topics");
  expect(topics).toEqual([expect.objectContaining({ name: "orders", retentionBytes: null })]);
  expect(await world.readAll("orders")).toEqual([]);
}

test.each([
  ["an empty body", "", {}, refusal(400, "invalid_request", "empty")],
  ["JSON that is cut short", '[{"value":1},{"value":', {}, refusal(400, "invalid_json")],
  ["bytes that are not UTF-8", NOT_UTF8, {}, refusal(400, "invalid_json")],
  ["a value nested too deep", `{"value":${nested(257)}}`, {}, refusal(400, "invalid_json", "256")],
  ["one bad record", [{ value: 1 }, { vaule: 2 }], {}, refusal(400, "invalid_record", "vaule")],
  ["bad base64", { valueBase64: "a-b" }, {}, refusal(400, "invalid_record", "base64")],
  [
    "a partition out of range",
    { value: 1, partition: 3 },
    {},
    refusal(400, "invalid_record", "0 to 2"),
  ],
  ["a body over 2 MiB", " ".repeat(2 * MIB + 1), {}, refusal(413, "too_large", "2097153")],
  ["a record over 1 MiB", { value: "v".repeat(MIB + 1) }, {}, refusal(413, "too_large", "1048577")],
  [
    "10,001 records",
    range(10_001).map((value) => ({ value })),
    {},
    refusal(413, "too_large", "10001"),
  ],
  ["a gzip bomb", BOMB, GZIP, refusal(413, "too_large", "8388608")],
  ["gzip that is not", '{"value":1}', GZIP, refusal(400, "invalid_gzip")],
  ["another encoding", "x", { "content-encoding": "br" }, refusal(400, "invalid_request", '"br"')],
  ["JSON called batches", '{"value":1}', BATCHES, refusal(400, "invalid_batch")],
  [
    "a long Idempotency-Key",
    { value: 1 },
    { "idempotency-key": "k".repeat(257) },
    refusal(400, "invalid_request"),
  ],
])("produce refuses %s", (_, body, headers, expected) =>
  expectRefusal("POST", RECORDS, body, headers, expected),
);

test("produce refuses a corrupt batch, and the sound one beside it", async () => {
  const batches = range(2).map((partition) => ({
    partition,
    batch: batchOf([{ key: null, value: text("v") }]),
  }));
  batches[1].batch[66] ^= 1;
  const envelope = { topicId: world.topicItem("orders").id, partitionCount: 3, batches };
  const body = joinBytes(encodeProduceEnvelope(envelope));
  await expectRefusal("POST", RECORDS, body, BATCHES, refusal(400, "invalid_batch", "checksum"));
});

test.each([
  ["{", refusal(400, "invalid_json")],
  [NOT_UTF8, refusal(400, "invalid_json")],
  ["", refusal(400, "invalid_request", '"name" must be')],
  ["null", refusal(400, "invalid_request", "JSON object")],
  [nested(100_000), refusal(400, "invalid_request", "JSON object")],
  [`{"name":${nested(100_000)}}`, refusal(400, "invalid_request", "a list")],
  ['{"name":"a","n\\u0061me":"b"}', refusal(400, "invalid_request", '"name" is repeated')],
  ['{"name":"a","__proto__":{}}', refusal(400, "invalid_request", '"__proto__" is unknown')],
  [{ name: "a", partitons: null }, refusal(400, "invalid_request", '"partitons" is unknown')],
  [{ name: "a", partitions: 513 }, refusal(400, "invalid_request", "1 to 512. It is 513")],
  [{ name: "a", partitions: "3" }, refusal(400, "invalid_request", 'It is "3"')],
  [{ name: "a", partitions: 1.5 }, refusal(400, "invalid_request", "1.5")],
  [{ name: "a", segmentBytes: 64 * KIB - 1 }, refusal(400, "invalid_request", "65536")],
  [{ name: "a", maxRecordBytes: MIB + 1 }, refusal(400, "invalid_request", "1048576")],
  [{ name: "a", replicas: 2, minInSync: 3 }, refusal(400, "invalid_request", "minInSync")],
  [{ name: "a", replicas: 4 }, refusal(400, "not_enough_brokers")],
  [{ name: "orders", partitions: 4 }, refusal(409, "topic_exists")],
  [{ name: '"'.repeat(100_000) }, refusal(400, "invalid_request", '"name" must be')],
  [{ name: "a".repeat(256 * KIB) }, refusal(413, "too_large", "262144")],
  ...["", ".", "..", "a/b", "a b", "a\n", "é", "a".repeat(250)].map((name) => [
    { name },
    refusal(400, "invalid_request", '"name" must be'),
  ]),
])("creating a topic refuses bad body %#", (body, expected) =>
  expectRefusal("POST", "/v1/topics", body, {}, expected),
);

test("a gzip bomb is refused where no records are expected too", () =>
  expectRefusal("POST", "/v1/topics", BOMB, GZIP, refusal(413, "too_large", "262144")));

test.each([
  [{ retentionBytes: 5, compact: true }, '"compact"'],
  [{ retentionBytes: 5, name: "other" }, '"name"'],
  [{ retentionBytes: 5, partitions: 2 }, "partitions"],
  [{ retentionBytes: 5, minInSync: 4 }, "minInSync"],
])("a patch of %j is refused whole", (body, cause) =>
  expectRefusal("PATCH", "/v1/topics/orders", body, {}, refusal(400, "invalid_request", cause)),
);

test.each([
  ["form=latest", '"form" is unknown'],
  ["from=latest&from=latest", '"from" is repeated'],
  ["from=yesterday", '"yesterday"'],
  ["from=2026-01-31T09:00:00", "with its zone"],
  ["from=2026-02-30", '"2026-02-30"'],
  ["from=1767225600", "looks like seconds. For 2026-01-01T00:00:00.000Z, send 1767225600000"],
  ["from=1767225600000000", "looks like microseconds"],
  ["from=1767225600000000000", "looks like nanoseconds"],
  ["from=20260131", "looks like a date"],
  ["from=202601310900", "looks like a date"],
  ["from=20260131090000", "looks like a date"],
  ["from=1500", "not an offset"],
  ["from=-1", "It is -1"],
  ["from=%ff", "percent-encoded"],
  ["from=latest&cursor=x", '"cursor" and "from"'],
  ["from=latest&partition=0&offset=0", '"from" and "offset"'],
  ["offset=0", '"partition"'],
  ["partition=3", "0 to 2"],
  ["partition=0&offset=9007199254740992", '"offset" must be'],
  ["waitMs=20001", "0 to 20000. It is 20001"],
  ["waitMs=", '"waitMs" must be'],
  ["maxRecords=0", "1 to 10000. It is 0"],
  ["maxRecords=10001", "1 to 10000. It is 10001"],
  ["maxBytes=4194305", "1 to 4194304"],
  ["until=never", '"end"'],
  ["onGap=ignore", '"fail" or "skip"'],
])("a read refuses %s", (query, cause) =>
  expectRefusal(
    "GET",
    `${RECORDS}?${query}`,
    undefined,
    {},
    refusal(400, "invalid_request", cause),
  ),
);

test.each([
  ["GET", `${RECORDS}?cursor=`, refusal(400, "invalid_cursor")],
  ["GET", `${RECORDS}?cursor=12345678901234567890`, refusal(400, "invalid_cursor")],
  [
    "GET",
    `${RECORDS}?partition=0&offset=1`,
    refusal(400, "offset_out_of_range", "ends at offset 0"),
  ],
  ["GET", "/v1/topics/Orders/records", refusal(404, "topic_not_found", '"Orders"')],
  ["POST", "/v1/topics/nothing/records", refusal(404, "topic_not_found")],
  ["GET", "/v1/topics/constructor", refusal(404, "topic_not_found")],
  ["PATCH", "/v1/topics/nothing", refusal(404, "topic_not_found")],
  ["DELETE", "/v1/topics/nothing", refusal(404, "topic_not_found")],
  ["DELETE", "/v1/topics/orders?dryRun=true", refusal(400, "invalid_request", '"dryRun"')],
  ["DELETE", "/v1/topics/%2e%2e", refusal(400, "invalid_request", '".."')],
  ["POST", "/v1/topics/a%2Fb/records", refusal(400, "invalid_request", '"a/b"')],
  ["GET", "/v1/topics/%", refusal(400, "invalid_request", "percent-encoded")],
  ["GET", "/v1/topics?limit=1001", refusal(400, "invalid_request", "1 to 1000")],
  ["POST", "/v1/brokers/nobody/drain", refusal(404, "broker_not_found")],
  ["POST", "/v1/topics/orders/partitions/x/elect", refusal(400, "invalid_request", '"x"')],
  ["POST", "/v1/topics/orders/partitions/0/elect", refusal(400, "invalid_request", '"unclean"')],
  ["GET", `/v2/${"a".repeat(5000)}`, refusal(404, "route_not_found", "openapi.json")],
  ["PUT", "/v1/topics", refusal(405, "method_not_allowed", "POST, GET")],
])("bad request %# is refused", (method, target, expected) => {
  const body = method === "POST" && target.endsWith("/records") ? { value: 1 } : undefined;
  return expectRefusal(method, target, body, {}, expected);
});

test("a DELETE with a body is refused, since nothing in it would be heeded", () =>
  expectRefusal(
    "DELETE",
    "/v1/topics/orders",
    { dryRun: true },
    {},
    refusal(400, "invalid_request", "body"),
  ));
