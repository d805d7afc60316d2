import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { range } from "#core/runtime/collections.ts";
import { ROOT } from "../processes/processes.ts";
import { consoleFixture } from "./fixture.ts";

const site = consoleFixture();
const describeTopic = (name: string) => site.cluster.ok("GET", `/v1/topics/${name}`);

test("a topic is created in human units, with each problem beside its field", async () => {
  await using tab = await site.open("topics");
  await tab.link("New topic").click();
  await tab.field("Name").fill("no spaces");
  await tab.field("Segment size").fill("0.01");
  await tab.click("Create topic");
  expect(await tab.notesOn("Name")).toContain("A name has");
  expect(await tab.notesOn("Segment size")).toContain("from 64 KiB to 1 GiB");

  await tab.field("Name").fill("orders");
  await tab.field("Segment size").fill("1.5");
  await tab.field("Keep records for: unit").selectOption("hours");
  await tab.field("Replicas").fill("4");
  await tab.click("Create topic");
  await tab.page.locator('[aria-invalid="true"]').waitFor();
  expect(await tab.notesOn("Replicas")).toMatch(/4.* 3/s);

  await tab.field("Replicas").fill("3");
  await tab.click("Create topic");
  await tab.sees("No records here");
  expect(await describeTopic("orders")).toMatchObject({
    segmentBytes: 1_572_864,
    retentionMs: 7 * 3_600_000,
  });
});

test("a topic is given more replicas, a schema and a deadline for erasure", async () => {
  await site.cluster.createTopic("customers", { replicas: 1, compact: true });
  await using tab = await site.open("topics/customers/settings");
  await tab.field("Replicas").fill("3");
  await tab.field("Erase within: unit").selectOption("days");
  await tab.field("Erase within").fill("30");
  await tab.field("JSON Schema").fill('{"requird": ["name"]}');
  await tab.click("Review");
  await tab.click("Save changes");
  await tab.sees('unknown keyword: "requird"');

  await tab.field("JSON Schema").fill('{"required": ["name"]}');
  await tab.click("Review");
  await tab.click("Save changes");

  await tab.sees("Saved.");
  expect(await describeTopic("customers")).toMatchObject({
    ...{ replicas: 3, minInSync: 2, maxCompactionLagMs: 30 * 86_400_000 },
    schema: { required: ["name"] },
  });
  await site.cluster.ok("DELETE", "/v1/topics/customers");
});

test("a risky edit says what it costs first, and spares what someone else changed", async () => {
  const records = range(30).map((value) => ({ value }));
  await site.stock("risky", {}, records);
  await site.poll("slow", { topics: ["risky"] });
  await using tab = await site.open("topics/risky/settings");
  await tab.field("Minimum in sync").fill("1");
  await tab.field("Keep records for: unit").selectOption("ms");
  await site.cluster.ok("PATCH", "/v1/topics/risky", { compression: "gzip" });
  await tab.click("Review");

  await tab.sees("only one disk holds it");
  await tab.sees("some can stay for about 10 minutes more");
  await tab.sees("This removes 30 of its 30 records. Not yet read by slow (30).");
  expect(await describeTopic("risky")).toMatchObject({ minInSync: 2 });
  await tab.click("Save changes");
  await tab.sees("Saved.");
  expect(await describeTopic("risky")).toMatchObject({
    minInSync: 1,
    retentionMs: 7,
    compression: "gzip",
  });
});

test("a size limit counts what is not in the bucket yet, and asks again if more has come", async () => {
  const records = range(100).map(() => ({ value: "x".repeat(1000) }));
  await site.stock("bulky", { partitions: 1 }, records);
  await using tab = await site.open("topics/bulky/settings");
  await tab.field("Size limit per partition: unit").selectOption("KiB");
  await tab.field("Size limit per partition").fill("50");
  await tab.click("Review");
  await tab.sees(/This removes up to 4\d(\.\d)? KiB/);

  await site.produce("bulky", records);
  await tab.click("Save changes");
  await tab.sees("Nothing was done");
  await tab.sees(/This removes up to 14\d(\.\d)? KiB/);
  await tab.page.keyboard.press("Enter");
  expect(await describeTopic("bulky")).toMatchObject({ retentionBytes: null });
  await tab.click("Save changes");
  await tab.sees("Saved.");
  expect(await tab.hasFocusInFront()).toBe(true);
  expect(await describeTopic("bulky")).toMatchObject({ retentionBytes: 51_200 });
});

