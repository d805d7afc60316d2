import { Fn, type RemovalPolicy, Stack, Token } from "aws-cdk-lib";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import { Construct } from "constructs";
import { range } from "#core/runtime/collections.ts";
import { badOption, ZONE_COUNT } from "./checks.ts";
import { createLogGroup, vendedLogName } from "./handler.ts";
import type { MillraceProps } from "./props.ts";

export const HTTP_PORT = 7070;
export const RPC_PORT = 7071;
export const KAFKA_PORT = 9092;

type NetworkProps = MillraceProps & { readonly removalPolicy: RemovalPolicy };
type Placement = Pick<StackNetwork, "vpc" | "brokerSubnets" | "innerSubnets">;

export class StackNetwork extends Construct {
  readonly vpc: ec2.IVpc;
  /** One in each zone, with a way out to AWS's APIs. */
  readonly brokerSubnets: ec2.ISubnet[];
  /** For the load balancer, the VPC link and the ingest Lambda. They can reach DynamoDB. */
  readonly innerSubnets: ec2.ISubnet[];

  constructor(scope: Construct, id: string, props: NetworkProps) {
    super(scope, id);
    const placement = props.vpc ? placeIn(scope, props.vpc, props) : createVpc(this, props);
    this.vpc = placement.vpc;
    this.brokerSubnets = placement.brokerSubnets;
    this.innerSubnets = placement.innerSubnets;
  }

  /** It lets nothing in or out until it is told to. Changing `description` replaces it. */
  securityGroup(scope: Construct, description: string): ec2.SecurityGroup {
    return new ec2.SecurityGroup(scope, "SecurityGroup", {
      vpc: this.vpc,
      description,
      allowAllOutbound: false,
    });
  }
}

export function allowAwsApis(group: ec2.SecurityGroup): void {
  group.addEgressRule(ec2.Peer.anyIpv4(), ec2.Port.HTTPS, "AWS APIs");
}

/** Brokers reach AWS from public addresses, at a ninth of the price of NAT gateways. */
function createVpc(
  scope: Construct,
  { availabilityZones, removalPolicy }: NetworkProps,
): Placement {
  const vpc = new ec2.Vpc(scope, "Vpc", {
    availabilityZones: [...(availabilityZones ?? firstZones(scope))],
    natGateways: 0,
    restrictDefaultSecurityGroup: false,
    subnetConfiguration: [
      { name: "Brokers", subnetType: ec2.SubnetType.PUBLIC, cidrMask: 24 },
      { name: "Inner", subnetType: ec2.SubnetType.PRIVATE_ISOLATED, cidrMask: 20 },
    ],
    gatewayEndpoints: {
      S3: { service: ec2.GatewayVpcEndpointAwsService.S3 },
      DynamoDb: { service: ec2.GatewayVpcEndpointAwsService.DYNAMODB },
    },
  });
  // What a security group turns away, which is the first thing to know when a client cannot connect.
  const rejections = new Construct(scope, "Rejections");
  const logGroup = createLogGroup(rejections, removalPolicy, vendedLogName(rejections));
  vpc.addFlowLog("Rejections", {
    trafficType: ec2.FlowLogTrafficType.REJECT,
    destination: ec2.FlowLogDestination.toCloudWatchLogs(logGroup),
  });
  return { vpc, brokerSubnets: vpc.publicSubnets, innerSubnets: vpc.isolatedSubnets };
}

/** Left to itself, CDK gives two zones to a stack that names no account and region. */
function firstZones(scope: Construct): string[] {
  const { account, region, availabilityZones } = Stack.of(scope);
  if (Token.isUnresolved(account) || Token.isUnresolved(region)) {
    return range(ZONE_COUNT).map((index) => Fn.select(index, Fn.getAzs()));
  }
  if (availabilityZones.length >= ZONE_COUNT) return availabilityZones.slice(0, ZONE_COUNT);
  throw badOption(scope, `Millrace needs three zones, and ${region} has fewer. Choose another.`);
}

function placeIn(scope: Construct, vpc: ec2.IVpc, props: MillraceProps): Placement {
  if (!props.vpcSubnets && vpc.privateSubnets.length === 0) {
    throw badOption(
      scope,
      "The VPC has no private subnets with egress. Add some, or pass vpcSubnets to select isolated ones that have the endpoints listed in docs/cdk.md.",
    );
  }
  const selection = vpc.selectSubnets({
    ...(props.vpcSubnets ?? { subnetType: ec2.SubnetType.PRIVATE_WITH_EGRESS }),
    ...(props.availabilityZones && { availabilityZones: [...props.availabilityZones] }),
    onePerAz: true,
  });
  const subnets = selection.subnets.slice(0, ZONE_COUNT);
  // Until a look-up has run, CDK stands in a VPC of two zones, and then synthesizes again.
  if (!selection.isPendingLookup) {
    if (selection.hasPublic) {
      throw badOption(scope, "vpcSubnets selects public subnets. Select private ones.");
    }
    if (subnets.length < ZONE_COUNT) {
      throw badOption(
        scope,
        `Millrace needs subnets in three zones, and found them in ${subnets.length}. Note that CDK gives a VPC two zones unless its stack has an account and a region.`,
      );
    }
  }
  return { vpc, brokerSubnets: subnets, innerSubnets: subnets };
}
