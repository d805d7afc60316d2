import { Duration, type RemovalPolicy } from "aws-cdk-lib";
import { Rule, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { Construct } from "constructs";
import { POLLED } from "#cluster/metadata/table-keys.ts";
import { LAMBDA_MEMORY_MIB } from "#tools/local/lambda-context.ts";
import { Handler } from "./handler.ts";
import { CATALOG_OBJECTS, type Storage, TOPIC_OBJECTS } from "./storage.ts";

export const MAINTENANCE_INTERVAL = Duration.minutes(5);

/** Retention and compaction. It needs only the table and the bucket, and so no VPC. */
export class Maintenance extends Handler {
  constructor(scope: Construct, id: string, storage: Storage, removalPolicy: RemovalPolicy) {
    super(scope, id, {
      bundle: "maintenance",
      description: "Millrace: expires, compacts and merges what is in the bucket",
      memorySize: LAMBDA_MEMORY_MIB,
      timeout: MAINTENANCE_INTERVAL,
      // The next run carries on from wherever one fails.
      retryAttempts: 0,
      maxEventAge: MAINTENANCE_INTERVAL,
      environment: {
        MILLRACE_TABLE: storage.table.tableName,
        MILLRACE_BUCKET: storage.bucket.bucketName,
      },
      removalPolicy,
    });
    storage.allowTable(this.role, { put: ["tier#*", POLLED], delete: ["tier#*"] });
    storage.allowBucket(this.role, {
      get: [TOPIC_OBJECTS, CATALOG_OBJECTS],
      put: [TOPIC_OBJECTS],
      delete: [TOPIC_OBJECTS],
    });
    storage.holdUntilGone(this.function);
    new Rule(this, "Schedule", {
      schedule: Schedule.rate(MAINTENANCE_INTERVAL),
      targets: [new LambdaFunction(this.function)],
    });
  }
}
