import { Aws, Lazy, RemovalPolicy } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { type IConnectable, type IVpc, Peer, Port } from "aws-cdk-lib/aws-ec2";
import type { ApplicationLoadBalancer } from "aws-cdk-lib/aws-elasticloadbalancingv2";
import type { IGrantable, IRole } from "aws-cdk-lib/aws-iam";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import { Authority } from "./authority.ts";
import { Balancer } from "./balancer.ts";
import { Bootstrap } from "./bootstrap.ts";
import { Brokers } from "./brokers.ts";
import { checkProps } from "./checks.ts";
import { Console } from "./console.ts";
import { publishDomain } from "./domain.ts";
import { Gateway } from "./gateway.ts";
import { type GrantOptions, Keyring } from "./keyring.ts";
import { Maintenance } from "./maintenance.ts";
import { Monitoring } from "./monitoring.ts";
import { HTTP_PORT, KAFKA_PORT, StackNetwork } from "./network.ts";
import { createAlarmTopic } from "./notifications.ts";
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
  /** The same over TLS, also where `plainHttp` or a private `domain` gives `privateUrl` another value. */
  readonly tlsUrl: string;
  /** For the `bootstrap.servers` of clients that `allowFrom` has let in. It outlasts every broker. */
  readonly kafkaBootstrap: string;
  /** In PEM: the authority that clients of `tlsUrl`, `kafkaBootstrap` and the brokers must trust. */
  readonly caCertificate: string;
  /** Told whenever an alarm fires or clears. Subscribe to it. */
  readonly alarmTopic: ITopic;
  /** Told whenever a broker's instance starts or ends, or fails to. */
  readonly brokerEventTopic: ITopic;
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
  private readonly bootstrap: Bootstrap;
  private readonly brokers: Brokers;
  private readonly topicParts: TopicParts;

  constructor(scope: Construct, id: string, props: MillraceProps = {}) {
    super(scope, id);
    checkProps(this, props);
    const { domain } = props;
    const { removalPolicy = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE } = props;
    const isPrivate = props.access === "private";

    const network = new StackNetwork(this, "Network", { ...props, removalPolicy });
    const storage = new Storage(this, "Storage", { ...props, removalPolicy });
    const resources = new StackResources(this, "Resources", storage, removalPolicy);
    const authority = new Authority(this, "Authority", resources);
    const balancer = (this.balancer = new Balancer(this, "Balancer", network, props));
    const bootstrap = (this.bootstrap = new Bootstrap(this, "Bootstrap", network));
    const alarmTopic = (this.alarmTopic = props.alarmTopic ?? createAlarmTopic(this));
    const parts = {
      ...props,
      network,
      storage,
      balancer,
      bootstrap,
      authority,
      resources,
      removalPolicy,
    };
    const audiences = Lazy.string({ produce: () => hostsOf(bootstrap, gateway, domain).join() });
    const brokers = (this.brokers = new Brokers(this, "Brokers", { ...parts, audiences }));
    const maintenance = new Maintenance(this, "Maintenance", storage, removalPolicy);
    // A new release reaches the brokers first, so that they can read whatever it writes.
    maintenance.function.node.addDependency(...brokers.groups);
    const webConsole = new Console(this, "Console", removalPolicy);
    // Likewise, so that they answer whatever a new console asks.
    webConsole.function.node.addDependency(...brokers.groups);
    if (isPrivate) webConsole.serveThrough(balancer);
    const gateway: Gateway | undefined = isPrivate
      ? undefined
      : new Gateway(this, "Gateway", { ...parts, brokers, webConsole, domain });
    if (domain) publishDomain(this, domain, { gateway, balancer });
    if (isPrivate) this.openTo(network.vpc, props);
    const brokerCount = brokers.groups.length;
    // The alarms would take a parked cluster for a dead one.
    if (brokerCount > 0)
      new Monitoring(this, "Monitoring", { ...parts, brokers, maintenance, gateway, alarmTopic });

    const keyring = new Keyring(this, { resources, after: brokers.groups });
    const ownUrl = domain && `https://${domain.name}`;
    const innerUrl = props.plainHttp ? balancer.plainUrl : bootstrap.url;
    this.url = ownUrl ?? gateway?.api.apiEndpoint ?? innerUrl;
    this.privateUrl = isPrivate ? this.url : innerUrl;
    this.tlsUrl = bootstrap.url;
    this.kafkaBootstrap = bootstrap.kafkaAddress;
    this.caCertificate = authority.certificate;
    this.adminKey = keyring.admin(props.adminKeyVersion);
    this.vpc = network.vpc;
    this.table = storage.table;
    this.bucket = storage.bucket;
    this.loadBalancer = balancer.loadBalancer;
    this.brokerRole = brokers.role;
    this.brokerEventTopic = brokers.eventTopic;
    const stop = this.stopOnDestroy(resources, brokerCount > 0 && storage.keepsRecords);
    const after = [...brokers.groups, stop];
    this.topicParts = { resources, keyring, brokerRole: brokers.role, brokerCount, after };
  }

  /** Declares a topic. One that already exists with the same settings is taken over. */
  addTopic(name: string, options: TopicOptions = {}): MillraceTopic {
    return new MillraceTopic(this, name, options, this.topicParts);
  }

  /** Lets a role do everything, such as that of the people who run `millrace` with their AWS profile. */
  grantAdmin(grantee: IGrantable, options: GrantOptions = {}): ISecret {
    return this.topicParts.keyring.grant(grantee, { action: "cluster" }, options);
  }

  /** Lets a client or Prometheus reach `privateUrl`, `kafkaBootstrap` and each broker. It still needs a grant. */
  allowFrom({ connections }: IConnectable): void {
    const { listener, plainListener } = this.balancer;
    const open = listener.port === 80 ? [plainListener] : [listener, plainListener];
    for (const one of open) if (one) connections.allowToDefaultPort(one, "Millrace load balancer");
    for (const port of [HTTP_PORT, KAFKA_PORT]) {
      connections.allowTo(this.bootstrap.securityGroup, Port.tcp(port), "Millrace bootstrap");
      connections.allowTo(this.brokers.securityGroup, Port.tcp(port), "Millrace brokers");
    }
  }

  /** With private access, all of the VPC may reach `url`, and the brokers if that leads to them. */
  private openTo(vpc: IVpc, { domain, plainHttp }: MillraceProps): void {
    if (domain ?? plainHttp) return this.balancer.openTo(vpc);
    for (const { securityGroup } of [this.bootstrap, this.brokers]) {
      securityGroup.addIngressRule(
        Peer.ipv4(vpc.vpcCidrBlock),
        Port.tcp(HTTP_PORT),
        "Clients in the VPC",
      );
      acknowledge(securityGroup, {
        EC23: "It is open to the VPC's own range, which the rule cannot resolve.",
      });
    }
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

/** A role's proof is good only for the host that it was sent to, which must be one of these. */
function hostsOf(
  bootstrap: Bootstrap,
  gateway: Gateway | undefined,
  domain: MillraceProps["domain"],
): string[] {
  const apiHost = gateway && `${gateway.api.apiId}.execute-api.${Aws.REGION}.${Aws.URL_SUFFIX}`;
  return [bootstrap.httpAddress, apiHost, domain?.name].filter((host) => host !== undefined);
}
