import { requestFromEvent } from "#adapters/api-gateway.ts";
import { decodeText, encodeText, joinBytes } from "#core/runtime/bytes.ts";
import { within } from "#core/runtime/clock.ts";
import { examine } from "#tools/cli/doctor/check-order.ts";
import { eventOf } from "#tools/local/lambda-events.ts";
import { simulate, type World } from "../sim/world.ts";

/** Gives the checks that were not ok. `proxy` stands between the doctor and the gateway. */
async function complaints(world: World, { key = world.adminKey, proxy = (send) => send() } = {}) {
  const { runtime, transport } = world.addClientHost().start();
  const platform = {
    ...runtime,
    transport: (url, request) =>
      proxy((sent = request) => transport(url, sent), runtime.clock, request),
  };
  const found = {};
  const connect = (address) => runtime.network.connect(address, 1000);
  for await (const finding of examine(
    { url: world.url, key, retryForMs: 2000 },
    platform,
    connect,
  )) {
    // The simulator has neither. deployment.stack.ts tries them.
    if (finding.outcome !== "ok" && !["tls", "iam"].includes(finding.check))
      found[finding.check] = `${finding.outcome}: ${finding.detail}`;
  }
  return found;
}

const failed = (text: string) => expect.stringMatching(new RegExp(`^failed: .*${text}`));
const secured = () => simulate({ requiresKeys: true });

test("a sound cluster passes, and is left as it was", async () => {
  await using world = await secured();

  expect(await complaints(world)).toEqual({});
  expect((await world.call("GET", "/v1/topics")).topics).toEqual([]);
  expect((await world.call("GET", "/v1/keys")).keys).toHaveLength(1);
});

test("a cluster that is not local must require keys", async () => {
  await using world = await simulate();
  expect(await complaints(world)).toEqual({ keys: failed("a write got 200") });
});

test("a wrong key is named once, and the checks that need it are skipped", async () => {
  await using world = await secured();
  const found = await complaints(world, { key: "wrong" });
  expect(found).toMatchObject({ topic: failed("key"), json: expect.stringMatching(/^skipped/) });
});

test("it names a broker that is down, and a bucket that takes nothing", async () => {
  await using world = await secured();
  const [dead] = world.brokers;
  dead.kill();
  world.bucket.cutOff();
  await world.sleep(3000);

  expect(await complaints(world)).toEqual({
    brokers: failed(dead.id),
    replication: failed(dead.id),
    tiering: failed("Nothing reaches the bucket"),
  });
});

test("it finds a proxy that cuts long polls short and takes every body for text", async () => {
  await using world = await secured();
  const proxy = async (send, clock) => {
    const response = await within(clock, 10_000, send());
    if (!response) return { status: 504, headers: {}, body: [] };
    return { ...response, body: [encodeText(decodeText(joinBytes(response.body)))] };
  };

  expect(await complaints(world, { proxy })).toEqual({
    binary: failed("Reading a binary batch"),
    "long-poll": failed("cut off after 10 s"),
  });
});

test("gzip passes behind API Gateway, and fails where every request is taken for text", async () => {
  await using world = await secured();
  const asOnAws = (send, _, request) => send(requestFromEvent(eventOf(request, 0), request.signal));
  const asText = (send, _, request) =>
    send({ ...request, body: encodeText(decodeText(request.body)) });

  expect(await complaints(world, { proxy: asOnAws })).toEqual({});
  expect(await complaints(world, { proxy: asText })).toMatchObject({
    gzip: failed("application/octet-stream was refused"),
  });
});

test("it says why a push does not arrive", async () => {
  await using world = await secured();
  world.lambda.failure = "function_forbidden";
  expect(await complaints(world)).toEqual({ push: failed("function_forbidden") });
  expect((await world.call("GET", "/v1/subscriptions")).subscriptions).toEqual([]);
});
