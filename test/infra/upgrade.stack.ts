// The last release's stack, upgraded to this one under load.
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT, waitFor } from "../processes/processes.ts";
import { checkOutRelease } from "../upgrade/release.ts";
import { Deployment } from "./deployment.ts";
import { Template } from "./template.ts";

jest.setTimeout(300_000);
process.setMaxListeners(100);

const checkout = fs.mkdtempSync(join(tmpdir(), "millrace-release-"));
let released: Template;
let current: Template;
let deployment: Deployment;

beforeAll(() => {
  checkOutRelease(checkout);
  // Its set-up would put its own packages into the directory that it shares with this checkout.
  released = Template.synthesize(checkout, {
    flags: ["--app", "node infra/package.js && node dist/app.js"],
  });
  current = Template.synthesize(ROOT);
  deployment = new Deployment(current, released);
});

afterAll(async () => {
  await deployment?.stop();
  for (const template of [released, current]) template?.[Symbol.dispose]();
  fs.rmSync(checkout, { recursive: true });
});

test("whatever holds data or an address stays, with no change that would replace it", () => {
  const changeable = {
    Table: ["DeletionProtectionEnabled"],
    AutoScalingGroup: [
      "LaunchTemplate",
      "MixedInstancesPolicy",
      "TargetGroupARNs",
      "NotificationConfigurations",
      "InstanceLifecyclePolicy",
    ],
    Listener: ["DefaultActions"],
  };
  const types = [
    "Table",
    "Bucket",
    "Secret",
    "VPC",
    "Subnet",
    "Api",
    "LoadBalancer",
    "TargetGroup",
    ...Object.keys(changeable),
  ];
  for (const type of types) {
    const ignored = Object.fromEntries((changeable[type] ?? []).map((name) => [name, undefined]));
    const fixedIn = (template, id) => ({ id, ...template.resources[id]?.Properties, ...ignored });
    expect(released.ids(type)).not.toEqual([]);
    for (const id of released.ids(type))
      expect(fixedIn(current, id)).toEqual(fixedIn(released, id));
  }
});

test("no write fails while it turns to TLS, and plain HTTP ends with the clean-up", async () => {
  const propertiesOf = (template, type) => template.properties(template.ids(type)[0]);
  const [oldLayout, layout] = [released, current].map((one) => propertiesOf(one, "MillraceLayout"));
  const boot = async (id: string, template: Template) => {
    const launched = await deployment.launch(id, {}, template);
    await launched.boot.ended;
    expect(launched.instance.calls("aws cloudformation signal-resource")).toEqual([
      expect.stringMatching(/SUCCESS$/),
    ]);
    return launched;
  };
  await deployment.start();
  const groups = released.ids("AutoScalingGroup");
  const brokers = await Promise.all(groups.map((id) => boot(id, released)));
  const key = propertiesOf(released, "MillraceKey");
  await deployment.customResource("Create", key, {}, released);
  const headers = { authorization: `Bearer ${deployment.account.secrets.get(key.SecretArn)}` };
  async function call(path: string, body: object) {
    const response = await fetch(deployment.gateway.url + path, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }
  await call("/v1/topics", { name: "orders", segmentMs: 1000 });
  let [count, isWanted] = [0, true];
  const writing = (async () => {
    for (; isWanted; await sleep(50))
      await call("/v1/topics/orders/records", { key: "a", value: count++ });
  })();
  writing.catch(() => {});

  await deployment.customResource("Update", layout, { OldResourceProperties: oldLayout });
  for (const [index, id] of groups.entries()) {
    const heir = await boot(id, current);
    await deployment.terminate(brokers[index].instance);
    brokers[index] = heir;
  }
  const plainStatus = async () =>
    (await fetch(`http://${brokers[0].address}/v1/topics`, { headers })).status;
  expect(await plainStatus()).toBe(200);
  deployment.finishUpgrade();
  await deployment.customResource("Delete", oldLayout);
  await waitFor("plain HTTP to end", async () => (await plainStatus()) === 403, 120_000);
  const countThen = count;
  await Promise.race([writing, waitFor("more writes", () => count > countThen + 10)]);
  isWanted = false;
  await writing;

  const pages = [await call("/v1/topics/orders/read", { until: "end" })];
  while (!pages.at(-1).done)
    pages.push(await call("/v1/topics/orders/read", { cursor: pages.at(-1).cursor }));
  const values = pages.flatMap(({ records }) => records.map(({ value }) => value));
  expect(values).toEqual([...Array(count).keys()]);
});
