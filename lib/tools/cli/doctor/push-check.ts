import { ignoring } from "#core/runtime/errors.ts";
import { type Check, eventually, skipped } from "./check.ts";

const PUSH_LIMIT_MS = 30_000;

/** It pushes the records that the earlier checks wrote, to a function that does nothing. */
export const checkPush: Check = async (context) => {
  const { queue, topic } = context;
  const { probeFunction: lambda } = await queue.cluster.connection();
  if (!lambda) throw skipped("The cluster's stand-in for Lambda has no function for this.");
  const subscription = queue.subscription(topic);
  try {
    await queue.subscriptions.create(topic, { topic, deadLetter: null, push: { lambda } });
    await eventually(context, PUSH_LIMIT_MS, async () => {
      const { backlog, problem, invocations } = await subscription.describe();
      const reason = problem?.message ?? invocations?.errors[0]?.message ?? "";
      return backlog > 0 || problem ? `Records do not reach ${lambda}. ${reason}` : undefined;
    });
  } finally {
    await subscription.delete().catch(ignoring("subscription_not_found"));
  }
  return `The brokers invoked ${lambda} with the records.`;
};
