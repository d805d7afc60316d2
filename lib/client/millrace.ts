import { Emitter } from "#core/runtime/events.ts";
import { Cluster, Groups, Keys, Topics, Transactions } from "./admin.ts";
import { ApiClient, checkGroupId, checkName } from "./connection/api-client.ts";
import { Discovery } from "./connection/discovery.ts";
import { OpenMaps } from "./consumer/open-maps.ts";
import { GroupClient } from "./group/group-client.ts";
import { TRANSACTION_OPTIONS, TransactionDraft } from "./group/transaction.ts";
import type { Transaction, TransactionOptions, TransactionResult } from "./group/transaction.ts";
import type { Links } from "./links.ts";
import { checkNoOptions, checkOptions } from "./option-check.ts";
import { type MillraceOptions, type Platform, settingsOf, tracingOf } from "./options.ts";
import { allEnded, Producer } from "./producer/producer.ts";
import { schemaIn, type SchemaOptions } from "./standard-schema.ts";
import { SubscriptionClient, Subscriptions } from "./subscription/subscription-client.ts";
import { TopicClient } from "./topic-client.ts";
import type { Stamp } from "./tracing.ts";

/** A cluster, as an application sees it. There is no step to connect. */
export class Millrace {
  readonly topics: Topics;
  readonly groups: Groups;
  readonly subscriptions: Subscriptions;
  readonly transactions: Transactions;
  readonly keys: Keys;
  readonly cluster: Cluster;
  private readonly links: Links;
  private readonly closing = new Emitter();
  /** Groups' members, workers and transactions, which closing waits for. */
  private readonly runs = new Set<Promise<unknown>>();
  private readonly producers = new Map<string, Producer>();

  constructor(options: MillraceOptions, platform: Platform) {
    const api = new ApiClient(settingsOf(options), platform);
    const tracing = tracingOf(options, platform);
    this.links = { api, discovery: new Discovery(api), maps: new OpenMaps(), tracing };
    this.topics = new Topics(api);
    this.groups = new Groups(api);
    this.subscriptions = new Subscriptions(api);
    this.transactions = new Transactions(api);
    this.keys = new Keys(api);
    this.cluster = new Cluster(api);
  }

  /** Handles to one topic share a buffer, and an order. */
  topic<T = unknown, Input = T>(
    name: string,
    options?: SchemaOptions<Input, T>,
  ): TopicClient<T, Input> {
    const schema = schemaIn("topic", options);
    let producer = this.producers.get(name);
    if (!producer) {
      checkName("topic", name);
      producer = new Producer(name, this.links);
      this.producers.set(name, producer);
    }
    return new TopicClient(name, producer, this.links, schema);
  }

  group(name: string, ...extra: never[]): GroupClient {
    checkNoOptions("group", extra);
    checkGroupId(name);
    const { links, closing, runs } = this;
    return new GroupClient(name, { ...links, closing, runs, topic: (topic) => this.topic(topic) });
  }

  subscription<T = unknown>(
    name: string,
    options?: SchemaOptions<unknown, T>,
  ): SubscriptionClient<T> {
    const schema = schemaIn("subscription", options);
    const { links, closing, runs } = this;
    return new SubscriptionClient(name, { ...links, closing, runs }, schema);
  }

  /**
   * Writes whatever the function sends, to any topics, all or nothing. If it throws, nothing is
   * written. It is called once: what is retried is the request.
   */
  async transaction(
    work: (transaction: Transaction) => unknown,
    options: TransactionOptions = {},
  ): Promise<TransactionResult> {
    checkOptions("transaction", options, TRANSACTION_OPTIONS);
    const { id, signal } = options;
    const run = async (stamp?: Stamp) => {
      const draft = new TransactionDraft();
      // A repeat under the same id must be the same request, whichever trace it is made in.
      await draft.gather(work, id === undefined ? () => stamp : undefined);
      if (draft.isEmpty) return { duplicate: false, results: [] };
      const commit = draft.commit(this.links, { id, signal });
      this.runs.add(commit);
      return commit.finally(() => this.runs.delete(commit));
    };
    return this.links.tracing?.send(undefined, run) ?? run();
  }

  /** Waits for everything sent so far, and rejects if any that was still on its way fails. */
  flush(): Promise<void> {
    return allEnded([...this.producers.values()].map((producer) => producer.flush()));
  }

  /** Stops its members and workers, takes no more records, flushes, and ends every read and call. */
  async close(): Promise<void> {
    this.closing.emit();
    // Handlers may still send. Each run reports its own failure.
    if (this.runs.size > 0) await Promise.allSettled(this.runs);
    try {
      await allEnded([...this.producers.values()].map((producer) => producer.close()));
    } finally {
      this.links.api.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
