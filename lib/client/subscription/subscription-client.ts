import type { SeekResult, SeekTarget } from "#core/protocol/groups.ts";
import type {
  Redriven,
  RedriveRequest,
  Subscription,
  SubscriptionDescription,
  SubscriptionList,
  SubscriptionOptions,
  SubscriptionPatch,
} from "#core/protocol/subscriptions.ts";
import {
  type ApiClient,
  CALL_OPTIONS,
  callOptions,
  type CallOptions,
  subscriptionPath,
} from "../connection/api-client.ts";
import { wrapHandler } from "../handlers.ts";
import { checkOptions, type OptionKinds } from "../option-check.ts";
import { checkHandler, drive, type RunOwner } from "../runs.ts";
import { seekFields, type SeekOptions } from "../seek.ts";
import type { StandardSchema } from "../standard-schema.ts";
import { Worker } from "./worker.ts";
import { type WorkerOptions, workerSettingsOf, type WorkHandler } from "./worker-options.ts";

const PATCH_FIELDS: OptionKinds<SubscriptionPatch> = {
  leaseMs: "any",
  maxAttempts: "any",
  backoff: "any",
  deadLetter: "any",
  paused: "boolean",
  push: "any",
};

export type NewSubscriptionOptions = Omit<SubscriptionOptions, "from"> & {
  readonly topic: string;
  /** @default "earliest" */
  readonly from?: SubscriptionOptions["from"] | Date;
};

const CREATION_FIELDS: OptionKinds<NewSubscriptionOptions> = {
  topic: "any",
  from: "any",
  ordering: "any",
  ...PATCH_FIELDS,
};

export type RedriveOptions = CallOptions & RedriveRequest;

export class Subscriptions {
  constructor(private readonly api: ApiClient) {}

  /** Succeeds too if the subscription exists with the same settings. */
  async create(
    name: string,
    settings: NewSubscriptionOptions,
    options?: CallOptions,
  ): Promise<Subscription> {
    checkOptions("A subscription", settings, CREATION_FIELDS);
    const call = { method: "POST", target: "/v1/subscriptions", json: { ...settings, name } };
    return this.api.json({ ...call, ...callOptions("subscriptions.create", options) });
  }

  /** Every subscription, by name. */
  async list(options?: CallOptions): Promise<Subscription[]> {
    const checked = callOptions("subscriptions.list", options);
    const pages = await this.api.list<SubscriptionList>("/v1/subscriptions", checked);
    return pages.flatMap(({ subscriptions }) => subscriptions);
  }
}

/** A work queue on a topic, whose values are of type `T`. */
export class SubscriptionClient<T = unknown> {
  private readonly path: string;

  constructor(
    readonly name: string,
    private readonly owner: RunOwner,
    private readonly schema?: StandardSchema,
  ) {
    this.path = subscriptionPath(name);
  }

  /**
   * Calls the handler for each record. It acknowledges the record if the handler returns, and has it
   * retried if that throws. When the signal aborts, it lets the calls in hand finish, and resolves.
   */
  async run(handler: WorkHandler<T>, options: WorkerOptions<T> = {}): Promise<void> {
    const { owner, name, schema } = this;
    checkHandler(handler);
    const settings = workerSettingsOf(name, options as WorkerOptions);
    const wrapped = wrapHandler(handler as WorkHandler, {
      tracing: owner.tracing,
      consumer: { subscription: name },
      schemaOf: schema && (() => schema),
    });
    return drive(owner, new Worker(owner.api, settings, wrapped), options.signal);
  }

  /** Its settings, its backlog, and the keys that are blocked. */
  async describe(options?: CallOptions): Promise<SubscriptionDescription> {
    return this.owner.api.json({
      method: "GET",
      target: this.path,
      ...callOptions("describe", options),
    });
  }

  async update(patch: SubscriptionPatch, options?: CallOptions): Promise<Subscription> {
    checkOptions("A subscription", patch, PATCH_FIELDS);
    const call = { method: "PATCH", target: this.path, json: patch };
    return this.owner.api.json({ ...call, ...callOptions("update", options) });
  }

  /** Gives dead letters back, from attempt 1: all of them, unless `letters` names some. */
  async redrive(options: RedriveOptions = {}): Promise<Redriven> {
    checkOptions("redrive", options, { letters: "any", ...CALL_OPTIONS });
    const { letters, signal } = options;
    const json = {
      letters: letters?.map?.(({ partition, offset }) => ({ partition, offset })) ?? letters,
    };
    return this.owner.api.json({ method: "POST", target: `${this.path}/redrive`, json, signal });
  }

  /** Replays or skips, also while workers run. Their receipts become stale. */
  async seek(to: SeekTarget | Date, options: SeekOptions = {}): Promise<SeekResult> {
    const json = seekFields(to, options);
    return this.owner.api.json({
      method: "POST",
      target: `${this.path}/seek`,
      json,
      signal: options.signal,
    });
  }

  /** Forgets what was acknowledged. The dead-letter topic stays. */
  async delete(options?: CallOptions): Promise<void> {
    return this.owner.api.delete(
      this.path,
      "subscription_not_found",
      callOptions("delete", options),
    );
  }
}
