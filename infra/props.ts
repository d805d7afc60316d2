import type { Duration, RemovalPolicy } from "aws-cdk-lib";
import type { ICertificate } from "aws-cdk-lib/aws-certificatemanager";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IMachineImage, InstanceType, IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { IHostedZone } from "aws-cdk-lib/aws-route53";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { ITopic } from "aws-cdk-lib/aws-sns";

export interface MillraceDomain {
  /** Such as `queue.example.com`. */
  readonly name: string;
  /** For that name, in the stack's region. */
  readonly certificate: ICertificate;
  /**
   * Where to create the DNS record.
   * @default - none is created: point the name at the `DomainTarget` output
   */
  readonly hostedZone?: IHostedZone;
}

export interface MillraceProps {
  /**
   * An existing VPC, with subnets in three zones that can reach AWS's APIs.
   * @default - a new one without NAT gateways
   */
  readonly vpc?: IVpc;
  /**
   * Which subnets of `vpc` to use. They must not be public.
   * @default - the private subnets with egress
   */
  readonly vpcSubnets?: SubnetSelection;
  /**
   * The three zones to use, by name. They cannot be changed later in a VPC that Millrace made.
   * @default - the first three
   */
  readonly availabilityZones?: readonly string[];
  /**
   * It must have NVMe instance storage. Of several, a broker gets the first that its zone has in stock.
   * @default - c6gd.large, or else m6gd.large or r6gd.large
   */
  readonly instanceType?: InstanceType | readonly InstanceType[];
  /**
   * An image based on Amazon Linux 2023. Changing it replaces the brokers.
   * @default - the one that was the latest when Millrace, `instanceType` or `imageVersion` last changed
   */
  readonly machineImage?: IMachineImage;
  /**
   * Change it to replace the brokers with ones on the latest Amazon Linux.
   * @default 1
   */
  readonly imageVersion?: number;
  /**
   * Up to 10. Lowering it first moves the replicas off the brokers that go. 0 parks the cluster:
   * the bucket gets all its records, and it serves nothing until brokers are deployed again.
   * @default 1
   */
  readonly brokersPerZone?: number;
  /**
   * `"private"` leaves out API Gateway, and serves the VPC alone through the load balancer.
   * @default "public"
   */
  readonly access?: "public" | "private";
  /**
   * A name of your own. It lets API Gateway use TLS to the load balancer, and with private access
   * it serves the console over HTTPS.
   * @default - API Gateway's or the load balancer's name
   */
  readonly domain?: MillraceDomain;
  /**
   * Also lets clients in the VPC use HTTP without TLS, where their keys and records can be overheard.
   * @default false
   */
  readonly plainHttp?: boolean;
  /**
   * The most requests that the public API takes, from all callers together. The rest get 429.
   * @default - 1,000 a second, in bursts of 2,000
   */
  readonly throttle?: { readonly rateLimit: number; readonly burstLimit: number };
  /**
   * The table that an earlier stack left, or a restored copy of it. It needs that stack's `bucket`.
   * @default - a new one
   */
  readonly table?: ITable;
  /**
   * The bucket that an earlier stack left, or a replica of it. Without `table`, the cluster then
   * waits for `millrace recover`.
   * @default - a new one
   */
  readonly bucket?: IBucket;
  /**
   * Encrypts the table and the bucket. For existing ones, it is the key that they have.
   * @default - keys that AWS manages
   */
  readonly encryptionKey?: IKey;
  /**
   * What becomes of the table, the bucket and the logs when they leave the stack. A `table` or
   * `bucket` that was passed in always stays.
   * @default RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE - kept, but for the bucket of a first deploy that fails
   */
  readonly removalPolicy?: RemovalPolicy;
  /**
   * Told whenever an alarm fires or clears.
   * @default - a new topic, which is `alarmTopic`
   */
  readonly alarmTopic?: ITopic;
  /**
   * How old the oldest record that a group or a subscription has left may be before an alarm fires.
   * @default Duration.minutes(15)
   */
  readonly maxLagAge?: Duration;
  /**
   * Change it to rotate the admin key. The deploy makes a new key, then revokes the old one.
   * @default 1
   */
  readonly adminKeyVersion?: number;
}
