// Spans by OpenTelemetry's conventions for messaging. A record's headers carry its trace.
import type * as Api from "@opentelemetry/api";
import { MAX_RECORD_HEADERS } from "#core/records/record.ts";
import { messageOf, MillraceError } from "#core/runtime/errors.ts";
import type { StoredRecord } from "./consumer/stored-record.ts";
import { isPlainObject } from "./exact-json.ts";
import type { HeaderPair, OutgoingRecord } from "./producer/record-encoder.ts";

type OpenTelemetry = Pick<
  typeof Api,
  "context" | "propagation" | "trace" | "SpanKind" | "SpanStatusCode"
>;

export type Stamp = <T>(record: OutgoingRecord<T>) => OutgoingRecord<T>;
export type Consumer = { readonly group: string } | { readonly subscription: string };

/** The SDK keeps no more than this by default. */
const MAX_LINKS = 128;

export class Tracing {
  private readonly api: OpenTelemetry;
  private readonly tracer: Api.Tracer;

  /** It takes the module `@opentelemetry/api`, whose types a user may not have. */
  constructor(api: object) {
    this.api = api as OpenTelemetry;
    this.tracer = this.api.trace.getTracer("millrace");
  }

  /** A transaction has no one topic. `stamp` is absent while the application does not trace. */
  send<Result>(topic: string | undefined, work: (stamp?: Stamp) => Promise<Result>) {
    const { context, SpanKind } = this.api;
    const span = this.start("send", topic, { kind: SpanKind.PRODUCER }, context.active());
    return this.within(span, () => work(this.stamp()));
  }

  /** Notes what a send came to. */
  sent({ count, position }: { count: number; position?: { partition: number } | undefined }): void {
    this.api.trace
      .getActiveSpan()
      ?.setAttributes(
        count === 1
          ? { "messaging.destination.partition.id": String(position?.partition) }
          : { "messaging.batch.message_count": count },
      );
  }

  /** A single record's span goes on with the sender's trace. That of a batch links to each. */
  process(consumer: Consumer, records: readonly StoredRecord[], work: () => unknown): unknown {
    const { context, SpanKind } = this.api;
    const only = records.length === 1 ? records[0] : undefined;
    const parent = only ? this.contextOf(only, context.active()) : context.active();
    const span = this.start("process", topicOf(records), { kind: SpanKind.CONSUMER }, parent);
    this.describe(span, records)?.setAttributes(
      "group" in consumer
        ? { "messaging.consumer.group.name": consumer.group }
        : { "messaging.destination.subscription.name": consumer.subscription },
    );
    return this.within(span, work, parent);
  }

  /** For records that a read hands to the application. */
  receive(records: readonly StoredRecord[]): void {
    const { context, SpanKind } = this.api;
    if (records.length === 0) return;
    const span = this.start(
      "receive",
      topicOf(records),
      { kind: SpanKind.CLIENT },
      context.active(),
    );
    this.describe(span, records)?.end();
  }

  /** What gives records the trace that is active now. One that has a trace keeps it. */
  stamp(): Stamp | undefined {
    const carrier: Record<string, string> = {};
    this.api.propagation.inject(this.api.context.active(), carrier);
    const added = Object.entries(carrier);
    if (added.length === 0) return undefined;
    return (record) => {
      const own = record && pairsOf(record.headers ?? []);
      const isTaken = (pair: HeaderPair) => Object.hasOwn(carrier, pair?.[0]);
      if (!own || own.length + added.length > MAX_RECORD_HEADERS || own.some(isTaken))
        return record;
      return { ...record, headers: [...own, ...added] };
    };
  }

  private start(
    type: string,
    topic: string | undefined,
    options: Api.SpanOptions,
    parent: Api.Context,
  ) {
    const attributes = {
      "messaging.system": "millrace",
      "messaging.operation.name": type,
      "messaging.operation.type": type,
      "messaging.destination.name": topic,
    };
    return this.tracer.startSpan(
      topic ? `${type} ${topic}` : type,
      { ...options, attributes },
      parent,
    );
  }

  /** Gives the span if anything records it. */
  private describe(span: Api.Span, records: readonly StoredRecord[]): Api.Span | undefined {
    if (!span.isRecording()) return undefined;
    const { context, trace } = this.api;
    const outside = trace.deleteSpan(context.active());
    for (const record of records.slice(0, MAX_LINKS)) {
      const sender = trace.getSpanContext(this.contextOf(record, outside));
      if (sender) span.addLink({ context: sender });
    }
    const [{ partition, offset }] = records as [StoredRecord];
    return span.setAttributes(
      records.length > 1
        ? { "messaging.batch.message_count": records.length }
        : {
            "messaging.destination.partition.id": String(partition),
            "messaging.message.id": `${partition}-${offset}`,
          },
    );
  }

  private contextOf(record: StoredRecord, base: Api.Context): Api.Context {
    if (record.headers.length === 0) return base;
    const texts = record.headers.filter(([, value]) => typeof value === "string");
    return this.api.propagation.extract(base, Object.fromEntries(texts));
  }

  private async within<Result>(
    span: Api.Span,
    work: () => Result,
    parent = this.api.context.active(),
  ): Promise<Awaited<Result>> {
    const { context, trace, SpanStatusCode } = this.api;
    try {
      return await context.with(trace.setSpan(parent, span), work);
    } catch (error) {
      const name = error instanceof Error ? error.name : "_OTHER";
      span.setAttribute("error.type", error instanceof MillraceError ? error.code : name);
      span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
      throw error;
    } finally {
      span.end();
    }
  }
}

function topicOf(records: readonly StoredRecord[]): string | undefined {
  const topic = records[0]?.topic;
  return records.every((record) => record.topic === topic) ? topic : undefined;
}

/** Headers of any other form are left for the encoder to take or to refuse. */
function pairsOf(
  headers: NonNullable<OutgoingRecord["headers"]>,
): readonly HeaderPair[] | undefined {
  if (Array.isArray(headers) || headers instanceof Map) return [...(headers as HeaderPair[])];
  return isPlainObject(headers) ? (Object.entries(headers) as HeaderPair[]) : undefined;
}
