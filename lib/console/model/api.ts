import { bodyOf, jsonOf } from "#client/connection/answers.ts";
import type { ClusterStatus, Throughput } from "#core/protocol/cluster.ts";
import type { CountResult, PartitionRange } from "#core/protocol/counts.ts";
import { failure } from "#core/protocol/errors.ts";
import { groupSegmentOf } from "#core/protocol/group-segment.ts";
import type * as Groups from "#core/protocol/groups.ts";
import type * as Keys from "#core/protocol/keys.ts";
import type { Written } from "#core/protocol/produce.ts";
import type { ReadRequest } from "#core/protocol/reads.ts";
import type * as Subscriptions from "#core/protocol/subscriptions.ts";
import type * as Topics from "#core/protocol/topics.ts";
import type { TransactionList } from "#core/protocol/transactions.ts";
import type { Truncation, TruncationRequest } from "#core/protocol/truncation.ts";
import { encodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import { decodePage, type ShownPage } from "./records.ts";

/**
 * Every call that the console makes, all of them public. None is retried: a view refreshes itself,
 * and a change is repeated only by the person who asked for it. None takes or settles a record.
 */
export class Api {
  /** `send` adds the key, and rejects if no answer came. */
  constructor(private readonly send: HttpHandler) {}

  caller = (signal?: AbortSignal) => this.get<Keys.CallerDescription>("caller", signal);
  cluster = (signal: AbortSignal) => this.get<ClusterStatus>("cluster", signal);
  undrain = (broker: string) => this.change("DELETE", `brokers/${broker}/drain`);
  throughput = (signal: AbortSignal) => this.get<Throughput>("throughput", signal);

  topics = (signal: AbortSignal) => this.list<Topics.Topic>("topics", signal);
  topic = (name: string, signal: AbortSignal) =>
    this.get<Topics.TopicDescription>(`topics/${name}`, signal);
  updateTopic = (name: string, patch: Topics.TopicPatch) =>
    this.change<Topics.Topic>("PATCH", `topics/${name}`, patch);
  truncateTopic = (name: string, request: TruncationRequest) =>
    this.change<Truncation>("POST", `topics/${name}/truncate`, request);
  deleteTopic = (name: string) => this.change("DELETE", `topics/${name}`);

  groups = (signal: AbortSignal) => this.list<Groups.GroupSummary>("groups", signal);
  group = (name: string, signal: AbortSignal) =>
    this.get<Groups.GroupDescription>(`groups/${groupSegmentOf(name)}`, signal);
  seek = (name: string, seek: Groups.SeekRequest) =>
    this.change<Groups.SeekResult>("POST", `groups/${groupSegmentOf(name)}/seek`, seek);
  deleteGroup = (name: string) => this.change("DELETE", `groups/${groupSegmentOf(name)}`);

  subscriptions = (signal: AbortSignal) =>
    this.list<Subscriptions.Subscription>("subscriptions", signal);
  subscription = (name: string, signal: AbortSignal) =>
    this.get<Subscriptions.SubscriptionDescription>(`subscriptions/${name}`, signal);
  updateSubscription = (name: string, patch: Subscriptions.SubscriptionPatch) =>
    this.change("PATCH", `subscriptions/${name}`, patch);
  redrive = (name: string, request: Subscriptions.RedriveRequest) =>
    this.change<Subscriptions.Redriven>("POST", `subscriptions/${name}/redrive`, request);
  deleteSubscription = (name: string) => this.change("DELETE", `subscriptions/${name}`);

  transactions = (signal: AbortSignal) => this.get<TransactionList>("transactions", signal);
  keys = (signal: AbortSignal) => this.list<Keys.KeyDescription>("keys", signal);
  createKey = (key: Keys.NewKey) => this.change<Keys.CreatedKey>("POST", "keys", key);
  revokeKey = (id: string) => this.change("DELETE", `keys/${id}`);

  /** The API takes a topic that exists with the same settings for a success. A person does not. */
  async createTopic(topic: Topics.NewTopic): Promise<void> {
    const response = await this.sendJson("POST", "topics", topic);
    bodyOf(response);
    if (response.status !== 201) throw failure("topic_exists", `The topic "${topic.name}" exists.`);
  }

  async count(topic: string, ranges: readonly PartitionRange[], signal?: AbortSignal) {
    const response = await this.sendJson("POST", `topics/${topic}/count`, { ranges }, signal);
    return jsonOf<CountResult>(response).counts;
  }

  async read(topic: string, read: ReadRequest, signal: AbortSignal): Promise<ShownPage> {
    const fields = { waitMs: 0, onGap: "skip", ...read };
    return decodePage(bodyOf(await this.sendJson("POST", `topics/${topic}/read`, fields, signal)));
  }

  /** The record is JSON text, so that its numbers go as they were written. */
  async produce(topic: string, record: string, idempotencyKey?: string): Promise<Written> {
    const headers = idempotencyKey ? { "idempotency-key": idempotencyKey } : {};
    const target = `/v1/topics/${topic}/records`;
    const response = await this.send({ method: "POST", target, headers, body: encodeText(record) });
    return jsonOf<{ results: [Written] }>(response).results[0];
  }

  private async get<T>(path: string, signal?: AbortSignal): Promise<T> {
    return jsonOf(await this.sendJson("GET", path, undefined, signal));
  }

  private async list<T>(
    name: "topics" | "groups" | "subscriptions" | "keys",
    signal: AbortSignal,
  ): Promise<T[]> {
    const items: T[] = [];
    for (let query = ""; ;) {
      const page = await this.get<Record<typeof name, T[]> & { next?: string }>(
        name + query,
        signal,
      );
      items.push(...page[name]);
      if (page.next === undefined) return items;
      query = `?after=${encodeURIComponent(page.next)}`;
    }
  }

  private async change<T>(method: string, path: string, fields?: object): Promise<T> {
    return jsonOf(await this.sendJson(method, path, fields));
  }

  private sendJson(method: string, path: string, fields?: object, signal?: AbortSignal) {
    const body = fields ? encodeText(JSON.stringify(fields)) : NO_BYTES;
    return this.send({ method, target: `/v1/${path}`, headers: {}, body, signal });
  }
}
