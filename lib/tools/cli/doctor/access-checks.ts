import { isCertificateFault } from "#adapters/node-values.ts";
import { signInWithRole } from "#client/connection/role-sign-in.ts";
import type { CallerDescription } from "#core/protocol/keys.ts";
import { AUDIENCE_HEADER, type Signing } from "#core/protocol/tokens.ts";
import { expectFailure, hasCode, ignoring } from "#core/runtime/errors.ts";
import type { Connection } from "#core/runtime/network.ts";
import { counted } from "../terminal.ts";
import { type Check, type CheckContext, skipped, warning, wrong } from "./check.ts";

export const checkTls: Check = async (context) => {
  const { brokers, certificate, plainHttp } = await context.queue.cluster.connection();
  if (certificate === null)
    throw warning("The brokers speak no TLS. Start the local cluster with --tls.");
  const connections = await reach(
    context,
    brokers.map(({ url }) => new URL(url).host),
    certificate,
  );
  for (const connection of connections) connection.close();
  const detail = `${counted(connections.length, "broker")} proved their addresses under the cluster's authority.`;
  if (plainHttp)
    throw warning(`${detail} They take plain HTTP too, as plainHttp or an upgrade has them do.`);
  return detail;
};

/** The addresses that answer. That none does is usual outside the VPC, and a bad certificate never is. */
export async function reach(
  { connect }: CheckContext,
  addresses: readonly string[],
  ca: string | null,
): Promise<Connection[]> {
  const outcomes = await Promise.allSettled(addresses.map((address) => connect(address, ca)));
  const connections = outcomes.flatMap((one) => (one.status === "fulfilled" ? one.value : []));
  const errors = outcomes.flatMap((one) =>
    one.status === "rejected" ? (one.reason as Error) : [],
  );
  const untrusted = errors.find(({ cause }) => isCertificateFault(cause));
  if (connections.length > 0 && !untrusted) return connections;
  for (const connection of connections) connection.close();
  if (untrusted) throw wrong(untrusted.message);
  throw skipped(
    `No broker can be reached from here. Run this where allowFrom lets it in. ${errors[0]?.message}`,
  );
}

/** A signature that nobody made shows that brokers reach STS, whatever credentials are at hand. */
export const checkIam: Check = async ({ caller, callerWith }) => {
  const { platform, settings } = caller;
  const [url = ""] = settings.urls;
  const stranger = callerWith(undefined);
  const signing = await stranger
    .json<Signing>({ method: "GET", target: "/v1/tokens/signing" })
    .catch(ignoring("unauthorized"));
  if (!signing) throw skipped("The cluster has no STS. A local one takes --sts-endpoint.");
  const json = { url: forgedProof(signing, platform.clock.nowMs()), audience: new URL(url).host };
  const refusal = await stranger
    .json({ method: "POST", target: "/v1/tokens", json, retryForMs: 0 })
    .then(
      () => wrong("A forged signature was given a token."),
      (error: unknown) => (expectFailure(error), error),
    );
  if (!hasCode(refusal, "unauthorized") || !refusal.message.startsWith("STS refused")) {
    throw wrong(`Roles cannot sign in. ${refusal.message}`);
  }
  const detail = "Brokers reach STS, and a forged signature is refused.";
  if (!settings.signsIn) return `${detail} To try your own role, run this with no key.`;
  const { token } = await signInWithRole(platform, url);
  const { role } = await callerWith(token).json<CallerDescription>({
    method: "GET",
    target: "/v1/caller",
  });
  return `${detail} This is signed in as ${role}.`;
};

function forgedProof({ url, region }: Signing, nowMs: number): string {
  const date = new Date(nowMs).toISOString().replace(/[-:]|\.\d+/g, "");
  const query = new URLSearchParams({
    Action: "GetCallerIdentity",
    Version: "2011-06-15",
    "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
    "X-Amz-Credential": `MILLRACEDOCTOR/${date.slice(0, 8)}/${region}/sts/aws4_request`,
    "X-Amz-Date": date,
    "X-Amz-Expires": "300",
    "X-Amz-Signature": "0".repeat(64),
    "X-Amz-SignedHeaders": `host;${AUDIENCE_HEADER}`,
  });
  return `${url}/?${query.toString()}`;
}
