// All of 127.0.0.0/8 is this machine, so a second address there stands in for a container's.
import { Kafka, logLevel } from "kafkajs";
import { hostsOf } from "#tools/local/hosts.ts";
import { startCluster } from "./harness.ts";

test("clients of both protocols are sent to the address that is advertised", async () => {
  await using cluster = await startCluster({ host: "127.0.0.2", brokers: 1 });
  await cluster.createTopic("orders", { replicas: 1 });
  const brokers = cluster.file.kafkaBootstrap.split(",");
  const admin = new Kafka({ brokers, logLevel: logLevel.NOTHING }).admin();
  await admin.connect();

  const described = await admin.describeCluster().finally(() => admin.disconnect());

  expect(described.brokers).toMatchObject([{ host: "127.0.0.2" }]);
  expect((await cluster.ok("GET", "/v1/topics/orders")).status[0].leaderUrl).toContain("127.0.0.2");
  await expect(fetch(cluster.url.replace("127.0.0.2", "127.0.0.1"))).rejects.toThrow();
});

test.each([
  [{ host: "0.0.0.0" }, "Add --auth"],
  [{ advertisedHost: "millrace" }, "Add --auth"],
  [{ host: "millrace" }, "A name goes in the advertised host"],
  [{ advertisedHost: "millrace:7070" }, "with no port"],
])("%j is refused", (options, reason) => {
  expect(() => hostsOf(options, false)).toThrow(reason);
});

test("with keys, it may listen everywhere under a service's name", () => {
  expect(hostsOf({ host: "0.0.0.0", advertisedHost: "Millrace" }, true)).toEqual({
    bound: "0.0.0.0",
    advertised: "millrace",
    inner: "127.0.0.1",
  });
});
