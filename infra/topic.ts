import {
  type CustomResource,
  type Duration,
  RemovalPolicy,
  type Size,
  Stack,
  Token,
} from "aws-cdk-lib";
import type { IGrantable, IRole } from "aws-cdk-lib/aws-iam";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import { Construct, type IDependable } from "constructs";
import { isValidName, NAME_RULE } from "#core/protocol/names.ts";
import { DURATION_SETTINGS, SIZE_SETTINGS, type TopicSettings } from "#core/protocol/topics.ts";
import { ValueSchema } from "#core/records/schema/value-schema.ts";
import { messageOf } from "#core/runtime/errors.ts";
import { declaredSettings } from "#services/admin/stack-topic.ts";
import { withNumbers } from "./amounts.ts";
import { badOption, hasTokens } from "./checks.ts";
import type { GrantOptions, Keyring } from "./keyring.ts";
import type { StackResources } from "./stack-resources.ts";
import { MillraceSubscription, type SubscriptionOptions } from "./subscription.ts";

type Amounts<Names extends Record<string, keyof TopicSettings>, Amount> = {
  readonly [Name in keyof Names]?: Amount | Extract<TopicSettings[Names[Name]], null>;
};

/**
 * The settings are those of `POST /v1/topics`, with the same defaults. Each time and size can also be
 * given with its unit, as in `retention: Duration.days(30)` and `segmentSize: Size.mebibytes(8)`.
 */
export interface TopicOptions
  extends
    Partial<TopicSettings>,
    Amounts<typeof DURATION_SETTINGS, Duration>,
    Amounts<typeof SIZE_SETTINGS, Size> {
  /**
   * `DESTROY` deletes the topic and its records when it leaves the stack, if the stack created it.
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;
}

export interface ConsumeOptions extends GrantOptions {
  /**
   * The group in which the grantee may consume: a name, or a prefix ending in `*`.
   * @default - it may read only without a group
   */
  readonly group?: string;
}

export interface TopicParts {
  readonly resources: StackResources;
  readonly keyring: Keyring;
  readonly brokerRole: IRole;
  readonly brokerCount: number;
  /** Topics are made after these, and released before them. */
  readonly after: readonly IDependable[];
}

/** A topic that a stack declares. `Millrace.addTopic` makes one. */
export class MillraceTopic extends Construct {
  /** Whatever refers to it waits until the topic exists. */
  readonly topicName: string;
  private readonly resource: CustomResource;

  constructor(
    scope: Construct,
    private readonly name: string,
    { removalPolicy, ...options }: TopicOptions,
    private readonly parts: TopicParts,
  ) {
    super(scope, `Topic-${checkedName(scope, "A topic's name", name)}`);
    const stack = Stack.of(this);
    const settings = withNumbers(this, options, { ...DURATION_SETTINGS, ...SIZE_SETTINGS });
    this.check(settings, removalPolicy);
    this.resource = parts.resources.declare(this, "Default", {
      Kind: "Topic",
      Name: name,
      // As one text, since CloudFormation would turn every number and flag into a string.
      Settings: stack.toJsonString(settings),
      OnRemoval: removalPolicy === RemovalPolicy.DESTROY ? "delete" : "keep",
    });
    this.resource.node.addDependency(...parts.after);
    this.topicName = this.resource.getAttString("Name");
  }

  /** Declares a work queue on this topic. */
  addSubscription(name: string, options: SubscriptionOptions = {}): MillraceSubscription {
    const topic = { name: this.name, reference: this.topicName };
    checkedName(this, "A subscription's name", name);
    // Beside the topic, since a name belongs to the whole cluster.
    return new MillraceSubscription(this.node.scope ?? this, name, options, {
      ...this.parts,
      topic,
    });
  }

  /** Lets the grantee's role write. It gives a secret with an API key too, which is made only if used. */
  grantProduce(grantee: IGrantable, options: GrantOptions = {}): ISecret {
    const grant = { action: "produce", topics: [this.name] } as const;
    return this.parts.keyring.grant(grantee, grant, options);
  }

  /** Lets the grantee's role read. It gives the same secret as `grantProduce`. */
  grantConsume(grantee: IGrantable, { group, ...options }: ConsumeOptions = {}): ISecret {
    if (group !== undefined && group !== "*") checkedName(this, "group", group.replace(/\*$/, ""));
    const groups = group === undefined ? [] : [group];
    const grant = { action: "consume", topics: [this.name], groups } as const;
    return this.parts.keyring.grant(grantee, grant, options);
  }

  private check(settings: object, removalPolicy?: RemovalPolicy): void {
    if (removalPolicy === RemovalPolicy.SNAPSHOT) {
      throw badOption(this, "A topic has no snapshots. Set removalPolicy to RETAIN or DESTROY.");
    }
    // What only the deploy knows is checked then.
    if (hasTokens(settings)) return;
    let replicas: number;
    try {
      const declared = declaredSettings(settings);
      if (declared.schema) new ValueSchema(declared.schema);
      ({ replicas } = declared);
    } catch (error) {
      throw badOption(this, messageOf(error));
    }
    const { brokerCount } = this.parts;
    // A parked cluster is checked when it is woken.
    if (replicas <= brokerCount || brokerCount === 0) return;
    const message = `${replicas} replicas need more than ${brokerCount} brokers. Lower replicas, or raise brokersPerZone.`;
    throw badOption(this, message);
  }
}

function checkedName(scope: Construct, what: string, name: string): string {
  if (isValidName(name)) return name;
  const found = Token.isUnresolved(name) ? "known at synthesis" : `${NAME_RULE}, unlike "${name}"`;
  throw badOption(scope, `${what} must be ${found}.`);
}
