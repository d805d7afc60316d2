import type { Signing } from "#core/protocol/tokens.ts";
import type { Credentials } from "./identity-presigner.ts";
import { carryingTrace } from "./lambda-trace.ts";
import { nodeClock } from "./node-clock.ts";
import { nodeCodecs } from "./node-codecs.ts";
import { createHttpTransport } from "./node-http-transport.ts";
import { nodeRandom } from "./node-random.ts";

export interface NodePlatformOptions {
  readonly ca?: string | undefined;
  readonly iam?: boolean | Credentials | undefined;
  /** One of AWS's, for the usual credentials. */
  readonly profile?: string | undefined;
}

/** What the client library runs on in Node. */
export function nodePlatform({ ca, iam, profile }: NodePlatformOptions = {}) {
  let credentials = typeof iam === "function" ? iam : (undefined as Credentials | undefined);
  return {
    clock: nodeClock,
    random: nodeRandom,
    codecs: nodeCodecs,
    transport: carryingTrace(createHttpTransport({ ca })),
    async compileSchema(this: void, schema: object) {
      const { ValueSchema } = await import("#core/records/schema/value-schema.ts");
      return new ValueSchema(schema, { isKnownValid: true });
    },
    async presignIdentity(this: void, signing: Signing, audience: string): Promise<string> {
      const { presignIdentity, usualCredentials } = await import("./identity-presigner.ts");
      return presignIdentity((credentials ??= usualCredentials(profile)), signing, audience);
    },
  };
}
