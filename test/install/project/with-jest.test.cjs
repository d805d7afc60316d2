/* global expect, test */
// Jest with no configuration, which cannot load an ES module.
const { App, Stack } = require("aws-cdk-lib");
const { Template } = require("aws-cdk-lib/assertions");
const millrace = require("millrace");
const cdk = require("millrace/cdk");
const { startCluster } = require("millrace/testing");
const { roundTrip } = require("./round-trip.cjs");

test("a cluster serves the client", async () => {
  const cluster = await startCluster();

  const result = await roundTrip(millrace, cluster.url, "jest").finally(cluster.stop);

  expect(result).toEqual({ records: [["9007199254740993", true]], refusal: "topic_not_found" });
  expect(cluster.client).toBeInstanceOf(millrace.Millrace);
  await expect(startCluster({ brokers: 0 })).rejects.toBeInstanceOf(millrace.MillraceError);
}, 90_000);

test("the construct synthesizes", () => {
  const stack = new Stack(new App({ outdir: "jest.out" }), "Shop");
  new cdk.Millrace(stack, "Queue").addTopic("orders");

  Template.fromStack(stack).resourceCountIs("AWS::AutoScaling::AutoScalingGroup", 3);
});
