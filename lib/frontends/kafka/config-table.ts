import { quote } from "#core/runtime/quote.ts";

// The configs that a topic has in Kafka 4, and the values that each takes here.

/** The numbers by which DescribeConfigs names them. */
export const CONFIG_TYPES = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7 } as const;

const MAX_INT = 2n ** 31n - 1n;
const MAX_LONG = 2n ** 63n - 1n;
export const NEVER = String(MAX_LONG);
/** Kafka's default for `max.message.bytes`: a mebibyte, and a batch's offset and length. */
export const MAX_MESSAGE_BYTES = 1_048_588;

interface Values {
  readonly type: keyof typeof CONFIG_TYPES;
  /** Completes the sentence "It must be …". */
  readonly expected: string;
  readonly accepts: (text: string) => boolean;
}

export interface TopicConfig extends Values {
  /** The broker's config that gives its default, if Kafka has one. */
  readonly synonym?: string;
  /** Absent from one that stands for a setting, which has its own. */
  readonly default?: string;
}

export function listOf(text: string): string[] {
  return text.trim() === "" ? [] : text.split(",").map((item) => item.trim());
}

function whole(type: "int" | "long", least: bigint, most: bigint): Values {
  return {
    type,
    expected: `a whole number from ${least} to ${most}`,
    accepts: (text) => /^[+-]?\d+$/.test(text) && BigInt(text) >= least && BigInt(text) <= most,
  };
}
const int = (least: number, most = Number(MAX_INT)) => whole("int", BigInt(least), BigInt(most));
const long = (least: number | bigint) => whole("long", BigInt(least), MAX_LONG);

const oneOf = (...words: string[]): Values => ({
  type: "string",
  expected: `one of ${words.join(", ")}`,
  accepts: (text) => words.includes(text),
});

const flag: Values = {
  type: "boolean",
  expected: "true or false",
  accepts: (text) => /^(true|false)$/i.test(text),
};

const ratio: Values = {
  type: "double",
  expected: "a number from 0 to 1",
  accepts: (text) => /^(\d+\.?\d*|\.\d+)(e-?\d+)?$/i.test(text) && Number(text) <= 1,
};

const list = (expected: string, item: RegExp): Values => ({
  type: "list",
  expected,
  accepts: (text) => listOf(text).every((one) => item.test(one)),
});
const replicaList = list("* or a list of partition:broker", /^(\*|\d+:\d+)$/);

/** Any other value has a meaning that Millrace cannot keep. */
const only = (type: Values["type"], value: string, reason: string) => ({
  type,
  default: value,
  expected: `${value}, since ${reason}`,
  accepts: (text: string) => (type === "boolean" ? text.toLowerCase() : text) === value,
});
const anyTimestamp = only("long", NEVER, "Millrace refuses no record for its timestamp");

/** These stand for settings. `topic-configs.ts` says how. */
const MEANINGFUL = {
  "cleanup.policy": {
    ...list("delete, compact, or compact,delete", /^(compact|delete)$/),
    synonym: "log.cleanup.policy",
  },
  "compression.type": {
    ...oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
    synonym: "compression.type",
  },
  "delete.retention.ms": { ...long(0), synonym: "log.cleaner.delete.retention.ms" },
  "local.retention.ms": { ...long(-2), synonym: "log.local.retention.ms" },
  "max.compaction.lag.ms": { ...long(1), synonym: "log.cleaner.max.compaction.lag.ms" },
  "max.message.bytes": { ...int(0, MAX_MESSAGE_BYTES), synonym: "message.max.bytes" },
  "min.compaction.lag.ms": { ...long(0), synonym: "log.cleaner.min.compaction.lag.ms" },
  "min.insync.replicas": { ...int(1), synonym: "min.insync.replicas" },
  "retention.bytes": { ...long(-MAX_LONG), synonym: "log.retention.bytes" },
  "retention.ms": { ...long(-1), synonym: "log.retention.ms" },
  "segment.bytes": { ...int(14), synonym: "log.segment.bytes" },
  "segment.ms": { ...long(1), synonym: "log.roll.ms" },
  "unclean.leader.election.enable": { ...flag, synonym: "unclean.leader.election.enable" },
} satisfies Record<string, TopicConfig>;
export type MeaningfulConfig = keyof typeof MEANINGFUL;

/** These only tune Kafka's internals. They are kept and shown, and do nothing. */
const INERT: Record<string, TopicConfig> = {
  "compression.gzip.level": { ...int(-1, 9), default: "-1" },
  "compression.lz4.level": { ...int(1, 17), default: "9" },
  "compression.zstd.level": { ...int(-131_072, 22), default: "3" },
  "file.delete.delay.ms": { ...long(0), default: "60000" },
  "flush.messages": { ...long(1), default: NEVER },
  "flush.ms": { ...long(0), default: NEVER },
  "follower.replication.throttled.replicas": { ...replicaList, default: "" },
  "index.interval.bytes": { ...int(0), default: "4096" },
  "leader.replication.throttled.replicas": { ...replicaList, default: "" },
  "local.retention.bytes": { ...long(-2), default: "-2" },
  "min.cleanable.dirty.ratio": { ...ratio, default: "0.5" },
  preallocate: { ...flag, default: "false" },
  "remote.copy.lag.bytes": { ...long(-1), default: "-1" },
  "remote.copy.lag.ms": { ...long(-1), default: "0" },
  "remote.log.delete.on.disable": { ...flag, default: "false" },
  "remote.storage.enable": { ...flag, default: "false" },
  "segment.index.bytes": { ...int(4), default: "10485760" },
  "segment.jitter.ms": { ...long(0), default: "0" },
};

const FIXED: Record<string, TopicConfig> = {
  "errors.deadletterqueue.group.enable": only("boolean", "false", "there are no share groups"),
  "max.decompressed.message.bytes": only("int", "2147483639", "Millrace has its own limit"),
  "message.timestamp.after.max.ms": anyTimestamp,
  "message.timestamp.before.max.ms": anyTimestamp,
  "message.timestamp.type": {
    ...only("string", "CreateTime", "a record keeps the timestamp that its producer gave it"),
    synonym: "log.message.timestamp.type",
  },
  "remote.log.copy.disable": only("boolean", "false", "every sealed segment goes to the bucket"),
};

/** In order of name. */
export const TOPIC_CONFIGS: ReadonlyMap<string, TopicConfig> = new Map(
  Object.entries({ ...MEANINGFUL, ...INERT, ...FIXED }).sort(([a], [b]) => (a < b ? -1 : 1)),
);

/** With the fixed list of names, this bounds what a topic's item holds. */
const MAX_VALUE_LENGTH = 256;

/** Why a topic cannot have this config, if it cannot. */
export function whyRefused(name: string, text: string): string | undefined {
  const config = TOPIC_CONFIGS.get(name);
  if (!config) return `Unknown topic config name: ${quote(name)}. Leave it out.`;
  if (text.length > MAX_VALUE_LENGTH) return `${name} has over ${MAX_VALUE_LENGTH} characters.`;
  if (config.accepts(text.trim())) return undefined;
  return `${name} cannot be ${quote(text)}. It must be ${config.expected}.`;
}
