// Stands in for STS on loopback. It checks each signature as AWS documents it.
import { createHash, createHmac } from "node:crypto";
import { type Cleanup, serve } from "./account.ts";

export const ACCOUNT = "123456789012";

const hmac = (key, text: string) => createHmac("sha256", key).update(text).digest();
const hash = (text: string) => createHash("sha256").update(text).digest("hex");

export class Sts {
  url = "";
  /** The target of each request. */
  readonly requests: string[] = [];
  /** While it is set, it answers in STS's place. */
  override: ((response) => void) | undefined;
  private readonly identities = new Map<string, { secret: string; Arn: string; UserId: string }>();

  static async start(cleanup: Cleanup): Promise<Sts> {
    const sts = new Sts();
    sts.url = await serve(cleanup, (request, _, response) => sts.answer(request, response));
    return sts;
  }

  /** Credentials of a session of the role. */
  assume(name: string, { account = ACCOUNT, roleId = `AROA${name}`, arn = "" } = {}) {
    const accessKeyId = `ASIA${this.identities.size}`;
    const Arn = arn || `arn:aws:sts::${account}:assumed-role/${name}/session`;
    const secret = `secret of ${accessKeyId}`;
    this.identities.set(accessKeyId, { secret, Arn, UserId: `${roleId}:session` });
    return { accessKeyId, secretAccessKey: secret, sessionToken: "a+session/token==" };
  }

  private answer({ url, headers }, response): void {
    this.requests.push(url);
    if (this.override) return this.override(response);
    const query = new URL(url, this.url).searchParams;
    const [accessKeyId, ...scope] = query.get("X-Amz-Credential").split("/");
    const { secret, ...identity } = this.identities.get(accessKeyId) ?? {};
    const signed = query.get("X-Amz-SignedHeaders");
    const pairs = [...query].filter(([name]) => name !== "X-Amz-Signature");
    const canonical = [
      ...["GET", "/"],
      pairs
        .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
        .sort()
        .join("&"),
      signed
        .split(";")
        .map((name) => `${name}:${headers[name]}\n`)
        .join(""),
      ...[signed, hash("")],
    ];
    const text = [
      "AWS4-HMAC-SHA256",
      query.get("X-Amz-Date"),
      scope.join("/"),
      hash(canonical.join("\n")),
    ];
    const signature = hmac(scope.reduce(hmac, `AWS4${secret}`), text.join("\n")).toString("hex");
    const isGood = secret && signature === query.get("X-Amz-Signature");
    const reply = isGood
      ? { GetCallerIdentityResponse: { GetCallerIdentityResult: identity } }
      : { Error: { Code: secret ? "SignatureDoesNotMatch" : "InvalidClientTokenId" } };
    response.writeHead(isGood ? 200 : 403).end(JSON.stringify(reply));
  }
}
