import { Construct } from "constructs";
import { emptySecret } from "./empty-secret.ts";
import type { StackResources } from "./stack-resources.ts";

/** The certificate authority with which each broker issues its own certificates. */
export class Authority extends Construct {
  /** In PEM. */
  readonly certificate: string;
  readonly secretArn: string;

  constructor(scope: Construct, id: string, resources: StackResources) {
    super(scope, id);
    const { arn, access } = emptySecret(this, {
      resources,
      description: "Millrace's certificate authority",
      rotation:
        "Every client trusts this key. The certificates that it signs are renewed each hour.",
    });
    const resource = resources.declare(this, "Default", { Kind: "Authority", SecretArn: arn });
    resource.node.addDependency(access);
    this.certificate = resource.getAttString("Certificate");
    this.secretArn = arn;
  }
}
