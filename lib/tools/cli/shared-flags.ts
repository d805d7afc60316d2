// Flags that several commands take.
import { type Command, Option } from "commander";
import { durationMs, integer, start } from "./flags.ts";

export function yes(): Option {
  return new Option("-y, --yes", "do not ask first, even on a terminal");
}

export function withSeekTargets(seek: Command): Command {
  seek
    .option("--partition <number>", "move only this partition", integer(0))
    .option("--dry-run", "only show where they would go");
  const targets = [
    new Option("--to <start>", "earliest, latest, ISO 8601 or epoch milliseconds").argParser(start),
    new Option("--timestamp <time>", "to this time by the records' own timestamps").argParser(
      start,
    ),
    new Option("--since <duration>", "to this long ago, such as 1h").argParser(durationMs),
    new Option("--offset <offset>", "to this offset").argParser(integer(0)),
    new Option("--cursor <cursor>", "to where a read without a group had got"),
  ];
  for (const [index, option] of targets.entries()) {
    seek.addOption(option.conflicts(targets.slice(0, index).map((other) => other.name())));
  }
  return seek;
}
