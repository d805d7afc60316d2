// What a broker takes from its environment, beside its addresses.
import { parseAddress } from "#adapters/addresses.ts";
import { LambdaFunctions } from "#adapters/lambda-functions.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { optionalNumberSetting, setting } from "#adapters/settings.ts";
import { SecretsManagerSecrets } from "#adapters/stack-secrets.ts";
import type { KeyPair } from "#adapters/tls/certificates.ts";
import { ServerIdentity, localIdentity } from "#adapters/tls/identity.ts";
import { retryAtStart } from "#broker/membership.ts";
import type { BrokerOptions } from "#broker/run.ts";
import type { Runtime } from "#core/runtime/runtime.ts";

export function brokerSettings(
  environment: NodeJS.ProcessEnv,
): Omit<BrokerOptions, "url" | "rpcAddress"> {
  const { MILLRACE_STS_URL: stsUrl, MILLRACE_AUDIENCES: audiences } = environment;
  return {
    slot: setting("MILLRACE_SLOT", environment),
    zone: setting("MILLRACE_ZONE", environment),
    // Anything but a plain "off" requires keys, so that a mistake cannot leave a cluster open.
    requiresKeys: environment.MILLRACE_AUTH !== "off",
    autoCreatesTopics: environment.MILLRACE_AUTO_CREATE_TOPICS === "yes",
    raisesFormatLevel: environment.MILLRACE_RAISE_FORMAT_LEVEL === "yes",
    metricsIntervalMs: optionalNumberSetting("MILLRACE_METRICS_INTERVAL_MS", environment),
    privateUrl: environment.MILLRACE_PRIVATE_URL,
    probeFunction: environment.MILLRACE_PROBE_FUNCTION,
    functions: new LambdaFunctions({
      endpoint: environment.MILLRACE_LAMBDA_ENDPOINT,
      hasInvokeOnly: environment.MILLRACE_LAMBDA_INVOKE_ONLY === "yes",
    }),
    sts: stsUrl
      ? {
          url: new URL(stsUrl).origin,
          region: /^https:\/\/sts\.([a-z]+-[a-z-]+-\d+)\./.exec(stsUrl)?.[1] ?? "us-east-1",
          audiences: audiences?.split(",") ?? [],
          transport: createHttpTransport({ idleMs: 4000 }),
        }
      : undefined,
  };
}

/** On AWS the authority is in a secret, and never on the broker's disk. */
export async function brokerIdentity(
  runtime: Runtime,
  environment: NodeJS.ProcessEnv,
): Promise<ServerIdentity | undefined> {
  const { MILLRACE_AUTHORITY_SECRET: arn } = environment;
  if (!arn) return localIdentity(environment);
  const secrets = new SecretsManagerSecrets();
  const authority = await retryAtStart(runtime, () => secrets.read(arn));
  const { host } = parseAddress(setting("MILLRACE_HTTP_ADDRESS", environment));
  const { hostname } = new URL(setting("MILLRACE_PRIVATE_URL", environment));
  return ServerIdentity.issue(JSON.parse(authority ?? "") as KeyPair, [host, hostname]);
}
