import * as openTelemetry from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { BasicTracerProvider } from "@opentelemetry/sdk-trace-base";
import { simulate, type World } from "../sim/world.ts";
import { collect } from "./support.ts";

const { context, propagation, trace, SpanKind, SpanStatusCode } = openTelemetry;
const spans = [];
const named = (name) => spans.filter((span) => span.name === name);
const idOf = (span) => span.spanContext().spanId;
const inRequest = (work) =>
  trace.getTracer("shop").startActiveSpan("request", (span) => work().finally(() => span.end()));

let world: World;
let queue;
beforeAll(() => {
  const recorder = { onStart() {}, onEnd: (span) => spans.push(span) };
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [recorder] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
});
afterAll(() => [trace, context, propagation].forEach((part) => part.disable()));
beforeEach(async () => {
  world = await simulate();
  for (const name of ["orders", "invoices"]) await world.createTopic(name, { partitions: 1 });
  queue = world.client({ openTelemetry });
  spans.length = 0;
});
afterEach(() => world[Symbol.asyncDispose]());

test("one trace follows a request through a transform to a worker", async () => {
  await inRequest(() => queue.topic("orders").send({ value: 1, headers: { source: "web" } }));
  const invoice = (_, tx) => tx.send("invoices", { value: 2 });
  await queue.group("billing").transform(["orders"], invoice, { until: "end" });
  await queue.subscriptions.create("emails", { topic: "invoices" });
  const fail = () => Promise.reject(new TypeError("no address"));
  void queue.subscription("emails").run(fail, { onError() {} });
  await world.until("the worker has failed", () => named("process invoices")[0]);
  await queue.close();

  const chain = ["request", "send orders", "process orders", "process invoices"].map(
    (name) => named(name)[0],
  );
  expect(chain.slice(1).map((span) => span.parentSpanContext.spanId)).toEqual(
    chain.slice(0, -1).map(idOf),
  );
  const common = { "messaging.system": "millrace", "messaging.destination.partition.id": "0" };
  expect(chain.slice(1)).toMatchObject([
    { kind: SpanKind.PRODUCER, attributes: { ...common, "messaging.operation.type": "send" } },
    {
      kind: SpanKind.CONSUMER,
      attributes: { ...common, "messaging.consumer.group.name": "billing" },
    },
    {
      status: { code: SpanStatusCode.ERROR },
      attributes: {
        "messaging.destination.subscription.name": "emails",
        "error.type": "TypeError",
      },
    },
  ]);
});

test("a read links to each sender, and a record that has a trace keeps it", async () => {
  const orders = queue.topic("orders");
  await orders.sendAll([{ value: 1, headers: [["a", "b"]] }, { value: 2 }]);
  const [first] = await collect(orders.read({ until: "end" }));
  await orders.send(first);

  const [sender] = named("send orders");
  expect(sender.attributes["messaging.batch.message_count"]).toBe(2);
  expect(first.header("traceparent")).toContain(idOf(sender));
  expect(named("receive orders")[0].links.map((link) => link.context.spanId)).toEqual(
    Array(2).fill(idOf(sender)),
  );
  expect((await collect(orders.read({ until: "end" })))[2].headers).toEqual(first.headers);
});

test("a transaction under an id is still recognized from another trace", async () => {
  const work = (tx) => tx.send("orders", { value: 1 });
  const run = () => inRequest(() => queue.transaction(work, { id: "t-1" }));

  expect([await run(), await run()]).toMatchObject([{ duplicate: false }, { duplicate: true }]);
});
