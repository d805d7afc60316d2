import { encodeTransient } from "../runtime/bytes.ts";
import { MillraceError } from "../runtime/errors.ts";
import type { HttpHeaders, HttpResponse } from "../runtime/http.ts";
import { ERROR_KINDS, type ErrorBody, type ErrorCode, isErrorCode } from "./errors.ts";

/** Users' text is in these bodies, so no browser may guess that one is a page. */
export function headersFor(mediaType: string): HttpHeaders {
  return {
    "content-type": mediaType,
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
  };
}

export const JSON_HEADERS = headersFor("application/json");
const RETRY_HEADERS = { ...JSON_HEADERS, "retry-after": "1" };
const HEADERS_BY_STATUS: Record<number, HttpHeaders> = {
  401: { ...JSON_HEADERS, "www-authenticate": "Bearer" },
  429: RETRY_HEADERS,
  503: RETRY_HEADERS,
};

export function jsonResponse(status: number, value: unknown): HttpResponse {
  const headers = HEADERS_BY_STATUS[status] ?? JSON_HEADERS;
  return { status, headers, body: [encodeTransient(`${JSON.stringify(value)}\n`)] };
}

/** `beside` stands next to the error in the body. */
export function refusal(code: ErrorCode, message: string, beside: object = {}): HttpResponse {
  const { status, retryable } = ERROR_KINDS[code];
  return jsonResponse(status, { error: { code, message, retryable }, ...beside });
}

export function withHeaders(response: HttpResponse, headers: HttpHeaders): HttpResponse {
  return { ...response, headers: { ...response.headers, ...headers } };
}

/** Codes that processes use among themselves, by what they mean to a caller. */
const PUBLIC_CODES = new Map<string, ErrorCode>([
  ["topic_deleted", "topic_not_found"],
  ["not_leader", "leader_unavailable"],
  ["replica_behind", "leader_unavailable"],
  ["connection_refused", "leader_unavailable"],
  ["connection_failed", "leader_unavailable"],
]);

function publicCode({ code, retryable }: MillraceError): ErrorCode {
  if (isErrorCode(code)) return code;
  return PUBLIC_CODES.get(code) ?? (retryable ? "unavailable" : "internal_error");
}

/** Of an error's details only `gaps` is public. */
export function errorResponse(error: unknown, beside: Omit<ErrorBody, "error"> = {}): HttpResponse {
  const known = error instanceof MillraceError ? error : undefined;
  const code = known ? publicCode(known) : "internal_error";
  const message =
    known && code !== "internal_error"
      ? known.message
      : "Millrace failed unexpectedly, and the server's log says how. Try again.";
  const gaps = code === "gap" ? known?.details.gaps : undefined;
  const response = refusal(code, message, { gaps, ...beside });
  if (code !== "quota_exceeded") return response;
  const seconds = Math.ceil(Number(known?.details.waitMs) / 1000);
  return withHeaders(response, { "retry-after": String(seconds) });
}
