import type {
  BrokerStatus,
  ClusterStatus,
  ElectionResult,
  Throughput,
} from "#core/protocol/cluster.ts";
import { failure } from "#core/protocol/errors.ts";
import { isValidName } from "#core/protocol/names.ts";
import { electionSchema, noFieldsSchema } from "#core/protocol/request-schemas.ts";
import { headersFor, jsonResponse } from "#core/protocol/responses.ts";
import { subscriptionNameOf } from "#core/protocol/subscriptions.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import { quote } from "#core/runtime/quote.ts";
import { bodyInput } from "./input.ts";
import type { ApiRequest, Operation, Operations } from "./operation.ts";
import { nameOf } from "./target.ts";

export interface ClusterCalls {
  describe(): Promise<ClusterStatus>;
  drain(brokerId: string): Promise<BrokerStatus>;
  undrain(brokerId: string): Promise<BrokerStatus>;
  electUnclean(
    topicName: string,
    partition: number,
    options: { dryRun: boolean },
  ): Promise<ElectionResult>;
}

export function healthOperation(isServing: () => boolean): Operation {
  return () => {
    if (isServing()) return jsonResponse(200, { status: "ok" });
    throw failure("unavailable", "This broker is starting or stopping. Try another, or again.");
  };
}

export function metricsOperation(metrics: { text(): Promise<string> }): Operation {
  const headers = headersFor("text/plain; version=0.0.4; charset=utf-8");
  return async () => {
    return { status: 200, headers, body: [encodeText(await metrics.text())] };
  };
}

export function throughputOperation(metrics: {
  throughput: { survey(): Promise<Throughput> };
}): Operation {
  return async () => jsonResponse(200, await metrics.throughput.survey());
}

export function clusterOperations(codecs: Codecs, cluster: ClusterCalls) {
  return {
    async cluster() {
      return jsonResponse(200, await cluster.describe());
    },

    async elect(request) {
      const { topic: given = "", partition = "" } = request.parameters;
      const topic = isValidName(subscriptionNameOf(given) ?? "") ? given : nameOf(request, "topic");
      if (!/^\d{1,9}$/.test(partition)) {
        throw failure(
          "invalid_request",
          `A partition is a number from 0, not ${quote(partition)}.`,
        );
      }
      const { dryRun } = await bodyInput(codecs, request, electionSchema);
      request.note({ dryRun });
      return jsonResponse(200, await cluster.electUnclean(topic, Number(partition), { dryRun }));
    },

    async drain(request) {
      const broker = brokerIdIn(request);
      await bodyInput(codecs, request, noFieldsSchema);
      return jsonResponse(200, await cluster.drain(broker));
    },

    async undrain(request) {
      return jsonResponse(200, await cluster.undrain(brokerIdIn(request)));
    },
  } satisfies Partial<Operations>;
}

function brokerIdIn({ parameters: { broker = "" } }: ApiRequest): string {
  if (isValidName(broker)) return broker;
  const message = `There is no broker ${quote(broker)}. GET /v1/cluster lists their ids.`;
  throw failure("broker_not_found", message);
}
