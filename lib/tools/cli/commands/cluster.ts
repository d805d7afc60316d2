import type { BrokerStatus, TopicPartition } from "#core/protocol/cluster.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { type GlobalFlags, withClient } from "../connect.ts";
import { fieldsTable, show, type TextTable, tableOf } from "../output.ts";
import { print, printable } from "../terminal.ts";

const MAX_LISTED_PARTITIONS = 5;

export async function status(flags: GlobalFlags): Promise<void> {
  const cluster = await withClient(flags, (queue) => queue.cluster.status());
  const summary = fieldsTable({
    controller: cluster.controller,
    "under-replicated": listed(cluster.underReplicated),
    offline: listed(cluster.offline),
  });
  await show(flags, [cluster], [brokersTable(cluster.brokers), summary]);
}

export async function certificate(flags: GlobalFlags): Promise<void> {
  const { certificate } = await withClient(flags, (queue) => queue.cluster.connection());
  if (certificate === null) {
    throw new MillraceError("usage", "This cluster speaks no TLS. Start it with --tls.");
  }
  await print(certificate.split("\n").map(printable).join("\n"));
}

export async function drain(flags: GlobalFlags, brokerId: string): Promise<void> {
  const broker = await withClient(flags, (queue) => queue.cluster.drain(brokerId));
  await show(flags, [broker], [brokersTable([broker])]);
}

export async function undrain(flags: GlobalFlags, brokerId: string): Promise<void> {
  const broker = await withClient(flags, (queue) => queue.cluster.undrain(brokerId));
  await show(flags, [broker], [brokersTable([broker])]);
}

export async function elect(
  flags: GlobalFlags & { readonly unclean?: boolean; readonly dryRun?: boolean },
  topic: string,
  partition: number,
): Promise<void> {
  const { unclean, dryRun } = flags;
  if (!unclean && !dryRun) {
    throw new MillraceError(
      "usage",
      "This election can lose acknowledged records. Add --dry-run to see what it would keep, or --unclean to go ahead.",
    );
  }
  const result = await withClient(flags, (queue) =>
    queue.cluster.electUnclean(topic, partition, { dryRun }),
  );
  await show(flags, [result], [fieldsTable(result)]);
}

function brokersTable(brokers: readonly BrokerStatus[]): TextTable {
  const ifAny = (...fields: ("kafkaAddress" | "diskFault" | "clockSkewMs")[]) =>
    fields.filter((field) => brokers.some((broker) => broker[field] !== undefined));
  return tableOf(brokers, [
    "id",
    "zone",
    "url",
    ...ifAny("kafkaAddress"),
    "live",
    "draining",
    "replicas",
    "leaders",
    ...ifAny("diskFault", "clockSkewMs"),
  ]);
}

function listed(partitions: readonly TopicPartition[]): string {
  const shown = partitions.slice(0, MAX_LISTED_PARTITIONS);
  const more = partitions.length - shown.length;
  const names = shown.map(({ topic, partition }) => `${topic}/${partition}`).join(", ");
  return more > 0 ? `${names} and ${more} more` : names || "none";
}