test("a topic that has filled since its deletion was previewed is not deleted", async () => {
  await site.cluster.createTopic("filling");
  await using tab = await site.open("topics/filling/settings");
  await tab.click("Delete topic");
  await tab.sees("This removes 0 records.");
  await site.produce("filling", [{ value: 1 }]);
  await tab.field("Type filling to confirm").fill("filling");
  await tab.click("Delete topic");
  await tab.sees("This removes 1 record.");
  expect(await site.cluster.readAll("filling")).toHaveLength(1);
});

test("a truncation removes what it previewed, and spares a record that came since", async () => {
  await site.stock("purged", { partitions: 1 }, [{ value: 1 }, { value: 2 }, { value: 3 }]);
  await site.poll("unaware", { topics: ["purged"] });
  await using tab = await site.open("topics/purged/settings");
  await tab.click("Truncate");
  await tab.sees("This removes 0 records.");
  await tab.field("Records to remove").selectOption("offset");
  await tab.field("First offset to keep").fill("4");
  await tab.sees("ends at offset 3");
  await tab.field("Records to remove").selectOption("latest");
  await tab.sees("This removes 3 records. Not yet read by unaware (3).");
  expect(await tab.button("Remove records").isDisabled()).toBe(true);

  await site.produce("purged", [{ value: 4 }]);
  await tab.field("Type purged to confirm").fill("purged");
  await tab.click("Remove records");
  await tab.button("Remove records").waitFor({ state: "hidden" });
  expect(await site.cluster.readAll("purged")).toMatchObject([{ offset: 3, value: 4 }]);
});

test("a name that is in use makes no topic, even with the same settings", async () => {
  await site.cluster.createTopic("taken");
  await using tab = await site.open("new-topic");
  await tab.field("Name").fill("taken");
  await tab.click("Create topic");
  await tab.sees("A topic with this name exists already.");
});

test("a save that is under way cannot be cancelled, and its dialog stays", async () => {
  await site.cluster.createTopic("slowly");
  await using tab = await site.open("topics/slowly/settings");
  const release = await tab.delay("PATCH", "**/v1/topics/slowly");
  await tab.field("Compression").selectOption("gzip");
  await tab.click("Review");
  await tab.click("Save changes");
  for (let presses = 0; presses < 3; presses++) await tab.page.keyboard.press("Escape");
  await tab.nextFrame();
  await tab.sees("Change slowly?");
  for (const name of ["Cancel", "Close"]) expect(await tab.button(name).isDisabled()).toBe(true);
  expect(await tab.hasFocusInFront()).toBe(true);
  release();
  await tab.sees("Saved.");
});

test("a topic grows by a whole multiple only, and its group waits for the old partition", async () => {
  await site.stock("small", { partitions: 2 }, [{ partition: 0, value: "old" }]);
  await site.poll("behind", { topics: ["small"] });
  await using tab = await site.open("topics/small/settings");
  await tab.field("Partitions").fill("3");
  await tab.sees("millrace topics copy small small-3 --partitions 3");
  await tab.field("Partitions").fill("4");
  await tab.click("Review");
  await tab.sees("This cannot be undone");
  await tab.click("Save changes");
  await tab.sees("Saved.");
  expect(await describeTopic("small")).toMatchObject({ partitions: 4 });

  await site.produce("small", [{ partition: 2, value: "new" }]);
  await tab.visit("groups/behind");
  await tab.sees("Waits for partition 0");
});

