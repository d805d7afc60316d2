import tls from "node:tls";
import { Agent, type Dispatcher } from "undici";
import { failure } from "#core/protocol/errors.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import { MillraceError, messageOf } from "#core/runtime/errors.ts";
import type { HttpHeaders, HttpResponse, HttpTransport } from "#core/runtime/http.ts";
import { isCertificateFault, plainBytes, systemCode } from "./node-values.ts";
import { joinSpentChunks } from "./spent-chunks.ts";

/** Far above any answer of Millrace's. It stops whatever else may live at a mistyped address. */
const RESPONSE_LIMIT_BYTES = 64 * 1024 * 1024;

export interface TransportOptions {
  readonly idleMs?: number;
  /** A certificate authority, in PEM, to trust beside the usual ones. */
  readonly ca?: string | undefined;
}

/**
 * Keeps connections open for reuse. An idle one does not keep the process alive, and is closed
 * after `idleMs`, or before the server would close it.
 */
export function createHttpTransport({
  idleMs = 600_000,
  ca,
}: TransportOptions = {}): HttpTransport {
  const connect = ca
    ? { secureContext: tls.createSecureContext({ ca: [ca, ...tls.rootCertificates] }) }
    : {};
  const agent = new Agent({
    keepAliveMaxTimeout: idleMs,
    headersTimeout: 0,
    bodyTimeout: 0,
    connect,
  });
  return (baseUrl, { method, target, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const { origin, pathname } = new URL(baseUrl);
      const call = new Call(origin, signal, resolve, reject);
      if (signal?.aborted) return call.giveUp();
      const path = pathname.replace(/\/$/, "") + target;
      agent.dispatch({ origin, path, method, headers, body: body.length > 0 ? body : null }, call);
    });
}

/** Gathers one response straight from undici's parser, with no stream in between. */
class Call implements Dispatcher.DispatchHandler {
  /** Set just before the first byte is written. */
  private controller: Dispatcher.DispatchController | undefined;
  private status = 0;
  private headers: HttpHeaders = {};
  private readonly body: Uint8Array[] = [];
  private bodyBytes = 0;

  constructor(
    private readonly origin: string,
    private readonly signal: CancelSignal | undefined,
    private readonly resolve: (response: HttpResponse) => void,
    private readonly reject: (error: MillraceError) => void,
  ) {
    signal?.addEventListener("abort", this.giveUp);
  }

  readonly giveUp = (): void => {
    const reason = new Error("the caller gave up");
    this.fail(reason);
    this.controller?.abort(reason);
  };

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    if (this.signal?.aborted) this.giveUp();
  }

  onResponseStart(_: unknown, status: number, headers: Dispatcher.ResponseData["headers"]): void {
    for (const name in headers) {
      const value = headers[name];
      if (Array.isArray(value)) headers[name] = value.join(", ");
    }
    this.status = status;
    this.headers = headers as HttpHeaders;
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.body.push(plainBytes(chunk));
    this.bodyBytes += chunk.length;
    if (this.bodyBytes > RESPONSE_LIMIT_BYTES) {
      controller.abort(new Error(`the response passed ${RESPONSE_LIMIT_BYTES} bytes`));
    }
  }

  onResponseEnd(): void {
    this.signal?.removeEventListener("abort", this.giveUp);
    this.resolve({
      status: this.status,
      headers: this.headers,
      body: [joinSpentChunks(this.body)],
    });
  }

  onResponseError(_: unknown, error: Error): void {
    this.fail(error);
  }

  private fail(cause: Error): void {
    this.signal?.removeEventListener("abort", this.giveUp);
    if (systemCode(cause) === "UND_ERR_INVALID_ARG") {
      return this.reject(failure("invalid_request", `Cannot send the request: ${cause.message}.`));
    }
    // A host with several addresses fails with an error that has a code and no message.
    const reason = messageOf(cause) || systemCode(cause);
    if (isCertificateFault(cause)) {
      const message = `The certificate of ${this.origin} is not to be trusted: ${reason}. Check the address, and give the cluster's authority as the client's "ca", or as --ca.`;
      return this.reject(new MillraceError("untrusted_certificate", message, { cause }));
    }
    const [code, message] = this.controller
      ? ["connection_failed", `The request to ${this.origin} broke off: ${reason}.`]
      : ["connection_refused", `Cannot connect to ${this.origin}: ${reason}.`];
    this.reject(new MillraceError(code, message, { retryable: true, cause }));
  }
}
