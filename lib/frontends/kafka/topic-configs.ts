import { KIB, MAX_RECORD_BYTES, MIB } from "#core/protocol/limits.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { Compression, Topic, TopicSettings } from "#core/protocol/topics.ts";
import {
  listOf,
  MAX_MESSAGE_BYTES,
  type MeaningfulConfig,
  NEVER,
  TOPIC_CONFIGS,
} from "./config-table.ts";

// Between Kafka's configs and a topic's settings.

/** Those that a topic has been given, as opposed to defaults. Each has passed `whyRefused`. */
export type Configs = ReadonlyMap<string, string>;

type Settings = Partial<TopicSettings>;

interface Mapping {
  readonly parse: (text: string, defaults: TopicSettings) => Settings;
  readonly render: (settings: TopicSettings) => string;
}

const clamp = (text: string, least: number, most = Number.MAX_SAFE_INTEGER) =>
  Math.min(Math.max(Number(text), least), most);

type NumberSetting = "tombstoneRetentionMs" | "minCompactionLagMs" | "segmentBytes" | "segmentMs";

/** Kafka takes sizes and times beyond ours. Those come as near as they can. */
const amount = (setting: NumberSetting, least: number, most?: number): Mapping => ({
  parse: (text) => ({ [setting]: clamp(text, least, most) }),
  render: (settings) => String(settings[setting]),
});

type LimitSetting = "retentionMs" | "retentionBytes" | "maxCompactionLagMs";

const limit = (setting: LimitSetting, endless = "-1"): Mapping => ({
  parse(text) {
    const isEndless = Number(text) < 0 || Number(text) > Number.MAX_SAFE_INTEGER;
    return { [setting]: isEndless ? null : clamp(text, 1) };
  },
  render: (settings) => String(settings[setting] ?? endless),
});

const NO_RETENTION = { retentionMs: null, retentionBytes: null };
const hasRetention = (settings: TopicSettings) =>
  settings.retentionMs !== null || settings.retentionBytes !== null;

const MAPPINGS: Record<MeaningfulConfig, Mapping> = {
  "retention.ms": limit("retentionMs"),
  "retention.bytes": limit("retentionBytes"),
  "max.compaction.lag.ms": limit("maxCompactionLagMs", NEVER),
  // It follows those three, since each counts only under one of its words.
  "cleanup.policy": {
    parse: (text) => ({
      compact: listOf(text).includes("compact"),
      ...(!listOf(text).includes("delete") && NO_RETENTION),
      ...(!listOf(text).includes("compact") && { maxCompactionLagMs: null }),
    }),
    render(settings) {
      if (!settings.compact) return "delete";
      return hasRetention(settings) ? "compact,delete" : "compact";
    },
  },
  "compression.type": {
    parse: (text) => ({
      compression: ["producer", "uncompressed"].includes(text) ? "none" : (text as Compression),
    }),
    render: ({ compression }) => (compression === "none" ? "producer" : compression),
  },
  "delete.retention.ms": amount("tombstoneRetentionMs", 0),
  "local.retention.ms": {
    parse: (text, { localRetentionMs }) => ({
      localRetentionMs:
        { "-2": localRetentionMs, "-1": Number.MAX_SAFE_INTEGER }[Number(text)] ?? clamp(text, 0),
    }),
    render: ({ localRetentionMs }) => String(localRetentionMs),
  },
  "max.message.bytes": {
    parse: (text) => ({ maxRecordBytes: clamp(text, 1, MAX_RECORD_BYTES) }),
    render: ({ maxRecordBytes }) =>
      String(maxRecordBytes === MAX_RECORD_BYTES ? MAX_MESSAGE_BYTES : maxRecordBytes),
  },
  "min.compaction.lag.ms": amount("minCompactionLagMs", 0),
  "min.insync.replicas": {
    // Kafka 4 too asks for no more replicas than the topic has.
    parse: (text, { replicas }) => ({ minInSync: clamp(text, 1, replicas) }),
    render: ({ minInSync }) => String(minInSync),
  },
  "segment.bytes": amount("segmentBytes", 64 * KIB, 1024 * MIB),
  "segment.ms": amount("segmentMs", 1000),
  "unclean.leader.election.enable": {
    parse: (text) => ({ uncleanElection: text.toLowerCase() === "true" }),
    render: ({ uncleanElection }) => String(uncleanElection),
  },
};
const MAPPED = new Map(Object.entries(MAPPINGS));

export function defaultOf(name: string, replicas: number): string {
  const rendered = MAPPED.get(name)?.render(withDefaults({ replicas }));
  return rendered ?? TOPIC_CONFIGS.get(name)?.default ?? "";
}

/** Every setting that a config can name, and no other. */
export function settingsOf(configs: Configs, replicas: number): Settings {
  const defaults = withDefaults({ replicas });
  const settings: Settings = {};
  for (const [name, { parse, render }] of MAPPED) {
    Object.assign(settings, parse(configs.get(name)?.trim() ?? render(defaults), defaults));
  }
  return settings;
}

/**
 * The configs that give the topic's present settings. Each keeps the text that it was given in,
 * unless its setting has been changed through HTTP since.
 */
export function configsOf(topic: Topic): Configs {
  const configs = new Map(Object.entries(topic.kafkaConfigs ?? {}));
  const defaults = withDefaults({ replicas: topic.replicas });
  const reconcile = (name: string, { parse, render }: Mapping) => {
    const meant = parse(configs.get(name)?.trim() ?? render(defaults), defaults);
    const settings = Object.keys(meant) as (keyof TopicSettings)[];
    if (settings.every((setting) => meant[setting] === topic[setting])) return;
    if (render(topic) === render(defaults)) configs.delete(name);
    else configs.set(name, render(topic));
  };
  reconcile("cleanup.policy", MAPPINGS["cleanup.policy"]);
  const deletes = listOf(configs.get("cleanup.policy") ?? "delete").includes("delete");
  for (const [name, mapping] of MAPPED) {
    if (name.startsWith("retention.") && !deletes) continue;
    if (name !== "max.compaction.lag.ms" || topic.compact) reconcile(name, mapping);
  }
  return configs;
}
