import { invariant } from "#core/runtime/errors.ts";
import { Chunk } from "./consumer/chunk.ts";
import { copyOfOptions, type ReadBatch, type ReadOptions, readPages } from "./consumer/pages.ts";
import { StoredRecord } from "./consumer/stored-record.ts";
import { MapFollower, type MapOptions, type TopicMap } from "./consumer/topic-map.ts";
import type { Links } from "./links.ts";
import { checkNoOptions, invalidOption } from "./option-check.ts";
import type { Producer, RecordIterable } from "./producer/producer.ts";
import type { Delivery, Position } from "./producer/receipt.ts";
import type { OutgoingRecord } from "./producer/record-encoder.ts";
import type { Prepare } from "./producer/record-feed.ts";
import { checkValue, parseValue, type StandardSchema } from "./standard-schema.ts";
import type { Stamp } from "./tracing.ts";

/** Sends to and reads from one topic, whose values are sent as `Input` and read as `T`. */
export class TopicClient<T = unknown, Input = T> {
  constructor(
    readonly name: string,
    private readonly producer: Producer,
    private readonly links: Links,
    readonly schema?: StandardSchema,
  ) {}

  /**
   * Resolves once the record is committed, or rejects with a `SendError`. Records for one
   * partition are stored in the order of the calls, whether or not those are awaited. The record
   * is copied before the call returns.
   */
  async send(record: OutgoingRecord<Input>, ...extra: never[]): Promise<Position> {
    checkNoOptions("send", extra);
    const { position } = await this.deliver([record]);
    invariant(position, "an acknowledged record has a position");
    return position;
  }

  /**
   * Sends any number of records under one promise. An array or a set is copied at once, and any
   * other source is pulled from as the buffer has room. It stops at the first failure.
   * An async source is faster if it yields arrays.
   */
  async sendAll(
    records: RecordIterable<Input>,
    ...extra: never[]
  ): Promise<{ count: number; duplicates: number }> {
    checkNoOptions("sendAll", extra);
    const source = Object(records) as object;
    if (!(Symbol.iterator in source || Symbol.asyncIterator in source)) {
      throw invalidOption("sendAll takes an array of records, or another iterable of them.");
    }
    const { count, duplicates } = await this.deliver(source as RecordIterable<Input>);
    return { count, duplicates };
  }

  /** Waits for everything sent so far, and rejects if any that was still on its way fails. */
  flush(): Promise<void> {
    return this.producer.flush();
  }

  /** Each partition's records in order. It waits for more, unless `until` is given. */
  read(options: ReadOptions = {}): AsyncGenerator<StoredRecord<T>> {
    // Closing ends a read quietly, and one that never began would look like an empty topic.
    this.links.api.checkOpen();
    return this.records(copyOfOptions(options));
  }

  /** Like `read`, but a response at a time, each with the cursor that continues after it. */
  readBatches(options: ReadOptions = {}): AsyncGenerator<ReadBatch<T>> {
    this.links.api.checkOpen();
    return this.batches(copyOfOptions(options));
  }

  /**
   * Loads each key's latest value, and resolves once that has caught up. The map then follows the
   * topic until it is closed, and is rebuilt if it would otherwise miss a record or a delete.
   */
  async loadMap(options: MapOptions<T> = {}): Promise<TopicMap<T>> {
    return new MapFollower(this.name, this.links, (read) => this.batches(read), options).load();
  }

  private deliver(records: RecordIterable<Input>): Promise<Delivery> {
    const { producer, schema } = this;
    const { tracing } = this.links;
    const send = (stamp?: Stamp) =>
      producer.send(records, schema ? checking(schema, stamp) : stamp);
    if (!tracing) return send();
    return tracing.send(this.name, async (stamp) => {
      const delivery = await send(stamp);
      tracing.sent(delivery);
      return delivery;
    });
  }

  private async *records(options: ReadOptions): AsyncGenerator<StoredRecord<T>> {
    for await (const { records } of this.batches(options)) {
      for (const record of records) {
        if (options.signal?.aborted) return;
        yield record;
      }
    }
  }

  private async *batches(options: ReadOptions): AsyncGenerator<ReadBatch<T>> {
    for await (const page of readPages(this.links, this.name, options)) {
      const records: StoredRecord<T>[] = [];
      for (const run of page.runs) {
        const chunk = await Chunk.open(run, this.links.api.platform.codecs);
        for (const data of chunk.decode()) records.push(new StoredRecord(data));
      }
      this.links.tracing?.receive(records);
      if (this.schema) for (const record of records) await parseValue(this.schema, record);
      const { cursor, lag, done = false, gaps = [] } = page;
      yield { records, cursor, lag, done, gaps };
    }
  }
}

function checking(schema: StandardSchema, stamp: Stamp = (record) => record): Prepare {
  return (record) => checkValue(schema, record?.value)?.then(() => stamp(record)) ?? stamp(record);
}
