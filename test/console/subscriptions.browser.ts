import { waitFor } from "../processes/harness.ts";
import { consoleFixture } from "./fixture.ts";

const site = consoleFixture();
const PATH = "/v1/subscriptions/emails";
const status = () => site.cluster.ok("GET", PATH);

test("it shows blocked keys and their errors as text, pauses, and redrives one letter or all", async () => {
  const hostile = '<img src=x onerror="document.title=1">';
  const keys = [hostile, hostile, "b", "c", "d"];
  await site.stock(
    "orders",
    { partitions: 1 },
    keys.map((key, value) => ({ key, value })),
  );
  await site.cluster.ok("POST", "/v1/subscriptions", { name: "emails", topic: "orders" });
  const [blocked, ...dead] = (await site.cluster.ok("POST", `${PATH}/receive`, {})).records;
  await site.cluster.ok("POST", `${PATH}/settle`, {
    retry: [{ receipt: blocked.receipt, delayMs: 3_600_000, error: "<b>No such mailbox</b>" }],
    reject: dead.map(({ receipt }) => ({ receipt, error: "The address is invalid." })),
  });
  await waitFor("the letters", async () => (await status()).dead === 3);

  await using tab = await site.open("subscriptions");
  await tab.sees("Keys blocked");
  await tab.link("emails").click();
  await tab.sees("3 dead letters");
  expect((await tab.cells("Blocked keys"))[0].slice(0, 4)).toEqual([
    hostile,
    "<b>No such mailbox</b>",
    "1",
    "1",
  ]);

  await tab.click("Pause");
  await tab.sees("Paused");
  expect((await status()).paused).toBe(true);

  await tab.visit("topics/emails.dead/records/0/0");
  await tab.sees("The address is invalid.");
  await tab.click("Redrive");
  await tab.sees("Redriven.");
  expect(await status()).toMatchObject({ dead: 2, backlog: 3 });

  await tab.visit("subscriptions/emails");
  await tab.click("Redrive");
  await tab.sees("Redrive 2 dead letters?");
  await tab.click("Redrive");
  await tab.sees("0 dead letters");
  await tab.click("Resume");
  await tab.sees("Keys blocked");
  const { records } = await site.cluster.ok("POST", `${PATH}/receive`, {});
  expect(records.map(({ key }) => key)).toEqual(["b", "c", "d"]);
});

test("it shows a pushed function, its concurrency and its last errors", async () => {
  await site.stock("invoices", { partitions: 1 }, [{ value: 1 }]);
  const push = { lambda: "billing", concurrency: 40 };
  await site.cluster.ok("POST", "/v1/subscriptions", { name: "billing", topic: "invoices", push });

  await using tab = await site.open("subscriptions/billing");
  await tab.sees("Records are held up");
  await tab.sees("0 open, 5 allowed now, at most 40");
  expect((await tab.cells("Last errors"))[0][1]).toContain("Lambda has no function billing");
});
