// The two calls of Lambda's API that brokers make, for the functions of a local cluster.
import { randomBytes } from "node:crypto";
import { lineageOf, TRACE_HEADER } from "#core/records/trace.ts";
import { decodeText, encodeText } from "#core/runtime/bytes.ts";
import type { HttpHandler, HttpHeaders, HttpResponse } from "#core/runtime/http.ts";
import type { LocalFunction } from "./local-function.ts";

/** The name may come as an ARN, and with a version. */
const ROUTE = /^\/2015-03-31\/functions\/(?:[^/]*function%3A)?([\w-]+)[^/]*\/(\w+)/;
/** Lambda stops a chain of events that has come round so often. */
const MOST_LINEAGE = 16;

export function lambdaApi(functions: readonly LocalFunction[]): HttpHandler {
  return async ({ target, headers, body }) => {
    const [, name, call] = ROUTE.exec(target) ?? [];
    const found = functions.find(({ plan }) => plan.name === name);
    if (!found) {
      const remedy = `start the local cluster with --function ${name}=<file>`;
      return refusal(404, "ResourceNotFoundException", remedy);
    }
    if (call === "configuration") {
      return answer(200, JSON.stringify({ Timeout: Math.ceil(found.plan.timeoutMs / 1000) }));
    }
    const received = headers[TRACE_HEADER] ?? "";
    if (lineageOf(received) >= MOST_LINEAGE) {
      const message = `The function has been invoked ${MOST_LINEAGE} times in one chain of events`;
      return refusal(400, "RecursiveInvocationException", message);
    }
    let event: unknown;
    try {
      event = JSON.parse(decodeText(body));
    } catch {
      return refusal(400, "InvalidRequestContentException", "The event is not JSON");
    }
    const reply = await found.invoke(event, nextTraceHeader(received));
    if (!reply) return refusal(429, "TooManyRequestsException", "Rate Exceeded");
    return answer(
      200,
      reply.payload,
      reply.hasFailed ? { "x-amz-function-error": "Unhandled" } : {},
    );
  };
}

function nextTraceHeader(received: string): string {
  const hex = (count: number) => randomBytes(count).toString("hex");
  const [root = `Root=1-${hex(4)}-${hex(12)}`] = /Root=[^;]+/.exec(received) ?? [];
  return `${root};Parent=${hex(8)};Sampled=0;Lineage=1:00000000:${lineageOf(received)}`;
}

function refusal(status: number, type: string, message: string): HttpResponse {
  return answer(status, JSON.stringify({ message }), { "x-amzn-errortype": type });
}

function answer(status: number, json: string, more: HttpHeaders = {}): HttpResponse {
  const headers = { "content-type": "application/json", ...more };
  return { status, headers, body: [encodeText(json)] };
}
