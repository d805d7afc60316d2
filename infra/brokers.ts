import { Aws, type RemovalPolicy } from "aws-cdk-lib";
import type { CfnAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import * as iam from "aws-cdk-lib/aws-iam";
import type { LogGroup } from "aws-cdk-lib/aws-logs";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Construct, type IDependable } from "constructs";
import { NEWEST_FORMAT_LEVEL } from "#cluster/metadata/format-level.ts";
import { POLLED } from "#cluster/metadata/table-keys.ts";
import { range } from "#core/runtime/collections.ts";
import { REPORT_INTERVAL_MS } from "#services/metrics/report.ts";
import { acknowledge } from "./acknowledge.ts";
import type { Authority } from "./authority.ts";
import type { Balancer } from "./balancer.ts";
import type { Bootstrap } from "./bootstrap.ts";
import { bundlePath } from "./bundles.ts";
import { createLogGroup, Handler } from "./handler.ts";
import { pinnedImage } from "./image.ts";
import { allowAwsApis, HTTP_PORT, KAFKA_PORT, type StackNetwork, RPC_PORT } from "./network.ts";
import type { MillraceProps } from "./props.ts";
import { BrokerSlot } from "./slot.ts";
import type { StackResources } from "./stack-resources.ts";
import { allow, CATALOG_OBJECTS, type Storage, TOPIC_OBJECTS } from "./storage.ts";

/** The same two cores and disk, with more memory for more money. docs/sizing.md says why. */
const DEFAULT_TYPES = ["c6gd.large", "m6gd.large", "r6gd.large"];

/** A function's configuration has its timeout, which a lease must outlast. */
export const PUSH_ACTIONS = ["lambda:InvokeFunction", "lambda:GetFunctionConfiguration"];

export interface BrokersProps extends MillraceProps {
  readonly network: StackNetwork;
  readonly storage: Storage;
  readonly balancer: Balancer;
  readonly bootstrap: Bootstrap;
  readonly authority: Authority;
  readonly resources: StackResources;
  readonly removalPolicy: RemovalPolicy;
  /** The hosts by which clients know the cluster, with commas between. */
  readonly audiences: string;
}

export class Brokers extends Construct {
  readonly securityGroup: ec2.SecurityGroup;
  readonly role: iam.Role;
  readonly logGroup: LogGroup;
  readonly eventTopic: Topic;
  readonly groups: CfnAutoScalingGroup[];

  constructor(scope: Construct, id: string, props: BrokersProps) {
    super(scope, id);
    const { network, storage, balancer, bootstrap, resources, brokersPerZone = 1 } = props;
    const bundle = new Asset(this, "Bundle", { path: bundlePath("broker") });
    const probe = createProbe(this, props.removalPolicy);
    this.securityGroup = createSecurityGroup(this, props);
    this.logGroup = createLogGroup(this, props.removalPolicy);
    this.role = createRole(this, props, this.logGroup, probe);
    this.eventTopic = new Topic(this, "Events", { enforceSSL: true });

    const places = range(brokersPerZone).flatMap((index) =>
      network.brokerSubnets.map((subnet, zone) => ({ subnet, name: `${"abc"[zone]}${index + 1}` })),
    );
    const common = {
      ...machinesOf(this, props, bundle),
      instanceProfile: new iam.InstanceProfile(this, "Profile", { role: this.role }),
      securityGroup: this.securityGroup,
      targetGroupArns: [...balancer.targetGroupArns, ...bootstrap.targetGroupArns],
      eventTopicArn: this.eventTopic.topicArn,
      environment: {
        ...environmentOf(props),
        MILLRACE_PROBE_FUNCTION: probe.function.functionName,
        MILLRACE_BUNDLE: bundle.s3ObjectUrl,
        MILLRACE_LOG_GROUP: this.logGroup.logGroupName,
      },
    };
    // Slots that are dropped are emptied, or the cluster is parked, before anything else happens,
    // also in a rollback.
    const layout = resources.declare(this, "Layout", {
      Kind: "Layout",
      Slots: places.map(({ name }) => name),
      FormatLevel: String(NEWEST_FORMAT_LEVEL),
    });
    // Before its first broker starts, everything that a broker uses must be in place.
    let previous: IDependable[] = [
      ...[layout, this.role, this.allowReading(bundle), this.securityGroup, this.eventTopic],
      ...[...balancer.groundwork, bootstrap, props.authority, network],
    ];
    const slots = places.map((place) => {
      const slot = new BrokerSlot(this, place.name.toUpperCase(), { ...common, ...place });
      // CloudFormation updates groups together unless each depends on the one before.
      slot.group.node.addDependency(...previous, place.subnet.internetConnectivityEstablished);
      storage.holdUntilGone(slot.group);
      previous = [slot.group, slot.hook];
      return slot;
    });
    this.groups = slots.map(({ group }) => group);
    balancer.serveAfter(this.groups);
    if (slots.length > 0) this.allowLeaving();
  }

