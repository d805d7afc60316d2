// One deployment's life, in order, from what a bare `cdk synth` produced. It needs Linux, bash,
// MinIO, Chromium and Node 24.
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Kafka } from "kafkajs";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { decodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import { Millrace } from "../../lib/exports/node.ts";
import { launchChromium, Tab } from "../console/chromium.ts";
import { ROOT, runMillrace, waitFor } from "../processes/processes.ts";
import { allows } from "./account.ts";
import { Deployment } from "./deployment.ts";
import { ACCOUNT } from "./sts.ts";
import { STACK_ID, Template } from "./template.ts";

jest.setTimeout(300_000);
process.setMaxListeners(100);

const HOUR_MS = 3_600_000;
const brokers = new Map<string, Awaited<ReturnType<Deployment["launch"]>>>();
let template: Template;
let deployment: Deployment;
let adminKey: string;

beforeAll(async () => {
  template = Template.synthesize(ROOT, { flags: ["--strict"] });
  deployment = new Deployment(template);
  await deployment.start();
});

afterAll(async () => {
  await deployment?.stop();
  template?.[Symbol.dispose]();
});

function request(method: string, path: string, body?) {
  const headers = { authorization: `Bearer ${adminKey}` };
  return fetch(deployment.gateway.url + path, { method, headers, body: JSON.stringify(body) });
}

async function call(...args: Parameters<typeof request>) {
  const response = await request(...args);
  if (!response.ok) throw new Error(`${args[1]}: ${response.status} ${await response.text()}`);
  return response.json();
}

const signalsOf = (instance) => instance.calls("aws cloudformation signal-resource");

async function launch(groupId: string) {
  const launched = await deployment.launch(groupId);
  const { boot, instance } = launched;
  await boot.ended;
  const broker = instance.units.get("millrace.service");
  expect([signalsOf(instance), boot.stderr, broker?.stderr]).toEqual([
    [
      expect.stringMatching(
        `${STACK_ID} --logical-resource-id ${groupId} --unique-id i-.* SUCCESS$`,
      ),
    ],
    "",
    "",
  ]);
  return launched;
}

const declare = (type: string, Name: string, settings = {}) =>
  deployment.customResource(type, {
    ...{ Kind: "Topic", Name, OnRemoval: "delete" },
    Settings: JSON.stringify(settings),
  });

test("the stack is created: brokers boot in turn, then the admin key and topics follow", async () => {
  const [layout, key] = ["MillraceLayout", "MillraceKey"].map((type) =>
    template.properties(template.ids(type)[0]),
  );
  expect(await deployment.customResource("Create", layout)).toMatchObject({
    Status: "SUCCESS",
    PhysicalResourceId: `layout-${layout.FormatLevel}`,
  });
  for (const id of template.ids("AutoScalingGroup")) brokers.set(id, await launch(id));
  expect((await fetch(`${deployment.gateway.url}/v1/topics`)).status).toBe(401);

  expect(await deployment.customResource("Create", key)).toEqual({
    ...{
      Status: "SUCCESS",
      StackId: STACK_ID,
      RequestId: "request",
      LogicalResourceId: "Resource",
    },
    PhysicalResourceId: expect.any(String),
    Data: { SecretArn: key.SecretArn },
    contentType: undefined,
  });
  adminKey = deployment.account.secrets.get(key.SecretArn);
  expect(await declare("Create", "orders", { segmentMs: 1000 })).toMatchObject({
    Status: "SUCCESS",
  });
  expect(await declare("Update", "orders", { compact: true })).toMatchObject({
    Status: "FAILED",
    Reason: expect.stringContaining("cannot be changed"),
  });

  expect(await call("GET", "/v1/topics/orders")).toMatchObject({ managedBy: "Millrace" });
});

test("a broker holds the arm64 checksum module, and runs with this processor's", () => {
  const [{ instance }] = brokers.values();
  const module = instance.path("opt/millrace/node_modules/@node-rs/crc32");
  const ELF_AARCH64 = 183;
  expect(fs.readFileSync(`${module}/crc32.linux-arm64-gnu.node`).readUInt16LE(18)).toBe(
    ELF_AARCH64,
  );
  const { pid } = instance.units.get("millrace.service");
  expect(fs.readFileSync(`/proc/${pid}/maps`, "utf8")).toContain(`${module}/crc32.linux-`);
  const { collect_list } = JSON.parse(instance.read("etc/millrace/log-agent.json")).logs
    .logs_collected.files;
  expect(instance.read("etc/systemd/system/millrace.service")).toContain(
    `append:${collect_list[0].file_path}`,
  );
});

test("a group reads what the ingest Lambda wrote, and commits in a transaction", async () => {
  await call("POST", "/v1/topics/orders/records", { value: "first", dedupeId: "1" });
  const join = { topics: ["orders"], transactional: true };
  const { records, cursor } = await call("POST", "/v1/groups/billing/poll", join);
  const consumed = { group: "billing", cursor };
  await call("POST", "/v1/transactions", {
    records: [{ topic: "orders", value: "second" }],
    consumed,
  });
  expect(records).toMatchObject([{ value: "first" }]);
  const { offsets } = await call("GET", "/v1/groups/billing");
  expect(offsets.filter(({ committed }) => committed > 0)).toHaveLength(1);
});

test("the console's Lambda serves the page and all that it names, without a key", async () => {
  const { url } = deployment.gateway;
  const page = await fetch(url);
  expect(page.headers.get("content-security-policy")).toContain("default-src 'none'");
  const names = (await page.text()).match(/(?<="\/console\/)[^"]+/g);
  expect(names).toContain("main.js");
  for (const name of names) {
    const built = fs.readFileSync(join(ROOT, "dist/console/files", name), "utf8");
    expect(await (await fetch(`${url}/console/${name}`)).text()).toBe(built);
  }
});

test("the console signs in and produces", async () => {
  await using browser = await launchChromium();
  await using tab = await Tab.open(browser, deployment.gateway.url, "topics/orders");
  await tab.signIn(adminKey);
  await tab.sees("Managed by Millrace");
  await tab.click("Produce a record");
  await tab.field("Value").fill('{"from": "the console"}');
  await tab.click("Produce");
  await tab.click("Done");
  await tab.sees('{"from": "the console"}');
  const { records } = await call("GET", "/v1/topics/orders/records?until=end");
  expect(records.map(({ value }) => value)).toContainEqual({ from: "the console" });
});

test("a role writes over TLS and through the Lambda, and its token signs a Kafka client in", async () => {
  await declare("Create", "payments");
  const RoleArn = `arn:aws:iam::${ACCOUNT}:role/checkout`;
  const Grants = JSON.stringify([{ action: "admin", topics: ["payments"] }]);
  await deployment.customResource("Create", {
    Kind: "Role",
    Name: "checkout",
    RoleArn,
    RoleId: "AROAcheckout",
    Grants,
  });
  const credentials = deployment.sts.assume("checkout");
  const ca = template.output("CaCertificate");
  await using inside = new Millrace({
    url: template.output("PrivateUrl"),
    ca,
    iam: async () => credentials,
  });
  await using outside = new Millrace({ url: deployment.gateway.url, iam: async () => credentials });
  for (const queue of [inside, outside]) await queue.topic("payments").send({ value: "ours" });

  const producer = new Kafka({
    ...{ brokers: [template.output("KafkaBootstrap")], ssl: { ca }, logLevel: 0 },
    sasl: { mechanism: "plain", username: "checkout", password: (await inside.keys.token()).token },
  }).producer();
  await producer.connect();
  await producer.send({ topic: "payments", messages: [{ value: "Kafka's" }] });
  await producer.disconnect();

  expect((await call("GET", "/v1/topics/payments/records?until=end")).records).toHaveLength(3);
  const [{ address }] = brokers.values();
  expect((await fetch(`http://${address}/v1/topics`)).status).toBe(403);
});

test("the example shop's function handles an order, once its policy lets the brokers call it", async () => {
  using shop = Template.synthesize(ROOT, {
    flags: ["--app", "node docs/examples/shop/app.mjs"],
    stack: "Shop",
  });
  shop.attributes.Name = "orders";
  const subscription = shop.properties(shop.ids("MillraceSubscription")[0]);
  const status = () => call("GET", "/v1/subscriptions/billing");
  expect(await deployment.customResource("Create", subscription)).toMatchObject({
    Status: "SUCCESS",
  });
  await call("POST", "/v1/topics/orders/records", { key: "c-17", value: { total: 42 } });
  await waitFor("the refusal", async () => (await status()).problem?.code === "function_forbidden");

  deployment.stacks.push(shop);
  await waitFor("the charge", () =>
    deployment.outputs.some(({ stdout }) => stdout.includes("Charged c-17 42.")),
  );
  deployment.stacks.pop();
});

test("the doctor finds nothing wrong", async () => {
  const env = { MILLRACE_URL: deployment.gateway.url, MILLRACE_KEY: adminKey };
  const doctor = runMillrace(["doctor"], { env });

  await doctor.ended;
  const findings = doctor.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line || "{}"));
  expect([doctor.stderr, findings.filter(({ outcome }) => outcome !== "ok")]).toEqual(["", []]);
  expect(findings.map(({ check }) => check)).toEqual(
    expect.arrayContaining(["tls", "iam", "kafka", "push", "tiering"]),
  );
});

