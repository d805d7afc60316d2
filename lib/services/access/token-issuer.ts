import type { KeyCache } from "#cluster/metadata/key-cache.ts";
import type { KeyItem } from "#cluster/metadata/key-store.ts";
import type { Metadata } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import {
  DEFAULT_TOKEN_LIFETIME_MS,
  principalOf,
  type Proof,
  type Signing,
  type Token,
  type TokenOptions,
} from "#core/protocol/tokens.ts";
import { sleep } from "#core/runtime/clock.ts";
import { quote } from "#core/runtime/quote.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { Coalescer } from "#core/runtime/tasks.ts";
import { unauthorized, whyEnded } from "./authentication.ts";
import type { Caller } from "./caller.ts";
import { stsTargetOf } from "./proof.ts";
import { askSts, type AwsIdentity, type StsOptions } from "./sts.ts";
import { type Claims, signToken } from "./token-text.ts";

/** Each request with the token looks all of them up. */
const MAX_KEYS_OF_A_ROLE = 32;
/** Any AWS account can sign in to be refused, and each such try would read every key. */
const RELOAD_INTERVAL_MS = 1000;

export interface TokenIssuerParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger">;
  readonly metadata: Pick<Metadata, "cache" | "secret">;
  readonly keys: Pick<KeyCache, "known" | "loadAll" | "store">;
}

/** Gives tokens to roles that prove who they are, and to the holders of API keys. */
export class TokenIssuer {
  private rest: Promise<void> | undefined;
  private readonly reloads = new Coalescer(async () => {
    await this.rest;
    this.rest = sleep(this.parts.runtime.clock, RELOAD_INTERVAL_MS);
    await this.parts.keys.loadAll();
  });

  constructor(
    private readonly parts: TokenIssuerParts,
    private readonly stsOptions: StsOptions | undefined,
  ) {}

  get signing(): Signing {
    const { url, region } = this.sts;
    return { url, region };
  }

  async forRole(proof: Proof): Promise<Token> {
    const { clock, logger } = this.parts.runtime;
    const audience = this.ownAudience(proof.audience);
    const target = stsTargetOf(proof.url, this.sts, clock.nowMs());
    const identity = await askSts(clock, this.sts, { target, audience });
    const keyIds = (await this.keysOf(identity)).map(({ id }) => id);
    logger.info("a role signed in", { role: identity.arn, keyIds });
    return this.issue({ keyIds, role: identity.arn }, proof);
  }

  forCaller({ keyId, details }: Caller, options: TokenOptions): Promise<Token> {
    // One that was stolen could otherwise be kept alive for ever.
    if (details.hasToken) throw failure("forbidden", "A token gets no other. Sign in again.");
    return this.issue({ keyIds: keyId ? [keyId] : [] }, options);
  }

  private get sts(): StsOptions {
    if (this.stsOptions) return this.stsOptions;
    throw unauthorized("No role can sign in to this cluster, which has no STS. Send an API key.");
  }

  /** A proof that was made for another server must be of no use here. */
  private ownAudience(claimed: string): string {
    const brokers = this.parts.metadata.cache.brokers().map(({ url }) => new URL(url).host);
    const hosts = [...this.sts.audiences, ...brokers].map((host) => host.toLowerCase());
    const own = hosts.find((host) => host === claimed);
    if (own) return own;
    throw unauthorized(
      `This cluster does not know itself as ${quote(claimed)}. Sign in through its own address.`,
    );
  }

  private async keysOf({ arn, roleId }: AwsIdentity): Promise<KeyItem[]> {
    const { keys, runtime } = this.parts;
    const principal = principalOf(arn);
    const isHeld = (key: KeyItem) =>
      key.role && principalOf(key.role) === principal && !whyEnded(key, runtime.clock.nowMs());
    // A grant works everywhere at once.
    if (!keys.known().some(isHeld)) await this.reloads.run();
    const held = keys.known().filter(isHeld);
    if (held.length === 0) {
      throw unauthorized(
        `${arn} has no grants here. Grant it a topic in CDK, or run "millrace keys create --role".`,
      );
    }
    const bind = (key: KeyItem) =>
      keys.store.amend(key.id, (found) => ({ roleId: found.roleId ?? roleId }));
    const bound = await Promise.all(held.map(async (key) => (key.roleId ? key : bind(key))));
    const own = bound.flatMap((key) => (key?.roleId === roleId ? key : []));
    if (own.length > 0) {
      return own.sort((one, other) => one.createdAt - other.createdAt).slice(0, MAX_KEYS_OF_A_ROLE);
    }
    throw unauthorized(
      `The grants of ${arn} were for an earlier role of that name. Grant it anew.`,
    );
  }

  private async issue(claims: Omit<Claims, "expiresAt">, options: TokenOptions): Promise<Token> {
    const { runtime, metadata } = this.parts;
    const { lifetimeMs = DEFAULT_TOKEN_LIFETIME_MS } = options;
    const expiresAt = Math.floor(runtime.clock.nowMs()) + lifetimeMs;
    const token = signToken(runtime.codecs, await metadata.secret(), { ...claims, expiresAt });
    return { token, expiresAt };
  }
}
