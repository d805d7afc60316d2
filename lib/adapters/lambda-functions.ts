import {
  GetFunctionConfigurationCommand,
  InvokeCommand,
  LambdaClient,
  LambdaServiceException,
} from "@aws-sdk/client-lambda";
import { TRACE_HEADER } from "#core/records/trace.ts";
import { decodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import { onAbort } from "#core/runtime/cancellation.ts";
import { messageOf, MillraceError } from "#core/runtime/errors.ts";
import {
  type FunctionReply,
  type Functions,
  type Invocation,
  MOST_FUNCTION_TIMEOUT_MS,
} from "#core/runtime/functions.ts";
import { localConfig } from "./local-aws.ts";
import { systemCode } from "./node-values.ts";

export interface LambdaOptions {
  /** A local stand-in for Lambda. Without it, the region and credentials are the process's. */
  readonly endpoint?: string | undefined;
  /** The stand-in answers no other call. */
  readonly hasInvokeOnly?: boolean;
}

const LOOKUP_TIMEOUT_MS = 5000;
/** An invocation on a connection that Lambda has just dropped could not be told from a lost one. */
const IDLE_CONNECTION_MS = 4000;
/** Lambda's objections to an event, and not to the function. */
const BAD_EVENTS = ["RecursiveInvocationException", "RequestTooLargeException"];
const NEVER_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"];

export class LambdaFunctions implements Functions {
  readonly region = process.env.AWS_REGION ?? "local";
  private readonly client: LambdaClient;

  constructor(private readonly options: LambdaOptions) {
    const agent = { keepAlive: true, maxSockets: Infinity, timeout: IDLE_CONNECTION_MS };
    this.client = new LambdaClient({
      // A retry could run the function beside itself.
      maxAttempts: 1,
      defaultsMode: "standard",
      requestHandler: { httpAgent: agent, httpsAgent: agent },
      ...localConfig(options.endpoint),
    });
  }

  async invoke({ lambda, event, traceHeader, signal }: Invocation): Promise<FunctionReply> {
    const command = new InvokeCommand({
      FunctionName: lambda,
      InvocationType: "RequestResponse",
      Payload: event,
    });
    command.middlewareStack.add(
      (next) => (call) => {
        const { headers } = call.request as { headers: Record<string, string> };
        if (traceHeader) headers[TRACE_HEADER] = traceHeader;
        return next(call);
      },
      { step: "build" },
    );
    const controller = new AbortController();
    const stopListening = onAbort(signal, () => controller.abort());
    try {
      const answer = await this.client.send(command, { abortSignal: controller.signal });
      const payload = decodeText(answer.Payload ?? NO_BYTES);
      return { hasFailed: answer.FunctionError !== undefined, payload };
    } catch (error) {
      if (!(error instanceof LambdaServiceException && BAD_EVENTS.includes(error.name))) {
        throw failureOf(lambda, error);
      }
      const thrown = { errorType: error.name, errorMessage: error.message };
      return { hasFailed: true, payload: JSON.stringify(thrown) };
    } finally {
      stopListening();
    }
  }

  async timeoutMsOf(lambda: string): Promise<number | undefined> {
    if (this.options.hasInvokeOnly) return undefined;
    const command = new GetFunctionConfigurationCommand({ FunctionName: lambda });
    try {
      const abortSignal = AbortSignal.timeout(LOOKUP_TIMEOUT_MS);
      const { Timeout: seconds } = await this.client.send(command, { abortSignal });
      return seconds ? 1000 * seconds : MOST_FUNCTION_TIMEOUT_MS;
    } catch (error) {
      throw failureOf(lambda, error);
    }
  }
}

function failureOf(lambda: string, cause: unknown): MillraceError {
  const status = (cause as Partial<LambdaServiceException>).$metadata?.httpStatusCode;
  const reason = (messageOf(cause) || systemCode(cause))?.split("\n")[0]?.replace(/\.$/, "");
  const fail = (code: string, message: string) =>
    new MillraceError(code, message, { retryable: true, cause });
  if (status === 429) {
    const remedy = "Raise its reserved concurrency, or lower the subscription's";
    return fail("function_throttled", `Lambda throttles ${lambda} (${reason}). ${remedy}.`);
  }
  if (status === 404) {
    return fail("function_not_found", `Lambda has no function ${lambda} (${reason}).`);
  }
  if (status === 403) {
    const remedy = "Allow the brokers' role lambda:InvokeFunction on it";
    return fail("function_forbidden", `The brokers may not call ${lambda} (${reason}). ${remedy}.`);
  }
  const wasNotSent =
    NEVER_CONNECTED.includes(systemCode(cause) ?? "") ||
    (cause as Error).name === "CredentialsProviderError";
  // A 504 comes from something in front of Lambda that has stopped waiting.
  const wasRefused = status !== undefined && status >= 400 && status !== 504;
  return wasNotSent || wasRefused
    ? fail("lambda_unavailable", `Lambda could not run ${lambda} (${reason}).`)
    : fail("invocation_lost", `Lambda did not answer for ${lambda} (${reason}).`);
}
