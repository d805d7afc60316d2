import { failure } from "#core/protocol/errors.ts";
import { MIB } from "#core/protocol/limits.ts";
import type { JsonSchema, TopicDescription } from "#core/protocol/topics.ts";
import { expectFailure, hasCode, type MillraceError } from "#core/runtime/errors.ts";
import type { ApiClient } from "../connection/api-client.ts";
import { closedError } from "../errors.ts";
import type { Links } from "../links.ts";
import type { ValueCheck } from "../options.ts";
import { type Delivery, Receipt } from "./receipt.ts";
import { invalidRecord, type OutgoingRecord, RecordEncoder } from "./record-encoder.ts";
import { bufferFull, type Prepare, RecordFeed } from "./record-feed.ts";
import { TopicWriter } from "./topic-writer.ts";

/** How old a topic's description may grow. Leaders move more often than settings change. */
const FRESH_MS = { doubted: 250, direct: 5000, indirect: 30_000 };
/** Calls that wait for room hold copies of their records, which the buffer does not count. */
const MAX_WAITING_CALLS = 1_000_000;
const MAX_WAITING_BYTES = 1024 * MIB;
/** After this much of a long call, what is ready gets to leave, and the application to run. */
const BYTES_PER_TURN = 2 * MIB;
/** Reading the clock costs as much as encoding a small record. */
const RECORDS_PER_CLOCK_READ = 32;

export type RecordIterable<T> =
  Iterable<OutgoingRecord<T>> | AsyncIterable<OutgoingRecord<T> | readonly OutgoingRecord<T>[]>;

/** Records that wait for room in the buffer. */
interface Turn {
  readonly receipt: Receipt;
  readonly feed: RecordFeed;
  readonly done: () => void;
}

/** Takes one topic's records in the order of the calls, as fast as the buffer has room. */
export class Producer {
  latestSerial = 0;
  private readonly api: ApiClient;
  private readonly encoder = new RecordEncoder();
  private writer: TopicWriter | undefined;
  private describing = false;
  private describedAtMs = -Infinity;
  /** The latest call that was made before the description was asked for. */
  private describedSerial = 0;
  private valueSchema:
    { readonly text: string; readonly check: ValueCheck | undefined } | undefined;
  /** Why the first turn cannot go on yet, if it is not for room. */
  private awaited: "description" | "validator" | undefined;
  private readonly unsettled = new Set<Receipt>();
  private turns: Turn[] = [];
  private nextTurn = 0;
  private waitingBytes = 0;
  private admitting = false;
  private closed = false;

  constructor(
    private readonly name: string,
    private readonly links: Links,
  ) {
    this.api = links.api;
  }

  send(source: RecordIterable<unknown>, prepare?: Prepare): Promise<Delivery> {
    this.writer?.failExpired();
    const receipt = new Receipt(++this.latestSerial, this.forget);
    this.unsettled.add(receipt);
    if (this.closed) {
      receipt.refuse(closedError());
      receipt.end();
    } else if (Symbol.iterator in source) this.queue(receipt, source, prepare, () => receipt.end());
    else void this.stream(receipt, source, prepare);
    return receipt.promise;
  }

  /** Waits for every call made so far, and throws the first failure among them. */
  flush(): Promise<void> {
    return allEnded([...this.unsettled].map(({ promise }) => promise));
  }

  close(): Promise<void> {
    this.closed = true;
    return this.flush();
  }

  progressed(): void {
    this.admit();
  }

  doubted(): void {
    this.refreshIfOlderThan(FRESH_MS.doubted);
  }

  outgrown(): void {
    this.refreshIfOlderThan(0);
  }

  outlived(topicId: string, error: MillraceError): void {
    if (this.writer?.topicId === topicId) this.failAll(error);
  }

  private readonly forget = (receipt: Receipt) => {
    this.unsettled.delete(receipt);
    this.links.maps.wrote(this.name);
  };

  private async stream(
    receipt: Receipt,
    source: AsyncIterable<OutgoingRecord | readonly OutgoingRecord[]>,
    prepare: Prepare | undefined,
  ): Promise<void> {
    try {
      for await (const item of source) {
        const records = (Array.isArray(item) ? item : [item]) as readonly OutgoingRecord[];
        await new Promise<void>((resolve) => this.queue(receipt, records, prepare, resolve));
        if (receipt.stopped) break;
      }
    } catch (error) {
      receipt.interrupt(error);
    }
    receipt.end();
  }

  private queue(
    receipt: Receipt,
    records: Iterable<OutgoingRecord>,
    prepare: Prepare | undefined,
    done: () => void,
  ): void {
    if (this.turns.length - this.nextTurn >= MAX_WAITING_CALLS) {
      receipt.refuse(bufferFull());
      return done();
    }
    const feed = new RecordFeed(records, this.encoder, prepare);
    this.turns.push({ receipt, feed, done });
    this.refreshIfOlderThan(this.api.endpoints.direct ? FRESH_MS.direct : FRESH_MS.indirect);
    this.admit();
    if (!feed.isBorrowed) return;
    feed.capture(this.api.platform.clock.nowMs(), MAX_WAITING_BYTES - this.waitingBytes);
    this.waitingBytes += feed.capturedBytes;
  }

