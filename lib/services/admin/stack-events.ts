// CloudFormation's custom resources. Each event may come twice, and a deletion may follow a creation
// that failed, so every step finds out from the table what is left to do.
import type { KeyTerms } from "#cluster/metadata/key-store.ts";
import type { Grant } from "#core/protocol/keys.ts";
import { stateTopicOf } from "#core/protocol/subscriptions.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import {
  declareKey,
  declareRole,
  keyIdFor,
  type KeyParts,
  provideSecret,
  revokeKey,
} from "./stack-key.ts";
import { createLayout, deleteLayout, layoutIdOf, type StackLayout } from "./stack-layout.ts";
import { stopOrCarryOn, updateLayout } from "./stack-layout.ts";
import { declaredSubscription, declareSubscription } from "./stack-subscription.ts";
import { declaredSettings, declareTopic, releaseTopic } from "./stack-topic.ts";

/** Its lists and numbers are JSON, which CloudFormation leaves as it is. */
export interface KeyProperties {
  Name: string;
  Grants: string;
  Quota?: string | undefined;
}

/** Templates hold these for ever, and a rollback may send them to an older release. */
export type ResourceProperties =
  | { Kind: "Topic"; Name: string; Settings: string; OnRemoval: "keep" | "delete" }
  | { Kind: "Subscription"; Name: string; Settings: string; OnRemoval: "keep" | "delete" }
  | ({ Kind: "Key"; SecretArn: string } & KeyProperties)
  | ({ Kind: "Role"; RoleArn: string; RoleId?: string | undefined } & KeyProperties)
  | { Kind: "Authority"; SecretArn: string }
  | { Kind: "Image"; Parameter: string }
  | ({ Kind: "Layout" } & StackLayout)
  | { Kind: "Stop"; OnRemoval: "stop" | "skip" };

export type StackParts = KeyParts & {
  readonly runtime: Pick<Runtime, "bucket">;
  readonly createAuthority: () => Promise<{ readonly certificate: string }>;
  /** From Systems Manager. */
  readonly readParameter: (name: string) => Promise<string>;
};

export interface StackEvent {
  readonly RequestType: "Create" | "Update" | "Delete";
  readonly RequestId: string;
  readonly StackId: string;
  readonly PhysicalResourceId?: string;
  readonly LogicalResourceId: string;
  readonly ResourceProperties: ResourceProperties;
  readonly OldResourceProperties?: ResourceProperties;
}

/** When this changes, CloudFormation deletes the resource that had the earlier one. */
export function physicalIdOf({ runtime }: KeyParts, event: StackEvent): string {
  const properties = event.ResourceProperties;
  if (properties.Kind === "Topic" || properties.Kind === "Subscription") return properties.Name;
  if (properties.Kind === "Key") return keyIdFor(runtime.codecs, properties.SecretArn);
  if (properties.Kind === "Role") {
    const { OldResourceProperties: old = properties, PhysicalResourceId: id } = event;
    // A revoked key stays so. So a grant that comes back, or goes to another role, is a new one.
    const isSame = id && old.Kind === "Role" && old.RoleArn === properties.RoleArn;
    return isSame ? id : keyIdFor(runtime.codecs, event.RequestId + event.LogicalResourceId);
  }
  // Every release gives this for a kind that it does not know, and a deletion must not change it.
  return properties.Kind === "Layout" ? layoutIdOf(properties) : "layout";
}

/** Gives the resource's attributes. */
export async function applyEvent(parts: StackParts, event: StackEvent): Promise<object> {
  const { runtime } = parts;
  const { ResourceProperties: properties, OldResourceProperties: old } = event;
  const isRemoved = event.RequestType === "Delete";
  // A stack's id ends in `stack/<name>/<uuid>`.
  const [, stack = event.StackId] = event.StackId.split("/");
  const claimant = { stack, resource: event.LogicalResourceId };
  switch (properties.Kind) {
    case "Topic": {
      const { Name: name, Settings, OnRemoval } = properties;
      if (isRemoved) {
        await releaseTopic(runtime, name, claimant, { deletes: OnRemoval === "delete" });
      } else {
        const settings = declaredSettings(JSON.parse(Settings) as object);
        await declareTopic(runtime, { ...claimant, name, settings });
      }
      return { Name: name };
    }
    case "Subscription": {
      const { Name: name, Settings, OnRemoval } = properties;
      if (isRemoved) {
        await releaseTopic(runtime, stateTopicOf(name), claimant, {
          deletes: OnRemoval === "delete",
        });
      } else {
        const definition = declaredSubscription({ name, ...(JSON.parse(Settings) as object) });
        await declareSubscription(runtime, claimant, definition);
      }
      return { Name: name };
    }
    case "Key": {
      const { SecretArn } = properties;
      if (isRemoved) await revokeKey(runtime, physicalIdOf(parts, event));
      else await declareKey(parts, SecretArn, termsOf(properties));
      return { SecretArn };
    }
    case "Role": {
      const [id, { RoleArn: role, RoleId: roleId }] = [physicalIdOf(parts, event), properties];
      if (isRemoved) await revokeKey(runtime, id);
      else await declareRole(runtime, id, { ...termsOf(properties), role, roleId });
      return {};
    }
    case "Authority":
      return isRemoved ? {} : { Certificate: await provideAuthority(parts, properties.SecretArn) };
    case "Image":
      return isRemoved ? {} : { ImageId: await parts.readParameter(properties.Parameter) };
    case "Layout":
      if (isRemoved) await deleteLayout(runtime, properties);
      else if (old?.Kind === "Layout") await updateLayout(runtime, old, properties);
      else await createLayout(runtime, properties);
      return {};
    case "Stop":
      if (isRemoved && properties.OnRemoval === "stop") await stopOrCarryOn(runtime);
      return {};
    default:
      // Its creation was refused here, so there is nothing to remove.
      if (isRemoved) return {};
      throw new MillraceError(
        "unsupported_format",
        "This kind of resource is newer than the deployed Millrace. Deploy its stack first.",
      );
  }
}

function termsOf({ Name, Grants, Quota }: KeyProperties): KeyTerms {
  const quota = Quota === undefined ? undefined : (JSON.parse(Quota) as KeyTerms["quota"]);
  return { name: Name, grants: JSON.parse(Grants) as Grant[], quota };
}

/** Gives its certificate. Its private key stays in the secret. */
async function provideAuthority(parts: StackParts, secretArn: string): Promise<string> {
  const make = async () => JSON.stringify(await parts.createAuthority());
  const stored = await provideSecret(parts, secretArn, make);
  return (JSON.parse(stored) as { certificate: string }).certificate;
}
