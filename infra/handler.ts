import { Aws, Fn, Names, RemovalPolicy } from "aws-cdk-lib";
import { ManagedPolicy, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import * as lambda from "aws-cdk-lib/aws-lambda";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import { type BundleName, bundlePath } from "./bundles.ts";

export interface HandlerProps extends Omit<lambda.FunctionOptions, "role" | "logGroup"> {
  readonly bundle: BundleName;
  readonly removalPolicy: RemovalPolicy;
}

/** One of Millrace's Lambdas, with a role that starts with no more than its log. */
export class Handler extends Construct {
  readonly role: Role;
  readonly function: lambda.Function;

  constructor(scope: Construct, id: string, { bundle, removalPolicy, ...options }: HandlerProps) {
    super(scope, id);
    this.role = new Role(this, "Role", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
    const logGroup = createLogGroup(this, removalPolicy);
    logGroup.grantWrite(this.role);
    if (options.vpc) {
      const name = "service-role/AWSLambdaVPCAccessExecutionRole";
      this.role.addManagedPolicy(ManagedPolicy.fromAwsManagedPolicyName(name));
      acknowledge(this.role, {
        IAM4: "Lambda manages the function's network interfaces under this policy, and needs it still after the stack's own policies are deleted.",
      });
    }
    this.function = new lambda.Function(this, "Function", {
      runtime: lambda.Runtime.NODEJS_24_X,
      architecture: lambda.Architecture.ARM_64,
      code: lambda.Code.fromAsset(bundlePath(bundle)),
      handler: "index.handler",
      role: this.role,
      logGroup,
      ...options,
    });
    acknowledge(this.function, { L1: "Node.js 24 is the release that the bundles are tested on." });
  }
}

/** It outlives a first deploy that fails, and says why. No later deploy wants its name. */
export function createLogGroup(
  scope: Construct,
  policy: RemovalPolicy,
  logGroupName?: string,
): LogGroup {
  const removalPolicy = policy === RemovalPolicy.DESTROY ? policy : RemovalPolicy.RETAIN;
  return new LogGroup(scope, "Logs", {
    logGroupName,
    retention: RetentionDays.ONE_MONTH,
    removalPolicy,
  });
}

/** For a log that an AWS service writes. Under any other name, each takes room in one small policy. */
export function vendedLogName(scope: Construct): string {
  const stackUuid = Fn.select(2, Fn.split("/", Aws.STACK_ID));
  return `/aws/vendedlogs/${Names.uniqueResourceName(scope, { maxLength: 200 })}-${stackUuid}`;
}
