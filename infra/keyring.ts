import { Names } from "aws-cdk-lib";
import type { IGrantable, IRole } from "aws-cdk-lib/aws-iam";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import { Construct } from "constructs";
import { quotaSchema } from "#core/protocol/key-schemas.ts";
import type { Grant, Quota } from "#core/protocol/keys.ts";
import { badOption, checkCount } from "./checks.ts";
import { declareRoleKey, Key, type KeyProps, type KeyTerms } from "./key.ts";

export interface GrantOptions {
  /**
   * Limits the grantee in all that it does. The last one that is given counts.
   * @default - no limit
   */
  readonly quota?: Quota;
  /**
   * Change it, on the grantee's first grant, to rotate the API key in the secret that grants return.
   * @default 1
   */
  readonly keyVersion?: number;
}

interface Holder {
  readonly terms: KeyTerms;
  readonly version: number;
  readonly secret: ISecret;
}

/** Fixed, since another length would rename the keys of stacks that are deployed. */
const KEY_NAME_LENGTH = 200;

/** All of a grantee's grants go together, since a transaction reads and writes under a single key. */
export class Keyring {
  private readonly holders = new Map<IGrantable, Holder>();

  constructor(
    private readonly queue: Construct,
    private readonly common: Pick<KeyProps, "resources" | "after">,
  ) {}

  admin(version = 1): ISecret {
    const terms: KeyTerms = { name: "admin", grants: [{ action: "cluster" }] };
    return new Key(this.queue, "AdminKey", version, { ...this.common, terms }).secret;
  }

  grant(grantee: IGrantable, grant: Grant, { keyVersion, quota }: GrantOptions): ISecret {
    checkCount(this.queue, "keyVersion", keyVersion);
    const { terms, version, secret } = this.holders.get(grantee) ?? this.add(grantee, keyVersion);
    if (keyVersion !== undefined && keyVersion !== version) {
      throw badOption(
        this.queue,
        `A grantee has one key, and its first grant made that version ${version}. Set keyVersion ${keyVersion} on the first grant.`,
      );
    }
    const [issue] = quotaSchema.optional().safeParse(quota).error?.issues ?? [];
    if (issue) throw badOption(this.queue, `quota must be ${issue.message}.`);
    terms.quota = quota ?? terms.quota;
    const text = JSON.stringify(grant);
    if (!terms.grants.some((other) => JSON.stringify(other) === text)) terms.grants.push(grant);
    return secret;
  }

  /** Its keys live with the grantee, so that a change to them changes one stack. */
  private add(grantee: IGrantable, version = 1): Holder {
    if (!Construct.isConstruct(grantee)) {
      throw badOption(
        this.queue,
        "A key is named after its grantee, so grant to a construct such as a function or a role.",
      );
    }
    const name = grantee.node.path.replace(/[^\w.-]+/g, ".").slice(-KEY_NAME_LENGTH);
    const [id, props] = [
      Names.uniqueId(this.queue),
      { ...this.common, terms: { name, grants: [] } },
    ];
    const createSecret = () => {
      const key = new Key(grantee, `${id}Key`, version, props);
      key.allowReading(grantee);
      return key.secret;
    };
    const role = "roleArn" in grantee.grantPrincipal && (grantee.grantPrincipal as IRole);
    if (role) declareRoleKey(grantee, `${id}Role`, role, props);
    const holder = {
      terms: props.terms,
      version,
      secret: role ? onFirstUse(createSecret) : createSecret(),
    };
    this.holders.set(grantee, holder);
    return holder;
  }
}

/** A role needs no secret, so there is one only if the stack does something with it. */
function onFirstUse(create: () => ISecret): ISecret {
  let secret: ISecret | undefined;
  return new Proxy({} as ISecret, {
    get: (_, name) => Reflect.get((secret ??= create()), name) as unknown,
    has: (_, name) => name in (secret ??= create()),
  });
}
