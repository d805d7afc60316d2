import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { presignIdentity } from "#adapters/identity-presigner.ts";
import { nodeNetwork } from "#adapters/node-network.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { KafkaClient } from "../frontends/kafka/client.ts";
import { serve } from "../infra/account.ts";
import { ACCOUNT, Sts } from "../infra/sts.ts";
import { type Cluster, runMillrace, startCluster, waitFor } from "./harness.ts";

const cleanup = [];
let cluster: Cluster;
let sts: Sts;

beforeAll(async () => {
  sts = await Sts.start(cleanup);
  cluster = await startCluster({ brokers: 1, auth: true, stsEndpoint: sts.url });
  await cluster.createTopic("orders", { replicas: 1 });
  await grant("checkout");
});
afterEach(() => (sts.override = undefined));
afterAll(async () => {
  await cluster?.stop();
  cleanup.forEach((step) => step());
});

function grant(name: string, grants: object[] = [{ action: "produce", topics: ["orders"] }]) {
  const role = `arn:aws:iam::${ACCOUNT}:role/a/path/${name}`;
  return cluster.ok("POST", "/v1/keys", { name, role, grants });
}

const clientWith = (credentials) =>
  new Millrace({ url: cluster.url, iam: async () => credentials, retryForMs: 0 });
const audience = () => new URL(cluster.url).host;
const proofOf = (credentials = sts.assume("checkout"), host = audience()) =>
  presignIdentity(credentials, { url: sts.url, region: "us-east-1" }, host);
const exchange = (url: string, more = {}) =>
  cluster.call("POST", "/v1/tokens", { url, audience: audience(), ...more });
const produceWith = (token: string) =>
  fetch(`${cluster.url}/v1/topics/orders/records`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}` },
    body: '{"value": 1}',
  }).then(({ status }) => status);

test("a role writes with no secret, within its grants, and goes on while STS is down", async () => {
  await using queue = clientWith(sts.assume("Checkout", { roleId: "AROAcheckout" }));
  await queue.topic("orders").send({ value: 1 });
  await expect(queue.topics.create("other")).rejects.toThrow("assumed-role/Checkout/session lacks");

  sts.override = (response) => response.destroy();
  await queue.topic("orders").send({ value: 2 });
  expect((await exchange(await proofOf())).body.error).toMatchObject({
    code: "sts_unavailable",
    retryable: true,
  });
});

const dated = (offsetMs: number) =>
  new Date(Date.now() + offsetMs).toISOString().replace(/[-:]|\.\d+/g, "");

test.each([
  ["is too long", (url) => url.replace("session", "s".repeat(8192))],
  ["names another host", (url) => url.replace("127.0.0.1", "localhost")],
  ["hides another host behind a user", (url) => url.replace("/?", "@127.0.0.2/?")],
  ["has another scheme", (url) => url.replace("http:", "https:")],
  ["has a path", (url) => url.replace("/?", "/other?")],
  [
    "asks for another action",
    (url) => url.replace("GetCallerIdentity", "AssumeRoleWithWebIdentity"),
  ],
  ["has an action twice", (url) => `${url}&Action=GetCallerIdentity`],
  ["repeats a name in another case", (url) => `${url}&x-amz-credential=other`],
  ["has another parameter", (url) => `${url}&RoleArn=x`],
  ["has a semicolon", (url) => `${url};Action=Other`],
  ["has a broken escape", (url) => url.replace("session", "%zz")],
  ["has a line break", (url) => url.replace("session", "%0D%0A")],
  ["has a fragment", (url) => `${url}#x`],
  ["does not sign the audience", (url) => url.replace("%3Bx-millrace-audience", "")],
  ["is for another service", (url) => url.replace("%2Fsts%2F", "%2Fs3%2F")],
  ["lasts too long", (url) => url.replace("Expires=300", "Expires=901")],
  ["has expired", (url) => url.replace(/Date=\w+/, `Date=${dated(-301_000)}`)],
  ["is dated ahead", (url) => url.replace(/Date=\w+/, `Date=${dated(600_000)}`)],
])("a proof that %s never reaches STS", async (_, spoil) => {
  const { length } = sts.requests;
  const { status, body } = await exchange(spoil(await proofOf()));
  expect([status, sts.requests.length]).toEqual([401, length]);
  expect(body.error.message).toMatch(/^The presigned URL/);
});

