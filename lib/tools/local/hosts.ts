// Where a local cluster listens, and by which name its clients are told to come.
import { isIP } from "node:net";
import { hostname } from "node:os";
import { MillraceError } from "#core/runtime/errors.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { quote } from "#core/runtime/quote.ts";

const LOOPBACK = "127.0.0.1";
const HOST_NAME = /^[a-z\d_]([\w.-]{0,251}[a-z\d])?$/i;

export interface HostOptions {
  /** The IPv4 address that the gateway and the brokers listen on. @default "127.0.0.1" */
  readonly host?: string | undefined;
  /** The name or address that clients are given. @default `host`, or for 0.0.0.0 this machine's name */
  readonly advertisedHost?: string | undefined;
}

export interface Hosts {
  readonly bound: string;
  readonly advertised: string;
  /** By which the cluster's own processes reach what is bound. */
  readonly inner: string;
}

export function hostsOf({ host = LOOPBACK, advertisedHost }: HostOptions, auth: boolean): Hosts {
  const bound = host === "localhost" ? LOOPBACK : host;
  if (isIP(bound) !== 4) {
    throw invalid(
      `The host must be an IPv4 address such as 0.0.0.0, not ${quote(host)}. A name goes in the advertised host.`,
    );
  }
  const isAny = bound === "0.0.0.0";
  const advertised = (advertisedHost ?? (isAny ? hostname() : bound)).toLowerCase();
  if (!HOST_NAME.test(advertised) || advertised === "0.0.0.0") {
    throw invalid(
      `The advertised host must be a name or an address that clients reach, with no port, not ${quote(advertised)}.`,
    );
  }
  if (!auth && !(isLoopback(bound) && isLoopback(advertised))) {
    throw invalid("A cluster that other machines can reach must require keys. Add --auth.");
  }
  return { bound, advertised, inner: isAny ? LOOPBACK : bound };
}

/** All that a certificate or a role's proof may name. */
export function namesOf({ advertised, inner }: Hosts): string[] {
  return [...new Set([advertised, inner, LOOPBACK, "localhost"])];
}

export function withHostname(url: string, name: string): string {
  return Object.assign(new URL(url), { hostname: name }).origin;
}

function invalid(message: string): MillraceError {
  return new MillraceError("invalid_option", message);
}