test("a topic is deleted by keyboard alone, once its name is typed", async () => {
  await site.cluster.createTopic("doomed");
  await using tab = await site.open("topics");
  await tab.pressOn(tab.link("doomed"));
  await tab.pressOn(tab.link("Settings"));
  await tab.pressOn(tab.button("Delete topic"));
  await tab.sees("Type doomed to confirm");
  await tab.page.keyboard.press("Escape");
  await tab.page.locator("button.danger:focus").waitFor();
  await tab.page.keyboard.press("Enter");
  await tab.sees("Type doomed to confirm");
  await tab.sees("This removes 0 records");
  await tab.page.keyboard.type("doom");
  expect(await tab.button("Delete topic").isDisabled()).toBe(true);

  await tab.page.keyboard.type("ed\n");
  await tab.link("New topic").waitFor();
  expect((await site.cluster.call("GET", "/v1/topics/doomed")).status).toBe(404);
});

test("a busy topic shows its rate, and leads to its hot key", async () => {
  await site.cluster.createTopic("skewed", { partitions: 1 });
  const records = range(200).map((at) => ({ key: at % 2 ? "<b>whale" : `k${at}`, value: at }));
  await using tab = await site.open("topics/skewed");
  let isWanted = true;
  const write = async () => {
    for (; isWanted; await sleep(200)) await site.produce("skewed", records);
  };
  const look = async () => {
    await tab.link("Hot key").click();
    await tab.sees(/<b>whale has \d\d% of the recent records of partition 0/);
    await tab.sees(/^Written a second[1-9]/);
    return tab.cells("Partitions");
  };

  const [[cells]] = await Promise.all([look().finally(() => (isWanted = false)), write()]);
  expect(cells.at(-1)).toMatch(/^\d\d%<b>whale$/);
});

test("a partition shows its leader, its replicas, and its size there and in S3", async () => {
  const records = range(2000).map((value) => ({ value }));
  await site.stock("sized", { partitions: 1, segmentMs: 1000 }, records);
  await using tab = await site.open("topics/sized/partitions");
  await tab.sees(/^broker-\d$/);

  const [{ leader: leaderId }] = (await describeTopic("sized")).status;
  const leader = site.cluster.brokers.findIndex(({ id }) => id === leaderId) + 1;
  const [cells] = await tab.cells("Partitions");
  expect(cells.slice(0, 2)).toEqual(["0", `broker-${leader}`]);
  expect(cells[2].match(/broker-\d/g).sort()).toEqual(["broker-1", "broker-2", "broker-3"]);
  expect(cells.slice(3, 7)).toEqual(["0", "2000", "2,000", expect.stringMatching(/^[\d.]+ KiB$/)]);
  await tab.page.locator("tbody td:nth-child(8)", { hasText: "KiB" }).waitFor();
});

test("the lines to paste work as they are", async () => {
  await site.cluster.createTopic("pasted", { partitions: 1 });
  await using tab = await site.open("topics/pasted/connect");
  await tab.sees("Write with curl");
  const [write, read, send, consume] = await tab.page.locator("pre").allTextContents();
  const run = async (program: string, ...args: string[]) =>
    (await promisify(execFile)(program, args, { cwd: ROOT })).stdout;
  const runModule = (code: string) => run(process.execPath, "--input-type=module", "-e", code);

  await run("bash", "-c", write);
  await runModule(send);
  const sent = { key: "c-17", value: { total: 42 } };
  expect(JSON.parse(await run("bash", "-c", read)).records).toMatchObject([sent, sent]);
  const stopAtFirst =
    "const { log } = console; console.log = (...all) => process.exit(log(...all));";
  expect(await runModule(stopAtFirst + consume)).toBe("c-17 { total: 42 }\n");
});

test("a search, a page of the list and the theme survive a reload", async () => {
  const names = range(52).map((at) => `many-${String(at).padStart(2, "0")}`);
  for (const name of names) await site.cluster.createTopic(name, { partitions: 1, replicas: 1 });
  await using tab = await site.open("topics");
  await tab.field("Find a topic").fill("MANY");
  await tab.click("Next");
  await tab.field("Theme").selectOption("Dark");

  await tab.page.reload();
  expect((await tab.cells("Topics")).map(([name]) => name)).toEqual(names.slice(50));
  const scheme = await tab.page.evaluate(() => getComputedStyle(document.body).colorScheme);
  expect(scheme).toBe("dark");
});
