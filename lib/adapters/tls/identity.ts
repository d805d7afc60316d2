import { readFile } from "node:fs/promises";
import type tls from "node:tls";
import { Emitter } from "#core/runtime/events.ts";
import type { KeyPair } from "./certificates.ts";

/** Far sooner than a certificate expires, so that a machine may sleep for weeks. */
const RENEWAL_INTERVAL_MS = 3_600_000;

/** A process's certificate, which it issues to itself and keeps fresh. */
export class ServerIdentity {
  readonly renewed = new Emitter();
  current: tls.SecureContextOptions = {};
  private renewing?: NodeJS.Timeout;

  static async issue(
    authority: KeyPair,
    hosts: readonly string[],
    renewalIntervalMs = RENEWAL_INTERVAL_MS,
  ): Promise<ServerIdentity> {
    const identity = new ServerIdentity(authority, [...new Set(hosts)]);
    await identity.renew();
    identity.renewing = setInterval(() => void identity.renew(), renewalIntervalMs).unref();
    return identity;
  }

  private constructor(
    private readonly authority: KeyPair,
    private readonly hosts: readonly string[],
  ) {}

  get authorityCertificate(): string {
    return this.authority.certificate;
  }

  close(): void {
    clearInterval(this.renewing);
  }

  private async renew(): Promise<void> {
    const { issueCertificate } = await import("./certificates.ts");
    const { certificate, privateKey } = await issueCertificate(this.authority, this.hosts);
    this.current = { cert: certificate, key: privateKey };
    this.renewed.emit();
  }
}

/** For a process of a local cluster. It has none unless the cluster runs with TLS. */
export async function localIdentity(
  environment: NodeJS.ProcessEnv,
): Promise<ServerIdentity | undefined> {
  const { MILLRACE_AUTHORITY_FILE: path, MILLRACE_TLS_HOSTS: hosts = "" } = environment;
  if (!path) return undefined;
  return ServerIdentity.issue(
    JSON.parse(await readFile(path, "utf8")) as KeyPair,
    hosts.split(","),
  );
}
