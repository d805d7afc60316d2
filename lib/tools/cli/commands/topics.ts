import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { HotKey, PartitionStatus, Topic, TopicSettings } from "#core/protocol/topics.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import { confirm, type ConfirmFlags } from "../confirm.ts";
import { type GlobalFlags, withClient } from "../connect.ts";
import { readSchemaFile } from "../input/schema-file.ts";
import { fieldsTable, show, type TextTable, tableOf } from "../output.ts";
import { TYPED_SETTINGS } from "../setting-flags.ts";

/** Commander names each flag as the API names the setting. */
export type SettingFlags = GlobalFlags & ConfirmFlags & Record<string, unknown>;

export async function create(flags: SettingFlags, name: string): Promise<void> {
  const settings = await settingsOf(flags);
  const topic = await withClient(flags, (queue) => queue.topics.create(name, settings));
  await show(flags, [topic], settingsTables(topic));
}

export async function list(flags: GlobalFlags): Promise<void> {
  const topics = await withClient(flags, (queue) => queue.topics.list());
  await show(flags, topics, [topicsTable(topics)]);
}

export async function describe(flags: GlobalFlags, name: string): Promise<void> {
  const description = await withClient(flags, (queue) => queue.topics.describe(name));
  const { status, ...topic } = description;
  await show(flags, [description], [...settingsTables(topic), partitionsTable(status)]);
}

export async function update(flags: SettingFlags, name: string): Promise<void> {
  const patch = await settingsOf(flags);
  if (Object.keys(patch).length === 0) {
    throw new MillraceError("usage", "Give a setting to change. Add --help to see them.");
  }
  const topic = await withClient(flags, async (queue) => {
    await confirm(flags, async () => retentionQuestion(await queue.topics.describe(name), patch));
    return queue.topics.update(name, patch);
  });
  await show(flags, [topic], settingsTables(topic));
}

export async function remove(flags: GlobalFlags & ConfirmFlags, name: string): Promise<void> {
  await withClient(flags, async (queue) => {
    await confirm(flags, async () => {
      // A wrong name needs no question.
      await queue.topics.describe(name);
      return `Delete topic "${name}" at ${flags.url}, with all its records?`;
    });
    await queue.topics.delete(name);
  });
  const result = { name, deleted: true };
  await show(flags, [result], [fieldsTable(result)]);
}

export async function settingsOf(flags: SettingFlags): Promise<Partial<TopicSettings>> {
  const names = [
    ...Object.keys(withDefaults({})).map((name) => [name, name]),
    ...Object.entries(TYPED_SETTINGS),
  ];
  const settings: Record<string, unknown> = {};
  for (const [flag, setting] of names as [string, string][]) {
    const value = flags[flag];
    if (value !== undefined)
      settings[setting] = flag !== "compression" && value === "none" ? null : value;
  }
  if (typeof settings.schema === "string") settings.schema = await readSchemaFile(settings.schema);
  return settings;
}

function retentionQuestion(topic: Topic, patch: Partial<TopicSettings>): string | undefined {
  const cuts = (["retentionMs", "retentionBytes"] as const)
    .filter((limit) => (patch[limit] ?? Infinity) < (topic[limit] ?? Infinity))
    .map((limit) => `${limit} from ${topic[limit] ?? "no limit"} to ${patch[limit]}`);
  if (cuts.length === 0) return undefined;
  return `Lower ${cuts.join(" and ")}, and delete the records of "${topic.name}" beyond that?`;
}

function settingsTables({ kafkaConfigs, schema, ...settings }: Topic): TextTable[] {
  const configs = kafkaConfigs && {
    head: ["Kafka config", "as given"],
    rows: Object.entries(kafkaConfigs),
  };
  return [
    fieldsTable({ ...settings, schema: schema && "set, and shown by --json" }),
    ...(configs ? [configs] : []),
  ];
}

function topicsTable(topics: readonly Topic[]): TextTable {
  return tableOf(topics, ["name", "partitions", "replicas", "minInSync", "retentionMs", "compact"]);
}

function partitionsTable(partitions: readonly PartitionStatus[]): TextTable {
  return {
    head: ["partition", "leader", "epoch", "in sync", "start", "end", "state", "hot keys"],
    rows: partitions.map((status) => [
      status.partition,
      status.leader,
      status.leaderEpoch,
      `${status.isr.length} of ${status.replicas.length}`,
      status.startOffset,
      status.endOffset,
      status.offline ?? "ok",
      status.hotKeys.map(hotKeyText).join(", ") || null,
    ]),
  };
}

function hotKeyText({ key, keyBase64, truncated, share }: HotKey): string {
  return `${key ?? `base64:${keyBase64}`}${truncated ? "…" : ""} (${Math.round(share * 100)}%)`;
}
