import { createHash } from "node:crypto";
import { Aws } from "aws-cdk-lib";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import { Construct } from "constructs";
import type { StackResources } from "./stack-resources.ts";
import { allow } from "./storage.ts";

const PARAMETER_PREFIX = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-";

/**
 * The latest Amazon Linux, looked up only in a deploy that changes `reasons` and so replaces the
 * brokers anyway. That deploy tries it one slot at a time, and every later replacement boots the same.
 */
export function pinnedImage(
  scope: Construct,
  resources: StackResources,
  { architecture }: ec2.InstanceType,
  reasons: readonly unknown[],
): ec2.IMachineImage {
  const arns = Object.values(ec2.InstanceArchitecture).map(
    (name) => `arn:${Aws.PARTITION}:ssm:${Aws.REGION}::parameter${PARAMETER_PREFIX}${name}`,
  );
  allow(resources.role, ["ssm:GetParameter"], arns);
  // Under a new id the earlier resource stays until the clean-up, so a rollback has its image.
  const digest = createHash("sha256")
    .update(JSON.stringify([architecture, reasons]))
    .digest("hex");
  const image = resources.declare(new Construct(scope, "Image"), digest.slice(0, 8), {
    Kind: "Image",
    Parameter: PARAMETER_PREFIX + architecture,
  });
  const imageId = image.getAttString("ImageId");
  const osType = ec2.OperatingSystemType.LINUX;
  return { getImage: () => ({ imageId, osType, userData: ec2.UserData.forLinux() }) };
}
