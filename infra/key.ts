import { Lazy, Stack } from "aws-cdk-lib";
import { Grant as IamGrant, type IGrantable, type IRole, Role } from "aws-cdk-lib/aws-iam";
import { type ISecret, Secret } from "aws-cdk-lib/aws-secretsmanager";
import { Construct, type IDependable } from "constructs";
import type { Grant, Quota } from "#core/protocol/keys.ts";
import type { KeyProperties, ResourceProperties } from "#services/admin/stack-events.ts";
import { emptySecret } from "./empty-secret.ts";
import type { StackResources } from "./stack-resources.ts";

/** It goes on changing until synthesis, as more is granted. */
export interface KeyTerms {
  readonly name: string;
  readonly grants: Grant[];
  quota?: Quota | undefined;
}

export interface KeyProps {
  readonly resources: StackResources;
  /** A deploy touches keys only after these, so that the brokers understand what it writes. */
  readonly after: readonly IDependable[];
  readonly terms: KeyTerms;
}

/**
 * An API key in a secret. Another version is another pair of resources: CloudFormation makes the
 * new key, updates whatever uses it, and only then deletes the old, which revokes it.
 */
export class Key extends Construct {
  /** Whatever refers to it waits until the key works. */
  readonly secret: ISecret;

  constructor(scope: Construct, id: string, version: number, props: KeyProps) {
    super(scope, `${id}V${version}`);
    const { arn, access } = emptySecret(this, {
      resources: props.resources,
      description: `Millrace API key ${props.terms.name}`,
      rotation: "A deploy rotates the key, when its version is changed.",
    });
    const key = declare(this, "Key", props, {
      Kind: "Key",
      SecretArn: arn,
      ...propertiesOf(props),
    });
    key.node.addDependency(access);
    this.secret = Secret.fromSecretCompleteArn(this, "Ready", key.getAttString("SecretArn"));
  }

  allowReading(grantee: IGrantable): void {
    const actions = ["secretsmanager:GetSecretValue"];
    IamGrant.addToPrincipal({ grantee, actions, resourceArns: [this.secret.secretArn] });
  }
}

/** A key with no secret, which the role holds by being itself. */
export function declareRoleKey(scope: Construct, id: string, role: IRole, props: KeyProps): void {
  // That of an imported role is taken from its first sign-in.
  const RoleId = Role.isRole(role) ? role.roleId : undefined;
  declare(scope, id, props, {
    Kind: "Role",
    RoleArn: role.roleArn,
    RoleId,
    ...propertiesOf(props),
  });
}

function propertiesOf({ terms }: KeyProps): KeyProperties {
  return {
    Name: terms.name,
    Grants: Lazy.string({ produce: () => JSON.stringify(terms.grants) }),
    Quota: Lazy.string({ produce: () => terms.quota && JSON.stringify(terms.quota) }),
  };
}

function declare(
  scope: Construct,
  id: string,
  { resources, after }: KeyProps,
  properties: ResourceProperties,
) {
  const resource = resources.declare(scope, id, properties);
  // Another stack waits for the whole of Millrace's.
  if (Stack.of(scope) === Stack.of(resources)) resource.node.addDependency(...after);
  return resource;
}
