// A Kafka client writes one order, which it, a subscription's worker and a pushed function all get.
import { Kafka, logLevel } from "kafkajs";
import { recordsOf } from "millrace";
import { startCluster } from "millrace/testing";

const got = {};
let finish;
const finished = new Promise((resolve) => (finish = resolve));
const note = (who, value) => {
  got[who] = String(value);
  if (Object.keys(got).length === 3) finish();
};

const cluster = await startCluster({
  brokers: 1,
  topics: { orders: { partitions: 1, schema: { required: ["total"] } } },
  functions: { billing: async (event) => note("function", recordsOf(event)[0].value) },
});
const kafka = new Kafka({ brokers: cluster.kafkaBootstrap.split(","), logLevel: logLevel.NOTHING });
const [producer, consumer] = [
  kafka.producer(),
  kafka.consumer({ groupId: "audit", maxWaitTimeInMs: 100 }),
];
try {
  const { client } = cluster;
  await client.subscriptions.create("billing", { topic: "orders", push: { lambda: "billing" } });
  await client.subscriptions.create("emails", { topic: "orders" });
  void client.subscription("emails").run(({ value }) => note("worker", value));
  await Promise.all([producer.connect(), consumer.connect()]);
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => note("kafka", message.value) });
  await producer.send({ topic: "orders", messages: [{ value: '{"total":42}' }] });
  await finished;
  const refusal = await client
    .topic("orders")
    .send({ value: {} })
    .catch(({ code }) => code);
  console.log(JSON.stringify({ ...got, refusal }));
} finally {
  await Promise.all([producer.disconnect(), consumer.disconnect()]);
  await cluster.stop();
}
