import { Duration, RemovalPolicy } from "aws-cdk-lib";
import * as dynamodb from "aws-cdk-lib/aws-dynamodb";
import { PolicyStatement, type Role } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import * as s3 from "aws-cdk-lib/aws-s3";
import { Construct, type IConstruct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import type { MillraceProps } from "./props.ts";

export const TOPIC_OBJECTS = "topics/*";
export const CATALOG_OBJECTS = "catalog/*";

export interface StorageProps extends Pick<MillraceProps, "table" | "bucket" | "encryptionKey"> {
  readonly removalPolicy: RemovalPolicy;
}

/** Patterns of the objects' keys. */
interface ObjectAccess {
  readonly get: string[];
  readonly put?: string[];
  readonly delete?: string[];
}

/** The table and the bucket. Renaming either construct would replace it with an empty one. */
export class Storage extends Construct {
  readonly table: dynamodb.ITable;
  readonly bucket: s3.IBucket;
  /** Whether the bucket outlives the stack. */
  readonly keepsRecords: boolean;
  private readonly encryptionKey: IKey | undefined;

  constructor(scope: Construct, id: string, props: StorageProps) {
    super(scope, id);
    this.encryptionKey = props.encryptionKey;
    this.table = props.table ?? createTable(this, props);
    this.bucket = props.bucket ?? createBucket(this, props);
    this.keepsRecords = props.bucket !== undefined || props.removalPolicy !== RemovalPolicy.DESTROY;
  }

  /** For whatever writes to the bucket. It is then gone before a `DESTROY` empties that. */
  holdUntilGone(writer: IConstruct): void {
    const emptier = this.bucket.node.tryFindChild("AutoDeleteObjectsCustomResource");
    if (emptier) writer.node.addDependency(emptier);
  }

  /** The role may read every item, and change those whose partition keys match a pattern. */
  allowTable(role: Role, changes: { readonly put: string[]; readonly delete?: string[] }): void {
    const resources = [this.table.tableArn];
    allow(role, ["dynamodb:GetItem", "dynamodb:Query"], resources);
    for (const [action, patterns] of [
      ["dynamodb:PutItem", changes.put],
      ["dynamodb:DeleteItem", changes.delete],
    ] as const) {
      if (!patterns) continue;
      const conditions = { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": patterns } };
      role.addToPolicy(new PolicyStatement({ actions: [action], resources, conditions }));
    }
    (this.table.encryptionKey ?? this.encryptionKey)?.grant(role, "kms:Decrypt");
  }

  allowBucket(role: Role, access: ObjectAccess): void {
    for (const [action, patterns] of [
      ["s3:GetObject", access.get],
      ["s3:PutObject", access.put],
      ["s3:DeleteObject", access.delete],
    ] as const) {
      const objects = patterns?.map((pattern) => this.bucket.arnForObjects(pattern));
      if (objects) allow(role, [action], objects);
    }
    // Under no condition, or S3 answers 403 for a missing object, which must be told from a refusal.
    allow(role, ["s3:ListBucket"], [this.bucket.bucketArn]);
    const key = this.bucket.encryptionKey ?? this.encryptionKey;
    key?.grant(role, "kms:Decrypt", ...(access.put ? ["kms:GenerateDataKey"] : []));
    acknowledge(role, {
      IAM5: "Objects are named at run time, all under topics/ and catalog/ in the one bucket.",
    });
  }
}

function createTable(scope: Construct, { encryptionKey, removalPolicy }: StorageProps) {
  const isKept = removalPolicy !== RemovalPolicy.DESTROY;
  return new dynamodb.Table(scope, "Table", {
    partitionKey: { name: "pk", type: dynamodb.AttributeType.STRING },
    sortKey: { name: "sk", type: dynamodb.AttributeType.STRING },
    billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
    timeToLiveAttribute: "expiresAt",
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    encryption: dynamodb.TableEncryption[encryptionKey ? "CUSTOMER_MANAGED" : "AWS_MANAGED"],
    encryptionKey,
    // A protected table cannot be deleted, so the rollback of a first deploy must not try to.
    deletionProtection: isKept,
    removalPolicy: isKept ? RemovalPolicy.RETAIN : removalPolicy,
  });
}

function createBucket(scope: Construct, { encryptionKey, removalPolicy }: StorageProps) {
  const bucket = new s3.Bucket(scope, "Bucket", {
    encryption: s3.BucketEncryption[encryptionKey ? "KMS" : "S3_MANAGED"],
    ...(encryptionKey && { encryptionKey, bucketKeyEnabled: true }),
    blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
    enforceSSL: true,
    lifecycleRules: [{ abortIncompleteMultipartUploadAfter: Duration.days(1) }],
    removalPolicy,
    autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY,
  });
  acknowledge(bucket, {
    S1: "Only Millrace's roles use the bucket, so its access log would not show who read a record.",
  });
  return bucket;
}

export function allow(role: Role, actions: string[], resources: string[]): void {
  role.addToPolicy(new PolicyStatement({ actions, resources }));
}
