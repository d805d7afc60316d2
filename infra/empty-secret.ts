import { RemovalPolicy } from "aws-cdk-lib";
import { CfnResourcePolicy, CfnSecret } from "aws-cdk-lib/aws-secretsmanager";
import type { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import type { StackResources } from "./stack-resources.ts";

export interface EmptySecretProps {
  readonly resources: StackResources;
  readonly description: string;
  /** Why Secrets Manager does not rotate it. */
  readonly rotation: string;
}

/** A secret for a custom resource to fill, so that its value is in no template or event. */
export function emptySecret(
  scope: Construct,
  { resources, description, rotation }: EmptySecretProps,
) {
  const secret = new CfnSecret(scope, "Secret", { description });
  secret.applyRemovalPolicy(RemovalPolicy.DESTROY);
  acknowledge(secret, { SMG4: rotation });
  // On the secret, so that the Lambda's own policy neither grows nor names other stacks.
  const access = new CfnResourcePolicy(scope, "Access", {
    secretId: secret.ref,
    resourcePolicy: {
      Version: "2012-10-17",
      Statement: [
        {
          Effect: "Allow",
          Principal: { AWS: resources.role.roleArn },
          Action: ["secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"],
          Resource: "*",
        },
      ],
    },
  });
  return { arn: secret.ref, access };
}
