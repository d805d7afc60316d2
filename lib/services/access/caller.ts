import { failure } from "#core/protocol/errors.ts";
import { ACTIONS_THAT_GIVE, type Kind, type Right, Rights } from "#core/protocol/grants.ts";
import type { Grant, Quota } from "#core/protocol/keys.ts";
import { quote } from "#core/runtime/quote.ts";

export interface CallerDetails {
  /** The ARN of the session that signed in, if a role did. */
  readonly role?: string | undefined;
  readonly quota?: Quota | undefined;
  readonly hasToken?: boolean;
}

/** Whoever sent a request, and what they may do. */
export class Caller extends Rights {
  /** Both are empty where no key is required. */
  constructor(
    readonly keyId: string,
    readonly keyName: string,
    grants: readonly Grant[],
    readonly details: CallerDetails = {},
  ) {
    super(grants);
  }

  /** For the log of admin changes. */
  get signature() {
    return { keyId: this.keyId, keyName: this.keyName, role: this.details.role };
  }

  require(right: Right, kind: Kind, name: string): void {
    if (this.may(right, kind, name)) return;
    const actions = ACTIONS_THAT_GIVE[kind][right].map((action) => `"${action}"`).join(" or ");
    throw this.refusal(`${actions} on ${kind} ${quote(name)}`);
  }

  requireCluster(): void {
    if (!this.mayDoAnything) throw this.refusal('"cluster"');
  }

  private refusal(grant: string) {
    const { role } = this.details;
    const lack = role
      ? `${role} lacks. Grant it that`
      : `the key ${this.keyId} lacks. Use a key that has one`;
    const message = `This call needs a grant of ${grant}, which ${lack}.`;
    return failure("forbidden", message);
  }
}

/** Everyone, where keys are not required. */
export const ANYONE = new Caller("", "", [{ action: "cluster" }]);
/** Whoever calls a route that asks for no key. */
export const NOBODY = new Caller("", "", []);
