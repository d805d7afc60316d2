import type { Context } from "aws-lambda";
import type { Deadline } from "#core/runtime/clock.ts";

/** What each Lambda is given. */
export const LAMBDA_MEMORY_MIB = 1024;

export function contextOf(requestId: string, deadline: Deadline, name = "local"): Context {
  const retired = () => {
    throw new Error("Lambda no longer offers the context's callbacks.");
  };
  return {
    awsRequestId: requestId,
    functionName: name,
    functionVersion: "$LATEST",
    invokedFunctionArn: `arn:aws:lambda:local:000000000000:function:${name}`,
    memoryLimitInMB: String(LAMBDA_MEMORY_MIB),
    logGroupName: "local",
    logStreamName: "local",
    callbackWaitsForEmptyEventLoop: false,
    getRemainingTimeInMillis: () => Math.floor(deadline.remainingMs),
    done: retired,
    fail: retired,
    succeed: retired,
  };
}