describe("under load", () => {
  // Nothing of "single" is tiered or copied, so an instance that ends too early loses records.
  const topics = { triple: { segmentMs: 1000, localRetentionMs: 0 }, single: { replicas: 1 } };
  let writing: Promise<number>;
  let isWanted = true;

  async function write(): Promise<number> {
    let count = 0;
    for (; isWanted; count++, await sleep(20)) {
      const records = ["a", "b", "c", "d", "e", "f"].map((key) => ({ key, value: count }));
      const toEach = Object.keys(topics).map((topic) =>
        call("POST", `/v1/topics/${topic}/records`, records),
      );
      await Promise.all(toEach);
    }
    return count;
  }

  beforeAll(async () => {
    for (const [name, settings] of Object.entries(topics))
      await call("POST", "/v1/topics", { name, ...settings });
    writing = write();
    writing.catch(() => {});
  });

  afterAll(() => void (isWanted = false));

  test("a deploy replaces every broker, killing each old one at its heir's signal", async () => {
    const idsNow = async () => (await call("GET", "/v1/cluster")).brokers.map(({ id }) => id);
    const before = await idsNow();

    for (const [id, old] of brokers) {
      brokers.set(id, await launch(id));
      await deployment.terminate(old.instance);
    }

    await waitFor("the old to retire", async () =>
      (await idsNow()).every((id) => !before.includes(id)),
    );
  });

  test("a rollback ends a new broker only once it has given its replicas back", async () => {
    const [id] = brokers.keys();
    const { instance } = await launch(id);

    instance.write("lifecycle", "Terminated");
    await waitFor(
      "the hook",
      () => instance.calls("aws autoscaling complete-lifecycle-action")[0],
      120_000,
    );
    await deployment.terminate(instance);
  });

  test("no write failed, and each is there once and in order", async () => {
    isWanted = false;
    const count = await writing;

    for (const topic of Object.keys(topics)) {
      const byKey = {};
      for (let page = { cursor: undefined, done: false }; !page.done;) {
        const from = page.cursor ? { cursor: page.cursor } : { until: "end" };
        page = await call("POST", `/v1/topics/${topic}/read`, { ...from, maxRecords: 10_000 });
        for (const { key, value } of page.records) (byKey[key] ??= []).push(value);
      }
      expect(Object.values(byKey)).toEqual(Array(6).fill([...Array(count).keys()]));
    }
    expect(count).toBeGreaterThan(0);
  });
});

