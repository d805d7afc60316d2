import type { Tab } from "./chromium.ts";
import { runMillrace } from "../processes/harness.ts";
import { consoleFixture } from "./fixture.ts";

const site = consoleFixture({ auth: true });
const linksIn = (tab: Tab, name: string) =>
  tab.page.getByRole("navigation", { name }).getByRole("link").allInnerTexts();

beforeAll(async () => {
  for (const topic of ["orders", "secrets"]) await site.stock(topic, {}, [{ value: topic }]);
  await site.poll("billing", { topics: ["orders"] });
});

async function openWith(grants: object[], address: string): Promise<Tab> {
  const { key } = await site.cluster.ok("POST", "/v1/keys", { name: "app", grants });
  const tab = await site.open(address);
  await tab.signIn(key);
  return tab;
}

test("a link leads through the sign-in, which lasts until the sign-out", async () => {
  await using tab = await site.open("topics/orders");
  await tab.field("API key").fill(`${site.cluster.key.slice(0, -4)}0000`);
  await tab.click("Sign in");
  await tab.page.locator('[aria-invalid="true"]').waitFor();

  await tab.signIn(site.cluster.key);
  await tab.page.reload();
  await tab.sees("1 record, and there are no more");
  await tab.click("Sign out");
  await tab.page.reload();
  await tab.field("API key").waitFor();
  expect(await tab.page.evaluate(() => sessionStorage.length + localStorage.length)).toBe(0);
  expect(tab.requests.filter((request) => request.includes("millrace_"))).toEqual([]);
});

test("a key is made, shown once, and revoked, which ends its session", async () => {
  await using tab = await site.open("keys");
  await tab.signIn(site.cluster.key);
  await tab.click("New key");
  await tab.field("Name").fill("reports");
  await tab.field("Topics").fill("or*ders");
  await tab.click("Create key");
  expect(await tab.notesOn("Topics")).toContain("neither a name nor a prefix");
  await tab.field("Topics").fill("ord*");
  await tab.page.keyboard.press("Enter");
  const key = await tab.front.locator("pre").innerText();
  await tab.page.keyboard.press("Enter");
  await tab.button("Done").hover();
  await tab.page.mouse.down({ clickCount: 2 });
  await tab.page.mouse.up({ clickCount: 2 });
  await tab.nextFrame();
  await tab.sees(key);
  await tab.click("Done");
  await tab.sees("topics ord*");
  expect(await tab.page.content()).not.toContain(key);

  await using holder = await site.open("topics/orders");
  await holder.signIn(key);
  await holder.sees("1 record, and there are no more");
  await tab.click("Revoke reports");
  await tab.click("Revoke key");
  await tab.button("Revoke reports").waitFor({ state: "detached" });
  expect(await tab.hasFocusInFront()).toBe(true);
  await holder.sees("Your key was revoked", 45_000);
});

test("a key that consumes is offered no change", async () => {
  const grants = [{ action: "consume", topics: ["orders"], groups: ["billing"] }];
  await using tab = await openWith(grants, "");
  expect((await tab.cells("Topics")).map(([name]) => name)).toEqual(["orders"]);
  expect(await linksIn(tab, "Sections")).toEqual(["Topics", "Groups", "Subscriptions"]);
  expect(await tab.link("New topic").count()).toBe(0);

  for (const [address, text] of [
    ["topics/orders/settings", "but not change them"],
    ["groups/billing", "Lag by partition"],
  ]) {
    await tab.visit(address);
    await tab.sees(text);
    const controls = "main :is(input, select, button:not(th *)):enabled";
    expect(await tab.page.locator(controls).count()).toBe(0);
  }
  await tab.visit("topics/orders/connect");
  await tab.sees('group("billing")');
  expect(await tab.page.getByText(/^Write /).count()).toBe(0);
});

test("an address that a key may not open leads to what it may see, and says why", async () => {
  await using tab = await openWith([{ action: "produce", topics: ["orders"] }], "");
  for (const [address, why] of [
    ["keys", "may not manage keys"],
    ["new-topic", "may create no topic"],
    ["groups", "no grant on any group"],
    ["groups/billing", 'no grant on the group "billing"'],
    ["topics/secrets", 'no grant on the topic "secrets"'],
  ]) {
    await tab.visit(address);
    await tab.sees(why);
    await tab.link("orders").waitFor();
  }

  await using watcher = await openWith([{ action: "consume", groups: ["billing"] }], "");
  await watcher.link("billing").click();
  await watcher.sees("Lag by partition");
  expect(await linksIn(watcher, "Sections")).toEqual(["Groups", "Subscriptions"]);
});

test("a key that produces is shown no record", async () => {
  await using tab = await openWith([{ action: "produce", topics: ["secrets"] }], "topics/secrets");
  await tab.cells("Partitions");
  expect(await linksIn(tab, "Topic")).toEqual(["Partitions", "Settings", "Connect"]);

  await tab.click("Produce a record");
  await tab.field("Value").fill("1");
  await tab.click("Produce");
  await tab.sees("Written to secrets");
  expect(await tab.front.getByRole("link").count()).toBe(0);
});

test("millrace console opens it signed in, and no address or request shows the token", async () => {
  const env = { MILLRACE_URL: site.cluster.url, MILLRACE_KEY: site.cluster.key };
  const run = runMillrace(["console", "--print"], { env });
  await run.ended;
  expect(run.stdout).not.toContain(site.cluster.key);

  await using tab = await site.open(new URL(run.stdout).hash.slice(2));
  await tab.sees("Sign out");
  expect([tab.page.url(), ...tab.requests].filter((text) => text.includes("millrace_"))).toEqual(
    [],
  );
});
