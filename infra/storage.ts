import { Duration, RemovalPolicy } from "aws-cdk-lib";
import * as dynamodb from "aws-cdk-lib/aws-dynamodb";
import { PolicyStatement, type Role } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import * as s3 from "aws-cdk-lib/aws-s3";
import { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";

export interface StorageProps {
  readonly encryptionKey: IKey | undefined;
  readonly removalPolicy: RemovalPolicy;
}

/** The table and the bucket. Renaming either construct would replace it with an empty one. */
export class Storage extends Construct {
  readonly table: dynamodb.Table;
  readonly bucket: s3.Bucket;
  private readonly encryptionKey: IKey | undefined;

  constructor(scope: Construct, id: string, { encryptionKey, removalPolicy }: StorageProps) {
    super(scope, id);
    this.encryptionKey = encryptionKey;
    this.table = new dynamodb.Table(this, "Table", {
      partitionKey: { name: "pk", type: dynamodb.AttributeType.STRING },
      sortKey: { name: "sk", type: dynamodb.AttributeType.STRING },
      billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
      timeToLiveAttribute: "expiresAt",
      pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
      encryption: dynamodb.TableEncryption[encryptionKey ? "CUSTOMER_MANAGED" : "AWS_MANAGED"],
      encryptionKey,
      removalPolicy,
    });
    this.bucket = new s3.Bucket(this, "Bucket", {
      encryption: s3.BucketEncryption[encryptionKey ? "KMS" : "S3_MANAGED"],
      ...(encryptionKey && { encryptionKey, bucketKeyEnabled: true }),
      blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
      enforceSSL: true,
      lifecycleRules: [{ abortIncompleteMultipartUploadAfter: Duration.days(1) }],
      removalPolicy,
      autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY,
    });
    acknowledge(this.bucket, {
      S1: "Only Millrace's roles use the bucket, so its access log would not show who read a record.",
    });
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
    this.encryptionKey?.grant(role, "kms:Decrypt");
  }

  /** The role may read and add every object, and delete those whose names match a pattern. */
  allowBucket(role: Role, changes: { readonly delete: string[] }): void {
    const objects = (pattern: string) => this.bucket.arnForObjects(`topics/${pattern}`);
    allow(role, ["s3:GetObject", "s3:PutObject"], [objects("*")]);
    allow(role, ["s3:DeleteObject"], changes.delete.map(objects));
    // Without it, S3 answers 403 for a missing object, which must be told from a refusal.
    allow(role, ["s3:ListBucket"], [this.bucket.bucketArn]);
    this.encryptionKey?.grant(role, "kms:Decrypt", "kms:GenerateDataKey");
    acknowledge(role, {
      IAM5: "Objects are named at run time, all under topics/ in the one bucket.",
    });
  }
}

export function allow(role: Role, actions: string[], resources: string[]): void {
  role.addToPolicy(new PolicyStatement({ actions, resources }));
}
