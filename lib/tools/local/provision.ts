// Makes sure of a table or a bucket before the cluster relies on it. One that is missing is created
// only on this machine: nothing here ever adds to an AWS account.
import { CreateTableCommand, DescribeTableCommand } from "@aws-sdk/client-dynamodb";
import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { nodeClock } from "#adapters/node-clock.ts";
import { systemCode } from "#adapters/node-values.ts";
import { sleep, within } from "#core/runtime/clock.ts";
import { MillraceError, messageOf } from "#core/runtime/errors.ts";
import { isLoopback } from "#core/runtime/loopback.ts";

const LIMIT_MS = 15_000;

export interface AwsResource {
  /** Such as "the S3 bucket orders". */
  readonly what: string;
  readonly endpoint: string | undefined;
  /** What the user should do if it is missing and is not ours to create. */
  readonly remedy: string;
  state(): Promise<"missing" | "pending" | "ready">;
  create(): Promise<unknown>;
}

export async function provide(resource: AwsResource): Promise<void> {
  const { what, endpoint, remedy } = resource;
  const fail = (reason: string) =>
    new MillraceError("start_failed", `Cannot use ${what} at ${endpoint ?? "AWS"}: ${reason}`);
  const limits = AbortSignal.timeout(LIMIT_MS);
  const becomeReady = async () => {
    while (!limits.aborted) {
      const state = await resource.state();
      if (state === "ready") return true;
      if (state === "pending") await sleep(nodeClock, 10);
      else if (endpoint && isLoopback(new URL(endpoint).host)) await resource.create();
      else throw fail(`it does not exist. ${remedy}`);
    }
    return false;
  };
  const ready = await within(nodeClock, LIMIT_MS, becomeReady()).catch((error: unknown) => {
    if (error instanceof MillraceError) throw error;
    const reason = (messageOf(error) || systemCode(error))?.replace(/\.$/, "");
    throw fail(`${reason}. Check the endpoint, and the AWS credentials and region.`);
  });
  if (!ready) throw fail(`it was not ready in ${LIMIT_MS} ms.`);
}

export function tableResource(
  client: DynamoDBClient,
  TableName: string,
  endpoint: string | undefined,
): AwsResource {
  const remedy = 'Create it with the string keys "pk" (partition) and "sk" (sort).';
  const KeySchema = [
    { AttributeName: "pk", KeyType: "HASH" as const },
    { AttributeName: "sk", KeyType: "RANGE" as const },
  ];
  const AttributeDefinitions = KeySchema.map(({ AttributeName }) => {
    return { AttributeName, AttributeType: "S" as const };
  });
  const definition = { TableName, KeySchema, AttributeDefinitions };
  return {
    what: `the DynamoDB table ${TableName}`,
    endpoint,
    remedy,
    create: () =>
      client.send(new CreateTableCommand({ ...definition, BillingMode: "PAY_PER_REQUEST" })),
    async state() {
      const found = await client
        .send(new DescribeTableCommand({ TableName }))
        .catch((error: Error) => {
          if (error.name !== "ResourceNotFoundException") throw error;
        });
      if (!found?.Table) return "missing";
      if (found.Table.KeySchema?.map((key) => key.AttributeName).join() !== "pk,sk") {
        throw new MillraceError("start_failed", `The table ${TableName} has other keys. ${remedy}`);
      }
      return found.Table.TableStatus === "CREATING" ? "pending" : "ready";
    },
  };
}
