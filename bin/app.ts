// What `cdk deploy` deploys from a checkout. docs/cdk.md lists the context that it reads.
import { App, CfnOutput, Stack, Validations } from "aws-cdk-lib";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { InstanceType } from "aws-cdk-lib/aws-ec2";
import { Role } from "aws-cdk-lib/aws-iam";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Topic } from "aws-cdk-lib/aws-sns";
import { AwsSolutionsChecks } from "cdk-nag";
import { Millrace, type MillraceProps } from "../infra/index.ts";

const app = new App();

/** `--context` gives text, and cdk.json any JSON. A list turns into text with commas. */
function context<T>(name: string, parse: (text: string) => T): T | undefined {
  const value = app.node.tryGetContext(name) as string | number | string[] | undefined;
  return value === undefined ? undefined : parse(String(value));
}

// It names no account or region, so that synthesis has nothing to look up.
const stack = new Stack(app, "Millrace", {
  stackName: context("stackName", String),
  description: "Millrace: a partitioned, replicated log",
});

const queue = new Millrace(stack, "Queue", {
  instanceType: context("instanceType", (names) =>
    names.split(",").map((name) => new InstanceType(name.trim())),
  ),
  imageVersion: context("imageVersion", Number),
  plainHttp: context("plainHttp", (word) => word === "true"),
  // An empty value, as from a variable that is not set, must not park the cluster.
  brokersPerZone: context("brokersPerZone", (text) => (text.trim() ? Number(text) : NaN)),
  availabilityZones: context("availabilityZones", (names) => names.split(",")),
  access: context("access", (word) => word as MillraceProps["access"]),
  adminKeyVersion: context("adminKeyVersion", Number),
  alarmTopic: context("alarmTopicArn", (arn) => Topic.fromTopicArn(stack, "AlarmTopic", arn)),
  table: context("tableName", (name) => Table.fromTableName(stack, "Table", name)),
  bucket: context("bucketName", (name) => Bucket.fromBucketName(stack, "Bucket", name)),
});

context("adminRoleArn", (arn) => queue.grantAdmin(Role.fromRoleArn(stack, "AdminRole", arn)));

const { secretArn } = queue.adminKey;
new CfnOutput(stack, "Url", { value: queue.url, description: "The value for MILLRACE_URL" });
new CfnOutput(stack, "AdminKeyCommand", {
  value: `aws secretsmanager get-secret-value --region ${stack.region} --secret-id ${secretArn} --query SecretString --output text`,
  description: "Prints the value for MILLRACE_KEY",
});
new CfnOutput(stack, "PrivateUrl", { value: queue.privateUrl });
new CfnOutput(stack, "KafkaBootstrap", { value: queue.kafkaBootstrap });
new CfnOutput(stack, "CaCertificate", {
  value: queue.caCertificate,
  description: "What clients in the VPC must trust",
});
new CfnOutput(stack, "AlarmTopicArn", {
  value: queue.alarmTopic.topicArn,
  description: "Subscribe to it",
});
new CfnOutput(stack, "TableName", { value: queue.table.tableName });
new CfnOutput(stack, "BucketName", { value: queue.bucket.bucketName });

Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
