// Sends one record each way in and out of a local cluster, and prints the secrets that it used.
import { Kafka } from "kafkajs";
import { startCluster } from "millrace/testing";

const tls = process.argv[2] === "tls";
const pushed = new Set();
const billing = ({ Records }) => Records.forEach(({ body }) => pushed.add(body));
const cluster = await startCluster({
  tls,
  auth: true,
  topics: { orders: {} },
  functions: { billing },
});
const { client, adminKey, ca, kafkaBootstrap } = cluster;
await client.subscriptions.create("billing", { topic: "orders", push: { lambda: "billing" } });
await client.topic("orders").send({ value: "confidential-over-http" });

const { token } = await client.keys.token();
const producer = new Kafka({
  ...{ brokers: kafkaBootstrap.split(","), ssl: tls && { ca }, logLevel: 0 },
  sasl: { mechanism: "plain", username: "user", password: token },
}).producer();
await producer.connect();
await producer.send({ topic: "orders", messages: [{ value: "confidential-over-kafka" }] });
await producer.disconnect();

const read = [];
for await (const { value } of client.topic("orders").read({ until: "end" })) read.push(value);
while (pushed.size < 2) await new Promise((resolve) => setTimeout(resolve, 20));
await cluster.stop();
console.log(
  JSON.stringify([...read, adminKey.split("_").at(-1), token.split(".").at(-1), '"secret"']),
);