test("a proof that was made for another server is of no use", async () => {
  const url = await proofOf(undefined, "other.example.com");
  expect((await exchange(url, { audience: "other.example.com" })).body.error.message).toContain(
    "does not know itself",
  );
  expect((await exchange(url)).body.error.message).toContain("SignatureDoesNotMatch");
});

test("no redirect is followed, and only STS's own kind of reply is an identity", async () => {
  let isFollowed = false;
  const location = await serve(cleanup, (_, __, response) =>
    response.end(String((isFollowed = true))),
  );
  const result = {
    Arn: `arn:aws:sts::${ACCOUNT}:assumed-role/checkout/x`,
    UserId: "AROAcheckout:x",
  };
  const identity = JSON.stringify({
    GetCallerIdentityResponse: { GetCallerIdentityResult: result },
  });
  for (const [status, text] of [
    [302, identity],
    [403, identity],
    [200, JSON.stringify({ AssumeRoleWithWebIdentityResponse: { Subject: identity } })],
    [200, `<html>${identity}`],
  ] as const) {
    sts.override = (response) => response.writeHead(status, { location }).end(text);
    expect((await exchange(await proofOf())).body.token).toBeUndefined();
  }
  expect(isFollowed).toBe(false);
});

test.each([
  ["in another account", { account: "210987654321" }, "has no grants"],
  [
    "in another partition",
    { arn: `arn:aws-cn:sts::${ACCOUNT}:assumed-role/checkout/x` },
    "has no grants",
  ],
  [
    "that is a session's",
    { arn: `arn:aws:sts::${ACCOUNT}:assumed-role/other/checkout` },
    "has no grants",
  ],
  ["that is a user's", { arn: `arn:aws:iam::${ACCOUNT}:user/checkout` }, "has no grants"],
  ["that was made again", { roleId: "AROAOTHER" }, "an earlier role"],
])("the role's name %s is refused", async (_, identity, reason) => {
  expect((await exchange(await proofOf())).status).toBe(200);
  const { body } = await exchange(await proofOf(sts.assume("checkout", identity)));
  expect(body.error).toMatchObject({
    code: "unauthorized",
    message: expect.stringContaining(reason),
  });
});

test("a token cannot be changed or renewed by itself, and ends with its time or its key", async () => {
  const { id } = await grant("short");
  const tokenFor = async (lifetimeMs?) =>
    (await exchange(await proofOf(sts.assume("short")), { lifetimeMs })).body.token;
  const [token, brief] = [await tokenFor(), await tokenFor(1000)];
  const [claims, signature] = token.split(".");
  expect([await produceWith(token), await produceWith(`${claims}.${brief.split(".")[1]}`)]).toEqual(
    [200, 401],
  );
  expect(await produceWith(`${claims.slice(0, -4)}.${signature}`)).toBe(401);
  await using holder = new Millrace({ url: cluster.url, key: token });
  await expect(holder.keys.token()).rejects.toMatchObject({ code: "forbidden" });

  await sleep(1000);
  expect(await produceWith(brief)).toBe(401);
  await cluster.ok("DELETE", `/v1/keys/${id}`);
  await waitFor("the refusal", async () => (await produceWith(token)) === 401);
});

test("the command line signs in with a profile, its token is a Kafka password, and the log names the role", async () => {
  await grant("ops", [{ action: "cluster" }]);
  const { accessKeyId, secretAccessKey } = sts.assume("ops");
  const file = join(cluster.dataDir, "credentials");
  fs.writeFileSync(
    file,
    `[ops]\naws_access_key_id=${accessKeyId}\naws_secret_access_key=${secretAccessKey}\n`,
  );
  const env = {
    MILLRACE_URL: cluster.url,
    AWS_SHARED_CREDENTIALS_FILE: file,
    AWS_CONFIG_FILE: file,
  };
  const run = runMillrace(["token", "--profile", "ops"], { env });
  expect([await run.ended, run.stderr]).toEqual([0, ""]);

  const key = run.stdout.trim();
  const kafka = await KafkaClient.connect(nodeNetwork, cluster.brokers[0].kafkaAddress, { key });
  await kafka.call("deleteTopics", { topics: [{ name: "nothing" }], timeoutMs: 1000 });
  kafka.close();
  await using queue = new Millrace({ url: cluster.url, key });
  await queue.topics.create("audited", { replicas: 1 });
  const named = () =>
    cluster.log("broker-1").match(/"role":"[^"]*role\/ops\/session".*an admin change/g);
  await waitFor("both lines", () => named()?.length === 2);
  expect(cluster.log("broker-1")).not.toMatch(/millrace_token|X-Amz/);
});
