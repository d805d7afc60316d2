import { Duration, type Stack } from "aws-cdk-lib";
import type { Millrace as Client } from "millrace";
import { Millrace, type MillraceTopic } from "millrace/cdk";
import { startCluster } from "millrace/testing";

export function declare(stack: Stack): MillraceTopic {
  const queue = new Millrace(stack, "Queue", { maxLagAge: Duration.minutes(5) });
  // @ts-expect-error The settings are typed.
  return queue.addTopic("orders", { compression: "zip" });
}

export async function connect(): Promise<Client> {
  // @ts-expect-error So are the options.
  return (await startCluster({ brokers: "three" })).client;
}
