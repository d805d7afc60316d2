import { type Duration, RemovalPolicy, Stack } from "aws-cdk-lib";
import { type IGrantable, type IRole, Policy, PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import { Construct } from "constructs";
import type {
  PushSettings,
  SubscriptionOptions as Settings,
} from "#core/protocol/subscriptions.ts";
import { messageOf } from "#core/runtime/errors.ts";
import { declaredSubscription } from "#services/admin/stack-subscription.ts";
import { withNumbers } from "./amounts.ts";
import { PUSH_ACTIONS } from "./brokers.ts";
import { badOption, hasTokens } from "./checks.ts";
import type { GrantOptions, Keyring } from "./keyring.ts";
import type { StackResources } from "./stack-resources.ts";

export interface PushOptions extends Partial<Omit<PushSettings, "lambda">> {
  readonly lambda: IFunction;
}

/** The settings are those of `POST /v1/subscriptions`, with the same defaults. */
export interface SubscriptionOptions extends Omit<
  Settings,
  "paused" | "deadLetter" | "push" | "backoff"
> {
  /** The same as `leaseMs`. */
  readonly lease?: Duration;
  readonly backoff?: Settings["backoff"] & { readonly first?: Duration; readonly most?: Duration };
  /**
   * A function or an alias, which the brokers invoke with SQS's event.
   * @default - workers receive the records
   */
  readonly push?: IFunction | PushOptions;
  /**
   * Another topic of the stack, or `null` to retry without end.
   * @default - a topic named `<name>.dead`, which is made with the subscription and never removed
   */
  readonly deadLetter?: { readonly topicName: string } | null;
  /**
   * `DESTROY` deletes the subscription when it leaves the stack, if the stack created it. Declared
   * again, it then hands out anew what it had settled.
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;
}

export interface SubscriptionParts {
  readonly resources: StackResources;
  readonly keyring: Keyring;
  readonly brokerRole: IRole;
  /** `reference` waits until the topic exists. */
  readonly topic: { readonly name: string; readonly reference: string };
}

/** A work queue that a stack declares. `MillraceTopic.addSubscription` makes one. */
export class MillraceSubscription extends Construct {
  /** Whatever refers to it waits until the subscription exists. */
  readonly subscriptionName: string;

  constructor(
    scope: Construct,
    private readonly name: string,
    { removalPolicy, deadLetter, push: target, ...given }: SubscriptionOptions,
    private readonly parts: SubscriptionParts,
  ) {
    super(scopeOf(scope, target), `Subscription-${name}`);
    const backoff =
      given.backoff && withNumbers(this, given.backoff, { first: "firstMs", most: "mostMs" });
    const options = withNumbers(
      this,
      { ...given, ...(backoff && { backoff }) },
      { lease: "leaseMs" },
    );
    const push = target && pushOptionsOf(this, target);
    this.check({ ...options, ...(push && { push: { ...push, lambda: "name" } }) }, removalPolicy);
    const pushing = push && { push: { ...push, lambda: push.lambda.functionArn } };
    const topics = { topic: parts.topic.reference, deadLetter: deadLetter && deadLetter.topicName };
    const resource = parts.resources.declare(this, "Default", {
      Kind: "Subscription",
      Name: name,
      Settings: Stack.of(this).toJsonString({ ...options, ...topics, ...pushing }),
      OnRemoval: removalPolicy === RemovalPolicy.DESTROY ? "delete" : "keep",
    });
    if (push) resource.node.addDependency(this.allowInvoking(push.lambda));
    this.subscriptionName = resource.getAttString("Name");
  }

  /** Lets the grantee's role receive and settle. It gives the same secret as a topic's grants. */
  grantConsume(grantee: IGrantable, options: GrantOptions = {}): ISecret {
    const { keyring, topic } = this.parts;
    return keyring.grant(
      grantee,
      { action: "consume", topics: [topic.name], groups: [this.name] },
      options,
    );
  }

  /** A policy apart, since the function may depend on the brokers, and they on their role's own. */
  private allowInvoking({ functionArn }: IFunction): Policy {
    const statements = [new PolicyStatement({ actions: PUSH_ACTIONS, resources: [functionArn] })];
    return new Policy(this, "Invoking", { roles: [this.parts.brokerRole], statements });
  }

  private check(options: object, removalPolicy?: RemovalPolicy): void {
    if (removalPolicy === RemovalPolicy.SNAPSHOT) {
      throw badOption(
        this,
        "A subscription has no snapshots. Set removalPolicy to RETAIN or DESTROY.",
      );
    }
    // What only the deploy knows is checked then.
    if (hasTokens(options)) return;
    try {
      declaredSubscription({ ...options, name: this.name, topic: this.parts.topic.name });
    } catch (error) {
      throw badOption(this, messageOf(error));
    }
  }
}

function pushOptionsOf(scope: Construct, target: IFunction | PushOptions): PushOptions {
  const options = Construct.isConstruct(target) ? { lambda: target } : target;
  if (Construct.isConstruct(options.lambda)) return options;
  throw badOption(
    scope,
    "push takes a function, or { lambda: aFunction }. Function.fromFunctionName imports one.",
  );
}

/** With its function, if that is in another stack, which may well refer to the topic's. */
function scopeOf(usual: Construct, target: SubscriptionOptions["push"]): Construct {
  const lambda = Construct.isConstruct(target) ? target : target?.lambda;
  return Construct.isConstruct(lambda) && Stack.of(lambda) !== Stack.of(usual) ? lambda : usual;
}
