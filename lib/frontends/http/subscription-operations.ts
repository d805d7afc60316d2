import { BATCHES_MEDIA_TYPE } from "#core/protocol/envelope.ts";
import { eachReceived, encodeReceiveEnvelope } from "#core/protocol/received.ts";
import { headersFor, jsonResponse } from "#core/protocol/responses.ts";
import * as schemas from "#core/protocol/subscription-schemas.ts";
import type {
  Received,
  Subscription,
  SubscriptionList,
  SubscriptionPatch,
} from "#core/protocol/subscriptions.ts";
import { RecordsJsonWriter } from "#core/records/json-writer.ts";
import { encodeTransient } from "#core/runtime/bytes.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { HttpResponse } from "#core/runtime/http.ts";
import type { Subscriptions } from "#services/subscriptions/subscriptions.ts";
import { namesMediaType } from "./body.ts";
import { bodyInput } from "./input.ts";
import { listPage } from "./list-page.ts";
import type { ApiRequest, Operations } from "./operation.ts";
import { recordsResponse } from "./page-response.ts";
import { nameOf } from "./target.ts";

export function subscriptionOperations(codecs: Codecs, subscriptions: Subscriptions) {
  return {
    async createSubscription(request) {
      const { caller } = request;
      const input = await bodyInput(codecs, request, schemas.newSubscriptionSchema);
      const { name, ...settings } = input;
      request.note({ subscription: name, settings });
      caller.require("admin", "group", name);
      caller.require("consume", "topic", input.topic);
      authorizePush(request, input);
      const { subscription, created } = await subscriptions.create(caller, input);
      return jsonResponse(created ? 201 : 200, subscription);
    },

    async listSubscriptions(request) {
      const isVisible = ({ name }: Subscription) => request.caller.may("describe", "group", name);
      const visible = async () => (await subscriptions.list()).filter(isVisible);
      const { items, next } = await listPage(request, visible, ({ name }) => name);
      return jsonResponse(200, { subscriptions: items, next } satisfies SubscriptionList);
    },

    async describeSubscription(request) {
      const found = await subscriptions.describe(nameIn(request));
      if (request.caller.may("consume", "topic", found.topic)) return jsonResponse(200, found);
      // A key is part of a record, and an error may quote one.
      const hidden = { key: undefined, keyBase64: undefined, error: undefined };
      const blockedKeys = found.blockedKeys.map((blocked) => ({ ...blocked, ...hidden }));
      const invocations = found.invocations && { ...found.invocations, errors: [] };
      return jsonResponse(200, { ...found, blockedKeys, invocations });
    },

    async updateSubscription(request) {
      const name = nameIn(request);
      const patch = await bodyInput(codecs, request, schemas.subscriptionPatchSchema);
      request.note({ patch });
      authorizePush(request, patch);
      return jsonResponse(200, await subscriptions.update(request.caller, name, patch));
    },

    async deleteSubscription(request) {
      const name = nameIn(request);
      await subscriptions.delete(name);
      return jsonResponse(200, { name, deleted: true });
    },

    async redrive(request) {
      const name = nameIn(request);
      const input = await bodyInput(codecs, request, schemas.redriveSchema);
      request.note({ letters: input.letters?.length ?? "all" });
      return jsonResponse(200, await subscriptions.redrive(name, input));
    },

    async seekSubscription(request) {
      const name = nameIn(request);
      const input = await bodyInput(codecs, request, schemas.subscriptionSeekSchema);
      const { to } = input;
      request.note({ ...input, to: typeof to === "object" && "cursor" in to ? "a cursor" : to });
      return jsonResponse(200, await subscriptions.seek(request.caller, name, input));
    },
  } satisfies Partial<Operations>;
}

/** What workers call. */
export function workOperations(
  codecs: Codecs,
  subscriptions: Subscriptions,
): Pick<Operations, "receive" | "settle"> {
  return {
    async receive(request) {
      const { caller, signal, headers } = request;
      const name = nameIn(request);
      const input = await bodyInput(codecs, request, schemas.receiveSchema);
      const { batches, ...received } = await subscriptions.receive(caller, name, input, signal);
      if (!namesMediaType(headers.accept, BATCHES_MEDIA_TYPE)) return asJson(received, batches);
      const body = encodeReceiveEnvelope(received, batches);
      return { status: 200, headers: headersFor(BATCHES_MEDIA_TYPE), body };
    },

    async settle(request) {
      const name = nameIn(request);
      const settlement = await bodyInput(codecs, request, schemas.settleSchema);
      return jsonResponse(200, await subscriptions.settle(request.caller, name, settlement));
    },
  };
}

/** A push spends the brokers' role. */
function authorizePush({ caller }: ApiRequest, { push }: SubscriptionPatch): void {
  if (push) caller.requireCluster();
}

function nameIn(request: ApiRequest): string {
  return nameOf(request, "subscription");
}

function asJson(
  { topic, deliveries, leaseMs, stale, gaps }: Received,
  [batch]: readonly Uint8Array[],
): HttpResponse {
  const writer = new RecordsJsonWriter((batch?.length ?? 0) + 200 * deliveries.length + 2);
  eachReceived(batch, deliveries, (record, [receipt, attempt, partition]) => {
    const fields = encodeTransient(`,"receipt":"${receipt}","attempt":${attempt}`);
    writer.add(topic, partition, record, Infinity, fields);
  });
  return recordsResponse(writer.finish(), { leaseMs, stale, gaps });
}
