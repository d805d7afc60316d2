import { gzipSync } from "node:zlib";
import { nodeRandom } from "#adapters/node-random.ts";
import { failure } from "#core/protocol/errors.ts";
import { KIB, MIB } from "#core/protocol/limits.ts";
import { decodeText, joinBytes, NO_BYTES } from "#core/runtime/bytes.ts";
import { range } from "#core/runtime/collections.ts";
import { deferred } from "#core/runtime/tasks.ts";
import { CAPACITY, createBrokerApi } from "#frontends/http/broker-api.ts";
import { simulatedCodecs } from "../../sim/runtime/codecs.ts";

/** The API in front of a broker that finishes nothing until the gate opens. */
function stalledBroker() {
  const gate = deferred();
  const started = { count: 0 };
  const stall = (answer) => async () => {
    started.count++;
    await gate.promise;
    return answer;
  };
  const logged = [];
  const handle = createBrokerApi({
    runtime: {
      codecs: simulatedCodecs,
      random: nodeRandom,
      logger: { error: (...line) => logged.push(line) },
    },
    keys: "open",
    transactions: {},
    produce: { json: stall({ results: [] }) },
    reader: { read: stall({ cursor: "", lag: 0 }) },
    topics: { list: stall([]), describe: stall({}) },
    isServing: () => true,
    isClosing: () => false,
  });
  const send = (method, target, body = NO_BYTES, headers = {}) =>
    handle({ method, target, headers, body });
  const write = (topic, body, headers) =>
    send("POST", `/v1/topics/${topic}/records`, body, headers);
  return { gate, started, logged, send, write };
}

async function statusesOf(answers) {
  const counts = {};
  for (const { status } of await Promise.all(answers)) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

test("writes beyond the bytes allowed get 429 untouched, and the room comes back", async () => {
  const { gate, started, write } = stalledBroker();
  const body = new Uint8Array(MIB);
  const answers = range(100).map((index) => write(`topic-${index % 2}`, body));
  expect(await answers[99]).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
  expect(started.count).toBe(40);
  gate.resolve();
  expect(await statusesOf(answers)).toEqual({ 200: 40, 429: 60 });
  expect(await statusesOf(range(30).map(() => write("topic-0", body)))).toEqual({ 200: 30 });
});

test("a compressed write counts at its unpacked size", async () => {
  const { gate, write } = stalledBroker();
  const body = gzipSync(new Uint8Array(7 * MIB));
  const answers = range(8).map(() => write("orders", body, { "content-encoding": "gzip" }));
  await answers[7];
  gate.resolve();
  expect(await statusesOf(answers)).toEqual({ 200: 4, 429: 4 });
});

test("so does one whose last stream declares less, and a compressed read", async () => {
  const { gate, send, write } = stalledBroker();
  const headers = { "content-encoding": "gzip" };
  const joined = Buffer.concat([gzipSync(new Uint8Array(7 * MIB)), gzipSync("")]);
  const writes = range(8).map(() => write("orders", joined, headers));
  const padded = gzipSync("{}".padEnd(250 * KIB));
  const reads = range(30).map(() => send("POST", "/v1/topics/orders/read", padded, headers));
  await Promise.all([writes[7], reads[29]]);
  gate.resolve();
  expect(await statusesOf(writes)).toEqual({ 200: 4, 429: 4 });
  expect(await statusesOf(reads)).toEqual({ 200: 24, 429: 6 });
});

test("a stuck topic leaves room for the others", async () => {
  const { gate, write } = stalledBroker();
  const stuck = range(CAPACITY.writes.requests).map(() => write("stuck"));
  const other = write("other");
  gate.resolve();
  expect(await statusesOf(stuck)).toEqual({ 200: 3072, 429: 1024 });
  expect(await other).toMatchObject({ status: 200 });
});

test("each kind of work is bounded apart, and health waits for none", async () => {
  const { gate, send, write } = stalledBroker();
  const flood = ({ requests }, call) =>
    range(requests + 1).map((index) => call(`topic-${index % 2}`));
  const floods = [
    flood(CAPACITY.reads, (topic) => send("GET", `/v1/topics/${topic}/records`)),
    flood(CAPACITY.writes, write),
    flood(CAPACITY.others, (topic) => send("GET", `/v1/topics/${topic}`)),
  ];
  expect(await send("GET", "/v1/health")).toMatchObject({ status: 200 });
  gate.resolve();
  for (const answers of floods) {
    expect(await statusesOf(answers)).toEqual({ 200: answers.length - 1, 429: 1 });
  }
});

test("failures give their room back", async () => {
  const { gate, write } = stalledBroker();
  const body = new Uint8Array(2 * MIB);
  const flood = () => statusesOf(range(15).map(() => write("orders", body)));
  const first = flood();
  gate.reject(failure("disk_full", "The disk is full."));
  expect([await first, await flood()]).toEqual([{ 503: 15 }, { 503: 15 }]);
});

test("a bug is a 500 whose cause goes to the log and not to the caller", async () => {
  const { gate, logged, send } = stalledBroker();
  const answer = send("GET", "/v1/topics");
  gate.reject(new TypeError("a private detail"));
  const { status, body } = await answer;
  expect(status).toBe(500);
  expect(decodeText(joinBytes(body))).not.toContain("private");
  expect(JSON.stringify(logged)).toContain("a private detail");
});
