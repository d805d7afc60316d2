import type { Grant, KeyDescription, Quota } from "#core/protocol/keys.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { type GlobalFlags, withClient } from "../connect.ts";
import { fieldsTable, show } from "../output.ts";
import { note } from "../terminal.ts";

interface QuotaFlags extends GlobalFlags {
  readonly writeRate?: number;
  readonly readRate?: number;
  readonly requestRate?: number;
}

interface CreateFlags extends QuotaFlags {
  readonly role?: string;
  readonly produce?: string[];
  readonly consume?: string[];
  readonly admin?: string[];
  readonly groups?: string[];
  readonly cluster?: boolean;
  readonly expiresIn?: number;
}

export async function create(flags: CreateFlags, name: string): Promise<void> {
  const grants = grantsOf(flags);
  const expiresAt = flags.expiresIn === undefined ? undefined : Date.now() + flags.expiresIn;
  const created = await withClient(flags, (queue) =>
    queue.keys.create({ name, grants, expiresAt, role: flags.role, quota: quotaOf(flags) }),
  );
  if (created.role) return show(flags, [created], [fieldsTable(shown(created))]);
  await show(flags, [created], [fieldsTable({ ...shown(created), key: created.key })]);
  note("Keep the key now. It cannot be shown again.");
}

export async function list(flags: GlobalFlags): Promise<void> {
  const keys = await withClient(flags, (queue) => queue.keys.list());
  const rows = keys.map((key) => Object.values(shown(key)));
  await show(flags, keys, [{ head: ["id", "name", "grants", "expires", "role", "quota"], rows }]);
}

export async function update(flags: QuotaFlags & { quota: boolean }, id: string): Promise<void> {
  const quota = flags.quota ? quotaOf(flags) : null;
  if (quota === undefined) {
    throw new MillraceError(
      "usage",
      "Give --write-rate, --read-rate, --request-rate or --no-quota.",
    );
  }
  const key = await withClient(flags, (queue) => queue.keys.update(id, { quota }));
  await show(flags, [key], [fieldsTable(shown(key))]);
}

export async function revoke(flags: GlobalFlags, id: string): Promise<void> {
  await withClient(flags, (queue) => queue.keys.revoke(id));
  const result = { id, revoked: true };
  await show(flags, [result], [fieldsTable(result)]);
}

function quotaOf({ writeRate, readRate, requestRate }: QuotaFlags): Quota | undefined {
  if ((writeRate ?? readRate ?? requestRate) === undefined) return undefined;
  return {
    writeBytesPerSecond: writeRate,
    readBytesPerSecond: readRate,
    requestsPerSecond: requestRate,
  };
}

function grantsOf({ produce, consume, admin, groups, cluster }: CreateFlags): Grant[] {
  const grants: Grant[] = [];
  if (produce) grants.push({ action: "produce", topics: produce });
  if (consume) grants.push({ action: "consume", topics: consume, groups });
  if (admin) grants.push({ action: "admin", topics: admin, groups });
  if (cluster) grants.push({ action: "cluster" });
  if (groups && !consume && !admin) {
    throw new MillraceError("usage", "--groups needs --consume or --admin.");
  }
  if (grants.length > 0) return grants;
  throw new MillraceError("usage", "Give --produce, --consume, --admin or --cluster.");
}

function shown({ id, name, grants, expiresAt, role, quota }: KeyDescription) {
  const described = grants.map(({ action, topics = [], groups = [] }) =>
    [action, ...topics, ...groups.map((group) => `group:${group}`)].join(" "),
  );
  const expires = expiresAt === null ? "never" : new Date(expiresAt).toISOString();
  return {
    id,
    name,
    grants: described.join("; "),
    expires,
    role,
    quota: quota && JSON.stringify(quota),
  };
}
