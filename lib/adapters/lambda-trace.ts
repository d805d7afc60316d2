import { TRACE_HEADER } from "#core/records/trace.ts";
import type { HttpTransport } from "#core/runtime/http.ts";

/** What Lambda's runtime offers where one process runs several invocations at once. */
interface LambdaGlobals {
  readonly awslambda?: { readonly InvokeStore?: { getXRayTraceId(): string | undefined } };
}

/** Inside a Lambda, each request carries the invocation's trace header, as with AWS's SDKs. */
export function carryingTrace(transport: HttpTransport): HttpTransport {
  return (url, request) => {
    const traceHeader =
      (globalThis as LambdaGlobals).awslambda?.InvokeStore?.getXRayTraceId() ??
      process.env._X_AMZN_TRACE_ID;
    if (!traceHeader) return transport(url, request);
    const headers = { ...request.headers, [TRACE_HEADER]: traceHeader };
    return transport(url, { ...request, headers });
  };
}
