import { range } from "#core/runtime/collections.ts";
import { consoleFixture } from "./fixture.ts";

const site = consoleFixture({ restartDelayMs: 100 });

test("a drain is taken back from the overview", async () => {
  const [{ id, slot }] = site.cluster.brokers;
  await site.cluster.ok("POST", `/v1/brokers/${id}/drain`);
  await using overview = await site.open();

  await overview.click(`Stop draining ${slot}`);

  await overview.page.getByText("Draining", { exact: true }).waitFor({ state: "detached" });
  const { brokers } = await site.cluster.ok("GET", "/v1/cluster");
  expect(brokers.filter(({ draining }) => draining)).toEqual([]);
});

test("a broker dies and returns, while the overview, a group and a tail look on", async () => {
  const { cluster } = site;
  await site.stock("single", { partitions: 1, replicas: 1 }, [{ value: "alone" }]);
  await cluster.createTopic("triple");
  await site.poll("readers", { topics: ["single"] });
  await using overview = await site.open();
  await using tail = await site.open("topics/triple/records?start=live");
  await overview.sees("The cluster is healthy");
  await tail.sees(/^Live$/);
  const victim = await cluster.leaderOf("single", 0);
  const name = `broker-${cluster.brokers.findIndex(({ id }) => id === victim.id) + 1}`;

  // With its supervisor frozen, the broker stays dead for as long as the pages need.
  const allowRestart = cluster.freeze(cluster.file);
  process.kill(victim.pid, "SIGKILL");
  await overview.sees(`No answer from ${name} in ${victim.zone}`);
  await overview.sees("1 partition is offline");
  await overview.sees("3 partitions are short of copies");
  await overview.sees("2 of 3");
  await site.produce(
    "triple",
    range(3).map((partition) => ({ partition, value: "meanwhile" })),
  );
  await tail.sees("3 records seen");
  await using group = await site.open("groups/readers");
  await group.sees("single/0: Offline");
  await group.link("See why it has none").click();
  await group.sees("Offline: partition 0");

  allowRestart();
  await overview.sees("The cluster is healthy");
  await overview.sees("3 of 3");
  expect(await tail.cells("Records")).toHaveLength(3);
}, 120_000);

test("the overview is not green while the bucket or the table is down", async () => {
  const { cluster } = site;
  await using tab = await site.open();
  await tab.sees("The cluster is healthy");
  for (const [cutOff, headline] of [
    [() => cluster.cutOffBucket(), "cannot reach the S3 bucket"],
    [() => cluster.freeze(cluster.file.table), "cannot reach the DynamoDB table"],
  ] as const) {
    const restore = cutOff();
    try {
      await tab.sees(headline);
      expect(await tab.page.getByText("The cluster is healthy").count()).toBe(0);
    } finally {
      restore();
    }
    await tab.sees("The cluster is healthy");
  }
}, 120_000);

test("while nothing answers, a page keeps its figures and says that they are old", async () => {
  await site.cluster.createTopic("kept");
  await using tab = await site.open("topics/kept/partitions");
  await tab.cells("Partitions");

  await tab.page.context().setOffline(true);
  await tab.sees("This may be out of date");
  expect(await tab.cells("Partitions")).toHaveLength(3);
  await tab.link("Keys").click();
  await tab.sees("Millrace did not answer");

  await tab.page.context().setOffline(false);
  await tab.click("Try again");
  await tab.sees("No keys yet");
});
