// The flags of a topic's settings. An amount has two: one takes a unit, and one the API's number.
import { type Command, Option } from "commander";
import { MAX_PARTITIONS } from "#core/protocol/limits.ts";
import { COMPRESSIONS, DURATION_SETTINGS, SIZE_SETTINGS } from "#core/protocol/topics.ts";
import { boolean, durationMs, integer, orNone, sizeBytes } from "./flags.ts";

export const TYPED_SETTINGS = { ...DURATION_SETTINGS, ...SIZE_SETTINGS };
type TypedName = keyof typeof TYPED_SETTINGS;

const AMOUNTS: Record<TypedName, string> = {
  retention: 'how long records are kept, such as 30d, or "none"',
  retentionSize: 'how much a partition keeps, such as 10GiB, or "none"',
  tombstoneRetention: "how long compaction keeps deletes",
  minCompactionLag: "how long compaction spares a new record",
  maxCompactionLag: 'by when a deleted or replaced value is erased, or "none"',
  maxRecordSize: "the largest record",
  segmentSize: "the size at which a segment is sealed, such as 8MiB",
  segmentAge: "the age at which a segment is sealed",
  localRetention: "how long brokers keep tiered segments",
  dedupeWindow: "how long dedupe ids are remembered",
};
const LIMITS: readonly string[] = [
  "retention",
  "retentionSize",
  "maxCompactionLag",
] satisfies TypedName[];

export function withTopicSettings(command: Command): Command {
  command
    .option("--partitions <count>", "how many partitions", integer(1, MAX_PARTITIONS))
    .option("--replicas <count>", "copies of each partition", integer(1))
    .option("--min-in-sync <count>", "the fewest in-sync replicas that take writes", integer(1))
    .option("--unclean-election [boolean]", "lose records rather than stay offline", boolean)
    .addOption(new Option("--compression <codec>", "for new batches").choices(COMPRESSIONS))
    .option("--deletion-protection [boolean]", "refuse to delete the topic", boolean)
    .option("--schema <file>", 'a JSON Schema that each value must fit, or "none"');
  for (const [name, help] of Object.entries(AMOUNTS)) {
    const setting = TYPED_SETTINGS[name as TypedName];
    const [kind, unit, parse] =
      name in DURATION_SETTINGS ? ["duration", "ms", durationMs] : ["size", "bytes", sizeBytes];
    const parser = (one: typeof parse) => (LIMITS.includes(name) ? orNone(one) : one);
    command
      .addOption(
        new Option(`${flagOf(name)} <${kind}>`, help).argParser(parser(parse)).conflicts(setting),
      )
      .option(`${flagOf(setting)} <${unit}>`, `the same, in ${unit}`, parser(integer(0)));
  }
  return command;
}

function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}
