// One call of a handler, in whichever thread has it.
import { nodeClock } from "#adapters/node-clock.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { messageOf } from "#core/runtime/errors.ts";
import type { FunctionReply } from "#core/runtime/functions.ts";
import { contextOf } from "../lambda-context.ts";
import type { FunctionHandler } from "./options.ts";

export interface HandlerCall {
  readonly name: string;
  readonly requestId: string;
  readonly event: unknown;
  readonly timeoutMs: number;
  readonly traceHeader: string;
}

export async function callHandler(
  handler: FunctionHandler,
  { name, requestId, event, timeoutMs }: HandlerCall,
): Promise<FunctionReply> {
  const context = contextOf(requestId, new Deadline(nodeClock, timeoutMs), name);
  try {
    const result: unknown = await handler(event as never, context as never);
    return { hasFailed: false, payload: JSON.stringify(result) ?? "null" };
  } catch (error) {
    const { name: errorType = "Error", stack } = Object(error) as Partial<Error>;
    return failedReply(errorType, messageOf(error), stack?.split("\n"));
  }
}

export function failedReply(errorType: string, errorMessage: string, trace?: string[]) {
  return { hasFailed: true, payload: JSON.stringify({ errorType, errorMessage, trace }) };
}
