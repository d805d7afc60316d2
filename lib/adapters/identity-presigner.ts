// AWS's credential providers are large, so this is imported only when a role signs in.
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Hash } from "@smithy/core/serde";
import { SignatureV4, type SignatureV4Init } from "@smithy/signature-v4";
import { AUDIENCE_HEADER, type Signing } from "#core/protocol/tokens.ts";

/** Long enough for a clock that is some minutes behind. */
const EXPIRES_SECONDS = 300;

export type Credentials = SignatureV4Init["credentials"];

/** From the environment, a profile, a task or an instance, as for any of AWS's tools. */
export function usualCredentials(profile: string | undefined): Credentials {
  return defaultProvider({ profile });
}

export async function presignIdentity(
  credentials: Credentials,
  { url, region }: Signing,
  audience: string,
): Promise<string> {
  const { protocol, hostname, host } = new URL(url);
  const sha256 = Hash.bind(null, "sha256");
  const signer = new SignatureV4({ service: "sts", region, credentials, sha256 });
  const request = {
    ...{ method: "GET", protocol, hostname, path: "/" },
    query: { Action: "GetCallerIdentity", Version: "2011-06-15" },
    headers: { host, [AUDIENCE_HEADER]: audience },
  };
  const { query = {} } = await signer.presign(request, { expiresIn: EXPIRES_SECONDS });
  const pairs = Object.entries(query).map(
    ([name, value]) => `${name}=${encodeURIComponent(String(value))}`,
  );
  return `${url}/?${pairs.join("&")}`;
}
