import type { SecurityGroup } from "aws-cdk-lib/aws-ec2";
import * as elb from "aws-cdk-lib/aws-elasticloadbalancingv2";
import { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import { DEREGISTRATION_DELAY, HEALTH_CHECK } from "./balancer.ts";
import { HTTP_PORT, KAFKA_PORT, type StackNetwork } from "./network.ts";

/**
 * A name that leads to some broker, whichever there are. It passes TLS through, so a client checks
 * the broker's own certificate, learns of the others, and then calls them directly.
 */
export class Bootstrap extends Construct {
  readonly securityGroup: SecurityGroup;
  readonly targetGroupArns: string[];
  readonly url: string;
  readonly httpAddress: string;
  readonly kafkaAddress: string;

  constructor(scope: Construct, id: string, network: StackNetwork) {
    super(scope, id);
    const { vpc } = network;
    this.securityGroup = network.securityGroup(this, "Millrace bootstrap");
    const loadBalancer = new elb.NetworkLoadBalancer(this, "LoadBalancer", {
      vpc,
      vpcSubnets: { subnets: network.innerSubnets },
      securityGroups: [this.securityGroup],
      internetFacing: false,
      // Otherwise a zone whose one broker is down refuses its clients until DNS has caught up.
      crossZoneEnabled: true,
    });
    acknowledge(loadBalancer, {
      ELB2: "A network load balancer logs only TLS that it ends, and this ends none.",
    });
    this.targetGroupArns = Object.entries({ Http: HTTP_PORT, Kafka: KAFKA_PORT }).map(
      ([name, port]) => {
        const targets = new elb.NetworkTargetGroup(this, `${name}Targets`, {
          ...{ vpc, port, targetType: elb.TargetType.INSTANCE },
          deregistrationDelay: DEREGISTRATION_DELAY,
          healthCheck: { ...HEALTH_CHECK, protocol: elb.Protocol.HTTPS, port: String(HTTP_PORT) },
        });
        loadBalancer.addListener(name, { port, defaultTargetGroups: [targets] });
        return targets.targetGroupArn;
      },
    );
    this.httpAddress = `${loadBalancer.loadBalancerDnsName}:${HTTP_PORT}`;
    this.kafkaAddress = `${loadBalancer.loadBalancerDnsName}:${KAFKA_PORT}`;
    this.url = `https://${this.httpAddress}`;
  }
}
