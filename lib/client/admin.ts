import type {
  BrokerStatus,
  ClusterStatus,
  ConnectionDetails,
  ElectionResult,
} from "#core/protocol/cluster.ts";
import type { GroupList, GroupSummary } from "#core/protocol/groups.ts";
import type {
  CallerDescription,
  CreatedKey,
  Grant,
  KeyDescription,
  KeyList,
  KeyPatch,
  NewKey,
} from "#core/protocol/keys.ts";
import { isValidName } from "#core/protocol/names.ts";
import type { RecoveryOptions, RecoveryReport } from "#core/protocol/recovery.ts";
import { subscriptionNameOf } from "#core/protocol/subscriptions.ts";
import type { Token, TokenOptions } from "#core/protocol/tokens.ts";
import type {
  Topic,
  TopicDescription,
  TopicList,
  TopicPatch,
  TopicSettings,
} from "#core/protocol/topics.ts";
import type { TransactionList } from "#core/protocol/transactions.ts";
import type { Truncation, TruncationPoint, TruncationRequest } from "#core/protocol/truncation.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { quote } from "#core/runtime/quote.ts";
import {
  type ApiClient,
  CALL_OPTIONS,
  callOptions,
  type CallOptions,
  checkName,
  topicPath,
} from "./connection/api-client.ts";
import { signInWithRole } from "./connection/role-sign-in.ts";
import { checkOptions, invalidOption, type OptionKinds } from "./option-check.ts";

const TOPIC_SETTINGS: OptionKinds<TopicSettings> = {
  partitions: "any",
  replicas: "any",
  minInSync: "any",
  uncleanElection: "any",
  maxRecordBytes: "any",
  compression: "any",
  deletionProtection: "any",
  retentionMs: "any",
  retentionBytes: "any",
  compact: "any",
  tombstoneRetentionMs: "any",
  minCompactionLagMs: "any",
  maxCompactionLagMs: "any",
  segmentBytes: "any",
  segmentMs: "any",
  localRetentionMs: "any",
  dedupeWindowMs: "any",
  schema: "any",
};
const KEY_FIELDS: OptionKinds<NewKey> = {
  name: "any",
  grants: "any",
  expiresAt: "any",
  role: "any",
  quota: "any",
};
const GRANT_FIELDS: OptionKinds<Grant> = { action: "any", topics: "any", groups: "any" };

export type TruncateOptions = CallOptions & Omit<TruncationRequest, "before">;

const TRUNCATE_OPTIONS: OptionKinds<TruncateOptions> = {
  dryRun: "boolean",
  topicId: "any",
  ...CALL_OPTIONS,
};

export class Topics {
  constructor(private readonly api: ApiClient) {}

  /** Succeeds too if the topic exists with the same settings. */
  async create(
    name: string,
    settings?: Partial<TopicSettings>,
    options?: CallOptions,
  ): Promise<Topic> {
    checkOptions("A topic", settings, TOPIC_SETTINGS);
    const json = { ...settings, name };
    return this.api.json({
      method: "POST",
      target: "/v1/topics",
      json,
      ...callOptions("topics.create", options),
    });
  }

  /** Every topic, by name. */
  async list(options?: CallOptions): Promise<Topic[]> {
    const pages = await this.api.list<TopicList>("/v1/topics", callOptions("topics.list", options));
    return pages.flatMap(({ topics }) => topics);
  }

  async describe(name: string, options?: CallOptions): Promise<TopicDescription> {
    return this.api.json({
      method: "GET",
      target: topicPath(name),
      ...callOptions("topics.describe", options),
    });
  }

  async update(name: string, patch: TopicPatch, options?: CallOptions): Promise<Topic> {
    checkOptions("A topic", patch, TOPIC_SETTINGS);
    return this.api.json({
      method: "PATCH",
      target: topicPath(name),
      json: patch,
      ...callOptions("topics.update", options),
    });
  }

  /** Removes the records before `"latest"`, a time, or an offset in each of some partitions. */
  async truncate(
    name: string,
    before: TruncationPoint | Date,
    options: TruncateOptions = {},
  ): Promise<Truncation> {
    checkOptions("topics.truncate", options, TRUNCATE_OPTIONS);
    const { dryRun, topicId, signal } = options;
    const target = `${topicPath(name)}/truncate`;
    const send = (json: object) =>
      this.api.json<Truncation>({ method: "POST", target, json, signal });
    // The offsets are fixed first, so that a retry cannot take records that have come meanwhile.
    const preview = await send({ before, topicId, dryRun: true });
    if (dryRun) return preview;
    await send({ before: preview.offsets, topicId: preview.topicId });
    return { ...preview, dryRun: false };
  }

  async delete(name: string, options?: CallOptions): Promise<void> {
    return this.api.delete(
      topicPath(name),
      "topic_not_found",
      callOptions("topics.delete", options),
    );
  }
}

export class Groups {
  constructor(private readonly api: ApiClient) {}

  /** Every group, by name. */
  async list(options?: CallOptions): Promise<GroupSummary[]> {
    const pages = await this.api.list<GroupList>("/v1/groups", callOptions("groups.list", options));
    return pages.flatMap(({ groups }) => groups);
  }
}

export class Transactions {
  constructor(private readonly api: ApiClient) {}

