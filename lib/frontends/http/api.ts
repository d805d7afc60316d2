import { redactKeys } from "#cluster/metadata/key-text.ts";
import { ERROR_KINDS, failure, isErrorCode } from "#core/protocol/errors.ts";
import { MAX_NAME_LENGTH, MAX_REQUEST_BYTES } from "#core/protocol/limits.ts";
import { splitTarget } from "#core/protocol/requests.ts";
import { errorResponse, refusal, withHeaders } from "#core/protocol/responses.ts";
import { matchRoute, methodsAt } from "#core/protocol/routes.ts";
import type { KnownRoute, OperationName, RouteMatch } from "#core/protocol/routes.ts";
import { totalBytes } from "#core/runtime/bytes.ts";
import { InvariantError, MillraceError, messageOf } from "#core/runtime/errors.ts";
import type { HttpHandler, HttpRequest, HttpResponse } from "#core/runtime/http.ts";
import type { Logger } from "#core/runtime/logger.ts";
import { quote } from "#core/runtime/quote.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { authenticate, type KeyLookup } from "#services/access/authentication.ts";
import { NOBODY } from "#services/access/caller.ts";
import type { QuotaKeeper } from "#services/access/quota-keeper.ts";
import { ACCESS_RULES, type AccessRule, authorize } from "./access-rules.ts";
import { checkBodySize } from "./body.ts";
import type { ApiRequest, Operation, Operations } from "./operation.ts";
import { REQUEST_ID_HEADER, requestIds } from "./request-ids.ts";
import { decodeParameters, refuseQuery } from "./target.ts";

/** What the log may say of a request. It never holds the URL or a header, where a key could be. */
type Notes = Record<string, unknown>;

/** Every other operation is refused a query, since nothing in it would be heeded. */
const TAKES_QUERY = new Set<OperationName>([
  "read",
  "listTopics",
  "listGroups",
  "listSubscriptions",
  "listKeys",
]);

export interface Gatekeeping {
  readonly keys: KeyLookup;
  /** Without it, no quota holds. */
  readonly quotas?: QuotaKeeper;
  /** Throws to refuse a request for the state that the cluster is in, whatever its key. */
  readonly admit?: (route: KnownRoute) => void;
}

/** Serves the given operations. It imports none itself, so a Lambda bundles only what it serves. */
export function createApi(
  runtime: Pick<Runtime, "clock" | "codecs" | "logger" | "random">,
  operations: Partial<Operations>,
  { keys, quotas, admit }: Gatekeeping,
): HttpHandler {
  const { logger } = runtime;
  const requestIdOf = requestIds(runtime.random);

  function callerOf({ authorization = "" }: HttpRequest["headers"]) {
    const key = /^Bearer +(\S+) *$/i.exec(authorization)?.[1] ?? "";
    if (key !== "" || keys === "open") return authenticate(runtime, keys, key);
    throw failure("unauthorized", 'Send an API key, as "Authorization: Bearer <key>".');
  }

  async function serve(request: HttpRequest, match: RouteMatch, query: string, notes: Notes) {
    const { method, headers, body, signal } = request;
    const { operation: name, path } = match.route;
    admit?.(match.route);
    const rule = ACCESS_RULES[name];
    const caller = rule.needs === "nothing" ? NOBODY : await callerOf(headers);
    Object.assign(notes, caller.signature);
    const parameters = decodeParameters(match.parameters);
    const note = (fields: Notes) => void Object.assign(notes, fields);
    if (rule.isLogged) note(withoutKeys(parameters));
    authorize(rule, caller, parameters);
    checkBody(method, body);
    const operation = operations[name];
    if (!operation) {
      return refusal(
        "route_not_found",
        `${method} ${path} is not served here. Send it to a broker.`,
      );
    }
    if (!TAKES_QUERY.has(name)) refuseQuery(query);
    const given = { parameters, query, headers, body, signal, caller, note, charge: undefined };
    return quotas && caller.details.quota
      ? withinQuota(quotas, rule, given, operation)
      : operation(given);
  }

  async function answer(request: HttpRequest, requestId: string): Promise<HttpResponse> {
    const { method, target } = request;
    const { path, query } = splitTarget(target);
    const match = matchRoute(method, path);
    if (!match) return refuseRoute(method, path);
    const { operation } = match.route;
    const notes: Notes = { requestId, operation };
    const response = await serve(request, match, query, notes).catch((error: unknown) => {
      if (!isExpected(error)) reportFault(logger, notes, error);
      return errorResponse(error);
    });
    // Failures too, since a change that timed out may still have been made.
    if (ACCESS_RULES[operation].isLogged && "keyId" in notes) {
      logger.info("an admin change was requested", { ...notes, status: response.status });
    }
    return response;
  }

  return async (request) => {
    const requestId = requestIdOf(request.headers);
    const { status, headers, body } = await answer(request, requestId);
    return { status, headers: { [REQUEST_ID_HEADER]: requestId, ...headers }, body };
  };
}

async function withinQuota(
  quotas: QuotaKeeper,
  { moves }: AccessRule,
  request: ApiRequest,
  operation: Operation,
): Promise<HttpResponse> {
  const { caller, body } = request;
  await quotas.admit(caller, {
    requestsPerSecond: 1,
    ...(moves === "writes" && { writeBytesPerSecond: body.length }),
    ...(moves === "reads" && { readBytesPerSecond: 0 }),
  });
  const response = await operation(request);
  if (moves === "reads")
    await quotas.charge(caller, { readBytesPerSecond: totalBytes(response.body) });
  return response;
}

function checkBody(method: string, body: Uint8Array): void {
  checkBodySize(body, MAX_REQUEST_BYTES);
  if (body.length > 0 && (method === "GET" || method === "DELETE")) {
    const message = `A ${method} request takes no body, and this one has ${body.length} bytes. Put any options in the query.`;
    throw failure("invalid_request", message);
  }
}

/** Someone who wants a key revoked may well send the key in place of its id. */
function withoutKeys(parameters: Readonly<Record<string, string>>): Notes {
  const entries = Object.entries(parameters);
  return Object.fromEntries(
    entries.map(([name, text]) => [name, redactKeys(text).slice(0, MAX_NAME_LENGTH)]),
  );
}

function refuseRoute(method: string, path: string): HttpResponse {
  const allow = methodsAt(path).join(", ");
  if (allow === "") {
    const message = `There is no route ${quote(path)}. GET /v1/openapi.json lists the routes.`;
    return refusal("route_not_found", message);
  }
  const message = `${quote(path)} takes ${allow}, not ${quote(method)}.`;
  return withHeaders(refusal("method_not_allowed", message), { allow });
}

function isExpected(error: unknown): boolean {
  if (!(error instanceof MillraceError)) return false;
  if (error.code === "topic_deleted") return true;
  // An operator must hear of a lost object or a newer format, and not only its reader.
  return isErrorCode(error.code) ? ERROR_KINDS[error.code].status !== 500 : error.retryable;
}

function reportFault(logger: Logger, notes: Notes, error: unknown): void {
  const stack = error instanceof Error ? error.stack : undefined;
  logger.error("request failed unexpectedly", { ...notes, error: messageOf(error), stack });
  // The caller gets its 500, but a process that cannot trust its own state must still stop.
  if (error instanceof InvariantError) void Promise.reject(error);
}
