import type { GroupDescription, SeekResult, SeekTarget } from "#core/protocol/groups.ts";
import { isValidName } from "#core/protocol/names.ts";
import { DEFAULT_READ_RECORDS } from "#core/protocol/limits.ts";
import { hasCode } from "#core/runtime/errors.ts";
import { type Deferred, deferred } from "#core/runtime/tasks.ts";
import { callOptions, type CallOptions, groupPath } from "../connection/api-client.ts";
import { copyOfOptions } from "../consumer/pages.ts";
import type { StoredRecord } from "../consumer/stored-record.ts";
import { abortedError } from "../errors.ts";
import { type Handling, wrapHandler } from "../handlers.ts";
import { checkOptions } from "../option-check.ts";
import { checkHandler, drive, type RunOwner } from "../runs.ts";
import { seekFields, type SeekOptions } from "../seek.ts";
import type { TopicClient } from "../topic-client.ts";
import {
  BATCH_OPTIONS,
  type BatchHandler,
  type BatchOptions,
  groupSettingsOf,
  MEMBER_OPTIONS,
  type MemberOptions,
  type RecordHandler,
  RUN_OPTIONS,
  type RunOptions,
  schemaOf,
  topicNameOf,
  type TopicRef,
  TRANSFORM_OPTIONS,
  type TransformOptions,
} from "./group-options.ts";
import { GroupRun } from "./group-run.ts";
import { TransformRun } from "./transform-run.ts";
import type { TransformHandler } from "./transformer.ts";

export interface GroupOwner extends RunOwner {
  topic(name: string): TopicClient;
}

/** A consumer group. Each record is handled at least once, and each partition's in order. */
export class GroupClient {
  constructor(
    readonly name: string,
    private readonly owner: GroupOwner,
  ) {}

  /**
   * Joins, and calls the handler for each record, for several partitions at once. When the signal
   * aborts, it lets the calls in hand finish, commits, leaves, and resolves.
   */
  async run<T = unknown>(
    topics: readonly TopicRef<T>[],
    handler: RecordHandler<T>,
    options: RunOptions<T> = {},
  ): Promise<void> {
    checkHandler(handler);
    checkOptions("run", options, RUN_OPTIONS);
    const handleOne: BatchHandler<T> = (records, context) =>
      handler(records[0] as StoredRecord<T>, context);
    return this.runBatches(topics, handleOne, { ...options, maxRecords: 1 });
  }

  /** Like `run`, but each call gets the records that are ready in one partition. */
  async runBatches<T = unknown>(
    topics: readonly TopicRef<T>[],
    handler: BatchHandler<T>,
    options: BatchOptions<T> = {},
  ): Promise<void> {
    const { owner } = this;
    checkHandler(handler);
    checkOptions("runBatches", options, BATCH_OPTIONS);
    const settings = groupSettingsOf(this.name, topics, options as BatchOptions);
    const { deadLetter } = settings;
    const deadLetters = deadLetter === undefined ? undefined : owner.topic(deadLetter);
    const handling = {
      handler: wrapHandler(handler as BatchHandler, this.handling(topics)),
      deadLetters,
    };
    return drive(this.owner, new GroupRun(owner, settings, handling), options.signal);
  }

  /**
   * Exactly once: what the handler sends and the group's progress over its records are committed in
   * one transaction. The handler may get a record again, so it must change nothing else.
   */
  async transform<T = unknown>(
    topics: readonly TopicRef<T>[],
    handler: TransformHandler<T>,
    options: TransformOptions<T> = {},
  ): Promise<void> {
    checkHandler(handler);
    checkOptions("transform", options, TRANSFORM_OPTIONS);
    const maxRecords = options.maxRecords ?? DEFAULT_READ_RECORDS;
    const settings = groupSettingsOf(this.name, topics, { ...options, maxRecords } as BatchOptions);
    const member = new TransformRun(
      this.owner,
      settings,
      wrapHandler(handler as TransformHandler, this.handling(topics)),
    );
    return drive(this.owner, member, options.signal);
  }

  /**
   * One record at a time. A record counts as handled once the loop asks for the next, so the one in
   * hand at a `break` or a throw is delivered again. To stop after it, abort the signal.
   */
  read<T = unknown>(
    topics: readonly TopicRef<T>[],
    options: MemberOptions = {},
  ): AsyncGenerator<StoredRecord<T>> {
    return this.loop(topics?.slice?.(), copyOfOptions(options));
  }

  /** Its members, and each partition's offset and lag. */
  async describe(options?: CallOptions): Promise<GroupDescription> {
    return this.owner.api.json({
      method: "GET",
      target: groupPath(this.name),
      ...callOptions("describe", options),
    });
  }

  /** Moves the group's offsets in a topic, also while its members run. It makes a group that is new. */
  async seek(
    topic: TopicRef,
    to: SeekTarget | Date,
    options: SeekOptions = {},
  ): Promise<SeekResult> {
    const json = { ...seekFields(to, options), topic: topicNameOf(topic) };
    const target = `${groupPath(this.name)}/seek`;
    return this.owner.api.json({ method: "POST", target, json, signal: options.signal });
  }

  /** Forgets its offsets. */
  async delete(options?: CallOptions): Promise<void> {
    return this.owner.api.delete(
      groupPath(this.name),
      isValidName(this.name) ? "group_not_found" : "invalid_request",
      callOptions("delete", options),
    );
  }

  private handling(topics: readonly TopicRef[]): Handling {
    const schemas = new Map(topics.map((topic) => [topicNameOf(topic), schemaOf(topic)]));
    const hasSchema = topics.some(schemaOf);
    return {
      tracing: this.owner.tracing,
      consumer: { group: this.name },
      schemaOf: hasSchema ? (topic) => schemas.get(topic) : undefined,
    };
  }

  private async *loop<T>(
    topics: readonly TopicRef<T>[],
    options: MemberOptions,
  ): AsyncGenerator<StoredRecord<T>> {
    checkOptions("read", options, MEMBER_OPTIONS);
    type Offer = { readonly record: StoredRecord<T>; readonly handled: Deferred<void> };
    let next = deferred<Offer | undefined>();
    let offer: Offer | undefined;
    const stopping = new AbortController();
    const stop = () => stopping.abort();
    const abandon = () => {
      stop();
      offer?.handled.reject(abortedError());
    };
    const hand = (record: StoredRecord<T>) => {
      next.resolve((offer = { record, handled: deferred() }));
      return offer.handled.promise;
    };
    if (options.signal?.aborted) return;
    options.signal?.addEventListener("abort", stop);
    const stopListening = this.owner.closing.on(abandon);
    // Nobody else would hear of a value that its schema refuses.
    const onError = (error: unknown) => {
      if (hasCode(error, "invalid_record")) throw error;
    };
    const settings = { ...options, signal: stopping.signal, concurrency: 1, onError };
    const running = this.run(topics, hand, settings);
    let ended = false;
    const end = () => ((ended = true), next.resolve(undefined));
    running.then(end, end);
    try {
      for (let taken = await next.promise; taken && !ended; taken = await next.promise) {
        yield taken.record;
        if (ended) break;
        next = deferred();
        taken.handled.resolve();
      }
    } finally {
      options.signal?.removeEventListener("abort", stop);
      stopListening();
      abandon();
      await running;
    }
  }
}
