import { Duration } from "aws-cdk-lib";
import { type IVpc, Peer, type SecurityGroup } from "aws-cdk-lib/aws-ec2";
import * as elb from "aws-cdk-lib/aws-elasticloadbalancingv2";
import { Construct, type IDependable } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import { HTTP_PORT, type StackNetwork } from "./network.ts";
import type { MillraceProps } from "./props.ts";

export const HEALTH_CHECK = {
  path: "/v1/health",
  interval: Duration.seconds(5),
  timeout: Duration.seconds(3),
  healthyThresholdCount: 2,
  unhealthyThresholdCount: 2,
};
/** A long poll under way gets to end. */
export const DEREGISTRATION_DELAY = Duration.seconds(30);

/** The internal load balancer in front of the brokers. Its health check never ends an instance. */
export class Balancer extends Construct {
  readonly loadBalancer: elb.ApplicationLoadBalancer;
  readonly targets: elb.ApplicationTargetGroup;
  /** Each broker is in all of these. */
  readonly targetGroupArns: string[];
  /** What a broker needs before it starts. */
  readonly groundwork: IDependable[];
  /** With a domain it speaks HTTPS. */
  readonly listener: elb.ApplicationListener;
  readonly plainListener: elb.ApplicationListener | undefined;
  private readonly securityGroup: SecurityGroup;

  constructor(scope: Construct, id: string, network: StackNetwork, props: MillraceProps) {
    super(scope, id);
    this.securityGroup = network.securityGroup(this, "Millrace load balancer");
    this.loadBalancer = new elb.ApplicationLoadBalancer(this, "LoadBalancer", {
      vpc: network.vpc,
      vpcSubnets: { subnets: network.innerSubnets },
      securityGroup: this.securityGroup,
      internetFacing: false,
      // Longer than a long poll, and shorter than a broker's own keep-alive.
      idleTimeout: Duration.seconds(60),
      dropInvalidHeaderFields: true,
    });
    acknowledge(this.loadBalancer, {
      ELB2: "API Gateway logs each public request. For private access, call loadBalancer.logAccessLogs.",
    });
    this.targets = this.addTargets("TlsTargets", network, elb.ApplicationProtocol.HTTPS);
    // A cluster without TLS is served from these until its upgrade has replaced every broker.
    const plainTargets = this.addTargets("Targets", network, elb.ApplicationProtocol.HTTP);
    this.targetGroupArns = [plainTargets.targetGroupArn, this.targets.targetGroupArn];
    // Nothing can reach it. A group is checked only under a listener, and must be healthy by the switch.
    const standby = this.addListener("Standby", {
      port: HTTP_PORT,
      protocol: elb.ApplicationProtocol.HTTP,
    });
    this.groundwork = [this.securityGroup, standby];

    const { domain, plainHttp = false } = props;
    // A listener's id is that of the stacks that are deployed, where it has this port.
    const isSole = props.access === "private" && domain !== undefined;
    const plain = () => this.addListener("Listener", { port: 80 });
    this.listener = domain
      ? this.addListener(isSole ? "Listener" : "TlsListener", {
          ...{ port: 443, certificates: [domain.certificate] },
          sslPolicy: elb.SslPolicy.RECOMMENDED_TLS,
        })
      : plain();
    if (plainHttp && !isSole) this.plainListener = domain ? plain() : this.listener;
  }

  /** Requests go to brokers over TLS only once all of them speak it. */
  serveAfter(brokers: readonly IDependable[]): void {
    for (const listener of [this.listener, this.plainListener])
      listener?.node.addDependency(...brokers);
  }

  openTo({ vpcCidrBlock }: IVpc): void {
    this.listener.connections.allowDefaultPortFrom(Peer.ipv4(vpcCidrBlock), "Clients in the VPC");
    acknowledge(this, {
      EC23: "It is open to the VPC's own range, which the rule cannot resolve.",
    });
  }

  get plainUrl(): string {
    return `http://${this.loadBalancer.loadBalancerDnsName}`;
  }

  private addTargets(id: string, { vpc }: StackNetwork, protocol: elb.ApplicationProtocol) {
    return new elb.ApplicationTargetGroup(this, id, {
      ...{ vpc, protocol, port: HTTP_PORT, targetType: elb.TargetType.INSTANCE },
      deregistrationDelay: DEREGISTRATION_DELAY,
      healthCheck: {
        ...HEALTH_CHECK,
        ...(protocol === elb.ApplicationProtocol.HTTPS && { protocol: elb.Protocol.HTTPS }),
      },
    });
  }

  private addListener(id: string, props: elb.BaseApplicationListenerProps) {
    return this.loadBalancer.addListener(id, {
      open: false,
      defaultTargetGroups: [this.targets],
      ...props,
    });
  }
}