  private admit(): void {
    const { writer } = this;
    // A caller's iterator may itself send.
    if (!writer || this.admitting || this.awaited) return;
    this.admitting = true;
    const { bufferBytes } = this.api.settings;
    const limitBytes = Math.min(bufferBytes, writer.heldBytes + BYTES_PER_TURN);
    let turn = this.turns[this.nextTurn];
    while (turn && this.take(turn, writer, limitBytes)) {
      this.waitingBytes -= turn.feed.capturedBytes;
      turn.done();
      turn = this.turns[++this.nextTurn];
    }
    if (turn && !this.awaited && limitBytes < bufferBytes) writer.expectMore();
    if (this.nextTurn > 0 && this.nextTurn * 2 >= this.turns.length) {
      this.turns = this.turns.slice(this.nextTurn);
      this.nextTurn = 0;
    }
    this.admitting = false;
  }

  /** Gives `false` if the turn has to wait, as when the writer comes to hold the limit. */
  private take({ receipt, feed }: Turn, writer: TopicWriter, limitBytes: number): boolean {
    const { clock } = this.api.platform;
    try {
      for (let taken = 0, nowMs = 0; !receipt.stopped; taken++) {
        if (writer.heldBytes >= limitBytes) return false;
        if (taken % RECORDS_PER_CLOCK_READ === 0) nowMs = clock.nowMs();
        const next = feed.next(nowMs);
        if (!next) return true;
        if ("then" in next) return this.awaitValidator(next);
        const problem =
          "fields" in next && this.valueSchema?.check?.problemWith(next.fields.value, clock);
        // The description may be outdated, so its schema refuses nothing until it has been read anew.
        if (problem && receipt.serial > this.describedSerial) {
          feed.putBack(next);
          return this.awaitDescription();
        }
        try {
          if (problem) receipt.refuse(invalidRecord(`The record ${problem}.`));
          else if ("fields" in next) writer.append(next, receipt);
          else receipt.refuse(next);
        } catch (error) {
          expectFailure(error);
          receipt.refuse(error);
          // The topic's limit may have been raised.
          if (error.code === "too_large") this.doubted();
        }
      }
      feed.close();
    } catch (error) {
      receipt.interrupt(error);
    }
    return true;
  }

  private awaitValidator(validating: Promise<void>): false {
    this.awaited = "validator";
    void validating.then(() => {
      this.awaited = undefined;
      this.admit();
    });
    return false;
  }

  private awaitDescription(): false {
    this.awaited = "description";
    this.refreshIfOlderThan(0);
    return false;
  }

  private refreshIfOlderThan(freshMs: number): void {
    if (this.describing) return;
    const ageMs = this.api.platform.clock.monotonicMs() - this.describedAtMs;
    if (!this.writer || ageMs >= freshMs) void this.refresh();
  }

  private async refresh(): Promise<void> {
    this.describing = true;
    const serial = this.latestSerial;
    try {
      // Once there is a description, sending goes on with it whatever happens here.
      const topic = await this.links.discovery.describe(this.name, this.writer ? 0 : undefined);
      if (topic.schema || this.valueSchema) await this.adoptSchema(topic.schema);
      this.adopt(topic);
    } catch (error) {
      expectFailure(error);
      if (!this.writer || hasCode(error, "topic_not_found")) this.failAll(error);
    }
    this.describing = false;
    this.describedSerial = serial;
    if (this.awaited === "description") this.awaited = undefined;
    this.describedAtMs = this.api.platform.clock.monotonicMs();
    this.admit();
  }

  /** A broker would refuse the other records of the request too. */
  private async adoptSchema(schema: JsonSchema | null): Promise<void> {
    const text = JSON.stringify(schema);
    if (text === this.valueSchema?.text) return;
    this.valueSchema = schema
      ? { text, check: await this.api.platform.compileSchema?.(schema) }
      : undefined;
  }

  private adopt(topic: TopicDescription): void {
    if (this.writer?.adopt(topic)) return;
    if (this.writer) {
      const message = `Topic ${this.name} was replaced while records were on their way to it.`;
      this.failAll(failure("topic_recreated", message));
    }
    this.writer = new TopicWriter(this.api, topic, this);
  }

  private failAll(error: MillraceError): void {
    const waiting = this.turns.slice(this.nextTurn);
    this.turns = [];
    this.nextTurn = 0;
    this.waitingBytes = 0;
    this.writer?.abandon(error);
    this.writer = undefined;
    for (const { receipt, done } of waiting) {
      if (!receipt.stopped) receipt.refuse(error);
      done();
    }
  }
}

/** Unlike `Promise.all`, it throws only once every task has ended. */
export async function allEnded(tasks: readonly Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}