test.each([
  ["in a deploy signals so", "", []],
  [
    "outside one has its instance replaced",
    "[[ $2 == signal-resource ]] && exit 1;",
    ["terminate-instance-in-auto-scaling-group", "complete-lifecycle-action"],
  ],
])("a boot that fails %s", async (_, refusal, steps) => {
  const [id] = brokers.keys();
  const standIns = { unzip: "false", sleep: "", aws: `${refusal} true` };
  const { instance, boot } = await deployment.launch(id, { standIns });
  await boot.ended;
  expect(signalsOf(instance)[0]).toMatch(/FAILURE$/);
  expect(instance.calls("aws autoscaling").map((line) => line.split(" ")[2])).toEqual(steps);
  await deployment.terminate(instance);
});

test("each CloudWatch metric is a number in what a broker logs", async () => {
  const lines = () =>
    deployment.outputs.flatMap(({ stdout }) => stdout.match(/^\{.*"metrics".*$/gm) ?? []);
  for (const id of template.ids("MetricFilter")) {
    const { FilterPattern } = template.properties(id);
    const [, message, field] = /\$\.msg = "(\w+)".*\$\.(\w+) >= 0/.exec(FilterPattern);
    const matches = (line) => line.msg === message && line[field] >= 0;
    await waitFor(
      field,
      () =>
        lines()
          .map((line) => JSON.parse(line))
          .some(matches),
      130_000,
    );
  }
  const [{ address }] = brokers.values();
  const scrape = {
    method: "GET",
    target: "/metrics",
    headers: { authorization: `Bearer ${adminKey}` },
    body: NO_BYTES,
  };
  const { body } = await createHttpTransport({ ca: template.output("CaCertificate") })(
    `https://${address}`,
    scrape,
  );
  expect(decodeText(body[0])).toContain("millrace_replicas");
});

test("each role may do what its code did, and no other action on the table or the bucket", async () => {
  const maintain = deployment.lambda("Maintenance");
  await call("PATCH", "/v1/topics/triple", { retentionMs: HOUR_MS });
  await maintain({});
  await declare("Delete", "orders");
  await waitFor(
    "the deletion",
    async () => (await request("GET", "/v1/topics/orders")).status === 404,
  );
  // Objects and pointers are deleted only after hours.
  for (const hours of [2, 4, 6]) {
    const run = () => maintain({}, { aheadMs: hours * HOUR_MS });
    // The bucket's clock does not leap, and the SDK allows for that only once it has been refused.
    await run().catch((error) =>
      /RequestTimeTooSkewed/.test(error) ? run() : Promise.reject(error),
    );
  }
  const [layout] = template.ids("MillraceLayout").map((id) => template.properties(id));
  const fewer = { ...layout, Slots: layout.Slots.slice(1) };
  await call("DELETE", "/v1/subscriptions/billing");
  for (const name of ["triple", "payments", "billing.dead"])
    await call("DELETE", `/v1/topics/${name}`);
  const shrunk = await deployment.customResource("Update", fewer, {
    OldResourceProperties: layout,
  });
  expect([shrunk.Status, shrunk.Reason]).toEqual(["SUCCESS", undefined]);

  for (const [role, uses] of deployment.account.uses) {
    const statements = template.statementsOf(role);
    const refused = uses.filter((use) => !statements.some((one) => allows(one, use)));
    const unused = statements
      .flatMap(({ Action }) => Action)
      .filter(
        (action) => /^(dynamodb|s3):/.test(action) && !uses.some((use) => use.action === action),
      );
    // Brokers need the first so that S3 says which objects are missing. No catalog is read here.
    const spare = role.includes("Brokers")
      ? "s3:ListBucket"
      : role.includes("Resources") && "s3:GetObject";
    expect({
      role,
      refused: refused.slice(0, 5),
      unused: unused.filter((one) => one !== spare),
    }).toEqual({ role, refused: [], unused: [] });
  }
});

test("neither the admin key nor the authority's is in any log, answer or template", () => {
  const texts = deployment.outputs.flatMap(({ stdout, stderr }) => [stdout, String(stderr)]);
  const secret = adminKey.split("_").at(-1);
  expect(
    [...texts, JSON.stringify(template.resources)].filter(
      (text) => text.includes(secret) || text.includes("PRIVATE KEY"),
    ),
  ).toEqual([]);
});