  /** Each bundle has a policy of its own, which stays until no rollback can want that bundle. */
  private allowReading({ bucket, s3ObjectKey, assetHash }: Asset): iam.Policy {
    const resources = [bucket.arnForObjects(s3ObjectKey)];
    const statements = [new iam.PolicyStatement({ actions: ["s3:GetObject"], resources })];
    return new iam.Policy(this, `Reading${assetHash.slice(0, 8)}`, {
      roles: [this.role],
      statements,
    });
  }

  /** A policy apart, since it names the groups and they depend on the role's own. */
  private allowLeaving(): void {
    const prefix = `arn:${Aws.PARTITION}:autoscaling:${Aws.REGION}:${Aws.ACCOUNT_ID}`;
    const statement = new iam.PolicyStatement({
      actions: [
        "autoscaling:CompleteLifecycleAction",
        "autoscaling:RecordLifecycleActionHeartbeat",
        "autoscaling:TerminateInstanceInAutoScalingGroup",
      ],
      resources: this.groups.map(
        ({ ref }) => `${prefix}:autoScalingGroup:*:autoScalingGroupName/${ref}`,
      ),
    });
    const policy = new iam.Policy(this, "Leaving", { roles: [this.role], statements: [statement] });
    acknowledge(policy, { IAM5: "Each group is named. The wildcard is the random id in its ARN." });
  }
}

function machinesOf(scope: Construct, props: BrokersProps, bundle: Asset) {
  const { instanceType = DEFAULT_TYPES.map((name) => new ec2.InstanceType(name)) } = props;
  const instanceTypes = [instanceType].flat();
  const [first] = instanceTypes as [ec2.InstanceType];
  const reasons = [bundle.assetHash, first.toString(), props.imageVersion ?? 1];
  const machineImage = props.machineImage ?? pinnedImage(scope, props.resources, first, reasons);
  return { instanceTypes, machineImage };
}

function environmentOf({ storage, bootstrap, authority, audiences, plainHttp }: BrokersProps) {
  return {
    AWS_REGION: Aws.REGION,
    UV_THREADPOOL_SIZE: "32",
    MILLRACE_AUTH: "required",
    MILLRACE_TABLE: storage.table.tableName,
    MILLRACE_BUCKET: storage.bucket.bucketName,
    MILLRACE_METRICS_INTERVAL_MS: String(REPORT_INTERVAL_MS),
    MILLRACE_AUTHORITY_SECRET: authority.secretArn,
    MILLRACE_PRIVATE_URL: bootstrap.url,
    MILLRACE_PLAIN_HTTP: plainHttp ? "yes" : "no",
    MILLRACE_STS_URL: `https://sts.${Aws.REGION}.${Aws.URL_SUFFIX}`,
    MILLRACE_AUDIENCES: audiences,
  };
}

function createProbe(scope: Construct, removalPolicy: RemovalPolicy): Handler {
  const description = "Millrace: does nothing, for the doctor to push to";
  return new Handler(scope, "Probe", { bundle: "probe", description, removalPolicy });
}

function createSecurityGroup(scope: Construct, { network, balancer, bootstrap }: BrokersProps) {
  const group = network.securityGroup(scope, "Millrace brokers");
  allowAwsApis(group);
  group.connections.allowInternally(ec2.Port.tcp(RPC_PORT), "Replication");
  group.connections.allowFrom(balancer.loadBalancer, ec2.Port.tcp(HTTP_PORT), "Load balancer");
  for (const port of [HTTP_PORT, KAFKA_PORT]) {
    group.connections.allowFrom(bootstrap.securityGroup, ec2.Port.tcp(port), "Bootstrap");
  }
  return group;
}

function createRole(
  scope: Construct,
  { storage, authority }: BrokersProps,
  logs: LogGroup,
  probe: Handler,
): iam.Role {
  const assumedBy = new iam.ServicePrincipal("ec2.amazonaws.com");
  const role = new iam.Role(scope, "Role", { assumedBy });
  storage.allowTable(role, { put: ["*"], delete: [POLLED] });
  storage.allowBucket(role, {
    get: [TOPIC_OBJECTS, CATALOG_OBJECTS],
    put: [TOPIC_OBJECTS, CATALOG_OBJECTS],
    // What an upload or a newer catalog replaces, and never records.
    delete: [
      ...["manifest", "state", "ids"].map((kind) => `${TOPIC_OBJECTS}.${kind}`),
      CATALOG_OBJECTS,
    ],
  });
  allow(role, ["secretsmanager:GetSecretValue"], [authority.secretArn]);
  allow(role, PUSH_ACTIONS, [probe.function.functionArn]);
  logs.grantWrite(role);
  allow(
    role,
    ["cloudformation:SignalResource", "cloudformation:DescribeStackResource"],
    [Aws.STACK_ID],
  );
  return role;
}
