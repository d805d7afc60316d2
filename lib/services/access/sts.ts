import * as z from "zod";
import { failure } from "#core/protocol/errors.ts";
import { AUDIENCE_HEADER, type Signing } from "#core/protocol/tokens.ts";
import { decodeText, joinBytes, NO_BYTES } from "#core/runtime/bytes.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import type { Clock } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { HttpResponse, HttpTransport } from "#core/runtime/http.ts";
import { unauthorized } from "./authentication.ts";

const TIMEOUT_MS = 5000;

export interface StsOptions extends Signing {
  /** It follows no redirect. */
  readonly transport: HttpTransport;
  /** The hosts by which clients know this cluster, beside the brokers' own. */
  readonly audiences: readonly string[];
}

export interface AwsIdentity {
  readonly arn: string;
  /** IAM's unique id of the role or user. */
  readonly roleId: string;
}

const identitySchema = z.object({
  GetCallerIdentityResponse: z.object({
    GetCallerIdentityResult: z.object({ Arn: z.string().max(2048), UserId: z.string().min(1) }),
  }),
});
const errorSchema = z.object({ Error: z.object({ Code: z.string().regex(/^\w{1,64}$/) }) });

/** Asks STS who signed the request. Fails with `unauthorized` or `sts_unavailable`. */
export async function askSts(
  clock: Clock,
  { url, transport }: StsOptions,
  { target, audience }: { readonly target: string; readonly audience: string },
): Promise<AwsIdentity> {
  const signal = new Canceller();
  const cancel = clock.after(TIMEOUT_MS, () => signal.abort());
  const headers = { accept: "application/json", [AUDIENCE_HEADER]: audience };
  const response = await transport(url, { method: "GET", target, headers, body: NO_BYTES, signal })
    .catch(expectFailure)
    .finally(cancel);
  if (!response) throw unavailable("did not answer");
  const { status } = response;
  const reply = jsonIn(response);
  const result = identitySchema.safeParse(reply).data?.GetCallerIdentityResponse;
  if (status === 200 && result) {
    const { Arn: arn, UserId } = result.GetCallerIdentityResult;
    // What follows the colon is the session's name, which the caller chose.
    return { arn, roleId: UserId.replace(/:.*/s, "") };
  }
  const code = errorSchema.safeParse(reply).data?.Error.Code ?? `status ${status}`;
  if (![400, 401, 403].includes(status) || code === "Throttling") {
    throw unavailable(`gave no identity (${code})`);
  }
  throw unauthorized(`STS refused the signature (${code}). Check the AWS credentials.`);
}

function jsonIn({ body }: HttpResponse): unknown {
  try {
    return JSON.parse(decodeText(joinBytes(body)));
  } catch {
    return undefined;
  }
}

function unavailable(what: string) {
  return failure("sts_unavailable", `STS ${what}. Retry. Tokens that were issued go on working.`);
}
