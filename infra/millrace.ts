import { RemovalPolicy } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { type IConnectable, type IVpc, Port } from "aws-cdk-lib/aws-ec2";
import type { ApplicationLoadBalancer } from "aws-cdk-lib/aws-elasticloadbalancingv2";
import type { IRole } from "aws-cdk-lib/aws-iam";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import { Construct } from "constructs";
import { Balancer } from "./balancer.ts";
import { Brokers } from "./brokers.ts";
import { checkProps } from "./checks.ts";
import { Console } from "./console.ts";
import { publishDomain } from "./domain.ts";
import { Gateway } from "./gateway.ts";
import { Keyring } from "./keyring.ts";
import { Maintenance } from "./maintenance.ts";
import { Monitoring } from "./monitoring.ts";
import { HTTP_PORT, StackNetwork } from "./network.ts";
import type { MillraceProps } from "./props.ts";
import { StackResources } from "./stack-resources.ts";
import { Storage } from "./storage.ts";
import { MillraceTopic, type TopicOptions, type TopicParts } from "./topic.ts";

/** A Millrace cluster. Its id is part of every logical id, so changing it makes an empty one. */
export class Millrace extends Construct {
  /** Where clients connect. */
  readonly url: string;
  /** Where clients that `allowFrom` has let in connect, bypassing API Gateway and Lambda. */
  readonly privateUrl: string;
  /** Holds a key that may do everything. */
  readonly adminKey: ISecret;
  /** The VPC that was given, or the one that was made. */
  readonly vpc: IVpc;
  /** The cluster's state. Only Millrace may write to it. */
  readonly table: ITable;
  /** The tiered records. Only Millrace may write to it. */
  readonly bucket: IBucket;
  /** The internal load balancer in front of the brokers. */
  readonly loadBalancer: ApplicationLoadBalancer;
  /** The role of the brokers' instances, to which an agent's permissions can be added. */
  readonly brokerRole: IRole;
  private readonly balancer: Balancer;
  private readonly brokers: Brokers;
  private readonly topicParts: TopicParts;

  constructor(scope: Construct, id: string, props: MillraceProps = {}) {
    super(scope, id);
    checkProps(this, props);
    const { domain } = props;
    const { removalPolicy = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE } = props;
    const isPrivate = props.access === "private";

    const network = new StackNetwork(this, "Network", props);
    const storage = new Storage(this, "Storage", { ...props, removalPolicy });
    const resources = new StackResources(this, "Resources", storage, removalPolicy);
    const certificate = isPrivate ? domain?.certificate : undefined;
    const balancer = new Balancer(this, "Balancer", network, certificate);
    const parts = { ...props, network, storage, balancer, resources, removalPolicy };
    const brokers = new Brokers(this, "Brokers", parts);
    const maintenance = new Maintenance(this, "Maintenance", storage, removalPolicy);
    // A new release reaches the brokers first, so that they can read whatever it writes.
    maintenance.function.node.addDependency(...brokers.groups);
    const webConsole = new Console(this, "Console", removalPolicy);
    // Likewise, so that they answer whatever a new console asks.
    webConsole.function.node.addDependency(...brokers.groups);
    if (isPrivate) webConsole.serveThrough(balancer);
    const gateway = isPrivate
      ? undefined
      : new Gateway(this, "Gateway", { ...parts, brokers, webConsole, domain });
    if (domain) publishDomain(this, domain, { gateway, balancer });
    if (isPrivate) balancer.openTo(network.vpc);
    const brokerCount = brokers.groups.length;
    // The alarms would take a parked cluster for a dead one.
    if (brokerCount > 0)
      new Monitoring(this, "Monitoring", { ...parts, brokers, maintenance, gateway });

    const keyring = new Keyring(this, { resources, after: brokers.groups });
    const ownUrl = domain && `https://${domain.name}`;
    this.url = ownUrl ?? gateway?.api.apiEndpoint ?? balancer.plainUrl;
    this.privateUrl = isPrivate ? this.url : balancer.plainUrl;
    this.adminKey = keyring.admin(props.adminKeyVersion);
    this.vpc = network.vpc;
    this.table = storage.table;
    this.bucket = storage.bucket;
    this.loadBalancer = balancer.loadBalancer;
    this.brokerRole = brokers.role;
    this.balancer = balancer;
    this.brokers = brokers;
    const stop = this.stopOnDestroy(resources, brokerCount > 0 && storage.keepsRecords);
    const after = [...brokers.groups, stop];
    this.topicParts = { resources, keyring, brokerRole: brokers.role, brokerCount, after };
  }

  /** Declares a topic. One that already exists with the same settings is taken over. */
  addTopic(name: string, options: TopicOptions = {}): MillraceTopic {
    return new MillraceTopic(this, name, options, this.topicParts);
  }

  /** Lets a client or Prometheus reach the load balancer and each broker. It still needs a key. */
  allowFrom({ connections }: IConnectable): void {
    connections.allowToDefaultPort(this.balancer.listener, "Millrace load balancer");
    connections.allowTo(this.brokers.securityGroup, Port.tcp(HTTP_PORT), "Millrace brokers");
  }

  /**
   * It depends on all the rest, so CloudFormation deletes it first. If the orderly stop fails, the
   * brokers, the gateway and the admin key are then all still there.
   */
  private stopOnDestroy(resources: StackResources, isNeeded: boolean): Construct {
    // What users add to the bucket may depend on a topic, and so on this.
    const rest = this.node.children.filter((child) => !(child instanceof Storage));
    const stop = resources.declare(this, "Stop", {
      Kind: "Stop",
      OnRemoval: isNeeded ? "stop" : "skip",
    });
    stop.node.addDependency(...rest);
    return stop;
  }
}
