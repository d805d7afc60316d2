// What a server answers by itself, before any handler has seen the request.
import { MAX_REQUEST_BYTES } from "#core/protocol/limits.ts";
import { refusal, withHeaders } from "#core/protocol/responses.ts";
import type { HttpHeaders, HttpResponse } from "#core/runtime/http.ts";
import { isLoopback } from "#core/runtime/loopback.ts";

/** Marks an answer from a server that did nothing with the request, so another may be tried. */
export const UNTOUCHED_HEADER = "millrace-untouched";

export function notServing(phase: "starting" | "stopping"): HttpResponse {
  const message = `This server is ${phase}. Try again.`;
  return withHeaders(refusal("unavailable", message), { [UNTOUCHED_HEADER]: "true" });
}

export function tooLarge(size: string): HttpResponse {
  return refusal(
    "too_large",
    `The request is ${size} bytes, and the limit is ${MAX_REQUEST_BYTES} (2 MiB). Split it, or compress it with gzip.`,
  );
}

export function tlsRequired(): HttpResponse {
  return refusal(
    "tls_required",
    "This cluster takes no plain HTTP. Use https:// on the same port, and trust the cluster's certificate authority.",
  );
}

export function overloaded(): HttpResponse {
  return refusal("overloaded", "This server holds all the requests that it can. Try again soon.");
}

export function tooSlow(): HttpResponse {
  return refusal(
    "overloaded",
    "The request's body came slowly, and this server needed its room for others. Send it again, all at once.",
  );
}

/** For a request that Node's parser gave up on, with the given code. */
export function unreadable(
  code: string | undefined,
  limits: { headBytes: number; slowClientMs: number },
): HttpResponse {
  switch (code) {
    case "HPE_HEADER_OVERFLOW":
      return refusal(
        "too_large",
        `The URL and headers pass the limit of ${limits.headBytes} bytes. Send a long cursor in the body of POST /v1/topics/{topic}/read.`,
      );
    case "ERR_HTTP_REQUEST_TIMEOUT":
      return refusal(
        "unavailable",
        `The request did not arrive whole within ${limits.slowClientMs} ms, and was dropped. Send it again.`,
      );
    default:
      return refusal(
        "invalid_request",
        "The request is not valid HTTP/1.1. Check its method, its headers, and that its URL is percent-encoded.",
      );
  }
}

/**
 * A server on loopback trusts whoever reaches it, and any page in the user's browser can: by
 * posting to it from another origin, or by pointing its own host name at 127.0.0.1.
 */
export function foreignCaller(headers: HttpHeaders): HttpResponse | undefined {
  const { host, origin } = headers;
  const refuse = (name: string, value: string) =>
    refusal(
      "forbidden_origin",
      `A local cluster answers only to localhost, and this request's ${name} is ${JSON.stringify(value.slice(0, 200))}. Use 127.0.0.1 or localhost.`,
    );
  if (host !== undefined && !isLoopback(host)) return refuse("Host", host);
  if (origin !== undefined && !isLoopback(origin.replace(/^https?:\/\//, ""))) {
    return refuse("Origin", origin);
  }
  return undefined;
}