  /** The unfinished transactions of Kafka's clients, oldest first. */
  async list(options?: CallOptions): Promise<TransactionList> {
    return this.api.json({
      method: "GET",
      target: "/v1/transactions",
      ...callOptions("transactions.list", options),
    });
  }
}

export class Keys {
  constructor(private readonly api: ApiClient) {}

  /** It is not repeated if it may have worked, since that would make a second key. */
  async create(key: NewKey, options?: CallOptions): Promise<CreatedKey> {
    checkOptions("A key", key, KEY_FIELDS);
    for (const grant of [key?.grants].flat()) checkOptions("A grant", grant, GRANT_FIELDS);
    const { signal } = callOptions("keys.create", options);
    const onRetry = (cause: MillraceError) => {
      if (cause.code === "connection_refused") return;
      const message = `${cause.message} A key may have been made: list the keys, and revoke it.`;
      throw new MillraceError(cause.code, message, { retryable: true, cause });
    };
    return this.api.json({ method: "POST", target: "/v1/keys", json: key, onRetry, signal });
  }

  async list(options?: CallOptions): Promise<KeyDescription[]> {
    const pages = await this.api.list<KeyList>("/v1/keys", callOptions("keys.list", options));
    return pages.flatMap(({ keys }) => keys);
  }

  /** Replaces its quota, within seconds. `null` lifts it. */
  async update(id: string, patch: KeyPatch, options?: CallOptions): Promise<KeyDescription> {
    checkOptions("keys.update", patch, { quota: "any" });
    const call = { method: "PATCH", target: keyPath(id), json: patch };
    return this.api.json({ ...call, ...callOptions("keys.update", options) });
  }

  /** It takes up to 30 seconds to hold everywhere. */
  async revoke(id: string, options?: CallOptions): Promise<void> {
    return this.api.delete(keyPath(id), "key_not_found", callOptions("keys.revoke", options));
  }

  /** Who the cluster takes this client for. */
  async caller(options?: CallOptions): Promise<CallerDescription> {
    return this.api.json({
      method: "GET",
      target: "/v1/caller",
      ...callOptions("keys.caller", options),
    });
  }

  /** A token with this client's grants, which serves wherever a key does, as in a Kafka client. */
  async token(options: TokenOptions = {}): Promise<Token> {
    checkOptions("keys.token", options, { lifetimeMs: "number" });
    const { settings, platform } = this.api;
    if (settings.signsIn) return signInWithRole(platform, settings.urls[0] ?? "", options);
    return this.api.json({ method: "POST", target: "/v1/caller/token", json: options });
  }
}

function keyPath(id: string): string {
  if (isValidName(id)) return `/v1/keys/${id}`;
  // Not quoted in the message, as it may be the whole key.
  throw invalidOption("That is not a key's id. List the keys to see theirs.");
}

export class Cluster {
  constructor(private readonly api: ApiClient) {}

  async status(options?: CallOptions): Promise<ClusterStatus> {
    return this.api.json({
      method: "GET",
      target: "/v1/cluster",
      ...callOptions("cluster.status", options),
    });
  }

  /** The brokers' addresses and zones, and the certificate of their authority. Any key may ask. */
  async connection(options?: CallOptions): Promise<ConnectionDetails> {
    const call = { method: "GET", target: "/v1/connection" };
    return this.api.json({ ...call, ...callOptions("cluster.connection", options) });
  }

  /** Starts moving a broker's replicas away. `status` shows the progress. */
  async drain(brokerId: string, options?: CallOptions): Promise<BrokerStatus> {
    const call = { method: "POST", target: drainPath(brokerId) };
    return this.api.json({ ...call, ...callOptions("cluster.drain", options) });
  }

  /** Takes a drain back. The broker is given its share of replicas again. */
  async undrain(brokerId: string, options?: CallOptions): Promise<BrokerStatus> {
    const call = { method: "DELETE", target: drainPath(brokerId) };
    return this.api.json({ ...call, ...callOptions("cluster.undrain", options) });
  }

  /** Brings the cluster back after the loss of its table or its disks. `dryRun` must be stated. */
  async recover(options: CallOptions & RecoveryOptions): Promise<RecoveryReport> {
    checkOptions("cluster.recover", options, {
      dryRun: "boolean",
      copy: "boolean",
      ...CALL_OPTIONS,
    });
    const { signal, ...json } = options;
    return this.api.json({ method: "POST", target: "/v1/cluster/recover", json, signal });
  }

  /** The last resort for an offline partition: it can lose acknowledged records. */
  async electUnclean(
    topic: string,
    partition: number,
    options: CallOptions & { readonly dryRun?: boolean } = {},
  ): Promise<ElectionResult> {
    checkOptions("cluster.electUnclean", options, { dryRun: "boolean", ...CALL_OPTIONS });
    const { dryRun = false, signal } = options;
    const subscription = subscriptionNameOf(String(topic));
    if (subscription) checkName("subscription", subscription);
    const path = subscription ? `/v1/topics/${encodeURIComponent(topic)}` : topicPath(topic);
    const target = `${path}/partitions/${encodeURIComponent(partition)}/elect`;
    return this.api.json({ method: "POST", target, json: { unclean: true, dryRun }, signal });
  }
}

function drainPath(brokerId: string): string {
  if (isValidName(brokerId)) return `/v1/brokers/${brokerId}/drain`;
  throw invalidOption(`${quote(brokerId)} is not a broker's id.`);
}
