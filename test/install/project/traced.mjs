import { propagation } from "@opentelemetry/api";
import { Millrace } from "millrace";

propagation.setGlobalPropagator({
  inject: (_, carrier) => (carrier.traceparent = "ours"),
  extract: (context) => context,
});
const queue = new Millrace({ url: process.argv[2] });
await queue.topics.create("traced");
await queue.topic("traced").send({ value: 1 });
for await (const record of queue.topic("traced").read({ until: "end" })) {
  console.log(JSON.stringify(record.header("traceparent")));
}
await queue.close();
