import manifest from "../../../../package.json" with { type: "json" };
import { type ApiClient, topicPath } from "#client/connection/api-client.ts";
import type { TopicPartition } from "#core/protocol/cluster.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { isLoopback } from "#core/runtime/loopback.ts";
import { counted } from "../terminal.ts";
import { type Check, eventually, warning, wrong } from "./check.ts";

/** A revocation is promised within 30 seconds. */
const REVOCATION_LIMIT_MS = 35_000;
/** So that a run which is interrupted leaves no key that works. */
const KEY_LIFETIME_MS = 60 * 60_000;

export const describeVersions: Check = ({ caller }) => {
  const time = new Date(caller.platform.clock.nowMs()).toISOString();
  const machine = `Node ${process.versions.node} on ${process.platform} ${process.arch}`;
  return Promise.resolve(
    `millrace ${manifest.version}, ${machine}, against ${caller.settings.urls.join(", ")}, at ${time}.`,
  );
};

export const checkHealth: Check = async ({ callerWith }) => {
  await callerWith(undefined).json({ method: "GET", target: "/v1/health" });
  return "A broker answers.";
};

export const checkBrokers: Check = async ({ queue }) => {
  const { controller, brokers, offline, underReplicated } = await queue.cluster.status();
  const down = brokers.filter(({ live }) => !live).map(({ id, slot }) => `${id} in slot ${slot}`);
  const problems = [
    ...(controller === null ? ["No broker is the controller, so DynamoDB may be failing."] : []),
    ...(down.length > 0 ? [`Down: ${down.join(", ")}.`] : []),
    ...partitionsThatAre("Offline", offline),
    ...partitionsThatAre("Under-replicated", underReplicated),
  ];
  if (problems.length > 0) throw wrong(problems.join(" "));
  const zones = new Set(brokers.map(({ zone }) => zone)).size;
  const detail = `${counted(brokers.length, "live broker")} in ${counted(zones, "zone")}.`;
  if (zones < 3) throw warning(`${detail} It takes three zones to survive the loss of one.`);
  return detail;
};

function partitionsThatAre(state: string, partitions: readonly TopicPartition[]): string[] {
  const [first] = partitions;
  const count = counted(partitions.length, "partition");
  return first ? [`${state}: ${count}, such as ${first.topic}/${first.partition}.`] : [];
}

/** Writes and reads take different paths through the gateway, and each must check keys. */
export const checkKeys: Check = async (context) => {
  const { queue, caller, callerWith, topic } = context;
  const target = `${topicPath(topic)}/records`;
  const write = (by: ApiClient) => statusOf(by.json({ method: "POST", target, json: [] }));
  const read = (by: ApiClient) =>
    statusOf(by.json({ method: "GET", target: `${target}?waitMs=0` }));

  const stranger = callerWith(undefined);
  const statuses = [await write(stranger), await read(stranger)];
  if (statuses.some((status) => status !== 401)) {
    const isLocal = caller.settings.urls.every((url) => isLoopback(new URL(url).host));
    if (isLocal && statuses.every((status) => status === 200)) {
      throw warning("No key is needed. Start the local cluster with --auth to require one.");
    }
    throw wrong(`Without a key, a write got ${statuses[0]} and a read ${statuses[1]}, not 401.`);
  }

  const expiresAt = Math.floor(caller.platform.clock.nowMs()) + KEY_LIFETIME_MS;
  const grants = [{ action: "produce", topics: [topic] }] as const;
  const { id, key } = await queue.keys.create({ name: "millrace-doctor", grants, expiresAt });
  const producer = callerWith(key);
  try {
    const [written, seen] = [await write(producer), await read(producer)];
    if (written !== 200 || seen !== 403) {
      throw wrong(`A key for writing got ${written} for a write and ${seen} for a read.`);
    }
  } finally {
    await queue.keys.revoke(id);
  }
  await eventually(context, REVOCATION_LIMIT_MS, async () =>
    (await write(producer)) === 401 ? undefined : `The key ${id} was revoked, and still works.`,
  );
  return "A missing, a too narrow and a revoked key are each refused.";
};

function statusOf(call: Promise<unknown>): Promise<number> {
  return call.then(
    () => 200,
    (error: unknown) => {
      expectFailure(error);
      const { status } = error.details;
      if (status === 401 || status === 403) return status;
      throw error;
    },
  );
}
