// The flags of the commands that move records.
import { type Command, Option } from "commander";
import { MAX_PARTITIONS, MAX_READ_RECORDS, MAX_RECORD_BYTES } from "#core/protocol/limits.ts";
import { delimiter, durationMs, integer, start } from "./flags.ts";
import { lazy } from "./lazy.ts";

export function addProduce(program: Command): void {
  program
    .command("produce <topic> [file]")
    .description("send the records of a file, or of standard input")
    .addOption(
      new Option(
        "--format <format>",
        "json: each JSON value, or each item of one array; csv, tsv: each row as an object; lines: each line as text; records: what consume prints (default: by the file's name, otherwise lines)",
      ).choices(["json", "csv", "tsv", "lines", "records"]),
    )
    .option("--encoding <name>", "of input with no byte-order mark (default: utf-8)")
    .option("--delimiter <character>", 'between columns, or "tab" (default: as found)', delimiter)
    .option("--header-line <number>", "the line that names the columns", integer(1))
    .option("--every-row", "also send rows that look like totals or units")
    .addOption(new Option("--record-key <key>", "give every record this key").conflicts("keyField"))
    .option("--key-field <name>", "take each key from this field or column")
    .option("--id-field <name>", "take each dedupe id from this field, so that repeats are dropped")
    .option("--skip <count>", "leave out this many records at the start", integer(0), 0)
    .action(lazy(async () => (await import("./commands/produce.ts")).produce));
}

export function addConsume(program: Command): void {
  program
    .command("consume <topic>")
    .description("print a topic's records, one a line, and wait for more")
    .option(
      "--from <start>",
      "earliest (the default), latest, ISO 8601 or epoch milliseconds",
      start,
    )
    .addOption(
      new Option("--since <duration>", "start this long ago, such as 1h")
        .argParser(durationMs)
        .conflicts("from"),
    )
    .option("--partition <number>", "read only this partition", integer(0))
    .addOption(
      new Option("--offset <offset>", "start here; needs --partition")
        .argParser(integer(0))
        .conflicts(["from", "since"]),
    )
    .addOption(
      new Option(
        "--group <group>",
        "share the topic with this group, and commit what is taken",
      ).conflicts(["partition", "offset"]),
    )
    .option("--member <name>", "take this name over in the group")
    .option("--exec <command>", "give each batch to this shell command, and stop if it fails")
    .option(
      "--max-records <count>",
      "the most in one batch (default: 100 with --exec)",
      integer(1, MAX_READ_RECORDS),
    )
    .option(
      "--processing-timeout <duration>",
      "how long a group's batch may take (default: 5m)",
      durationMs,
    )
    .addOption(
      new Option("--until <time>", "stop before this time: ISO 8601 or epoch milliseconds")
        .argParser(start)
        .conflicts(["untilEnd", "group"]),
    )
    .option("--until-end", "stop at what is now the end")
    .option("--limit <count>", "stop after this many records", integer(1))
    .option("--values", "print only the values")
    .addOption(new Option("--header <name>", "print only this header's value").conflicts("values"))
    .option("--skip-gaps", "report records that are gone, and go on")
    .action(lazy(async () => (await import("./commands/consume.ts")).consume));
}

export function addBench(program: Command): void {
  program
    .command("bench")
    .description("measure throughput and latency on a topic of its own")
    .option("--records <count>", "how many to send", integer(1, 2 ** 32 - 1), 2_000_000)
    .option("--size <bytes>", "the size of each value", integer(8, MAX_RECORD_BYTES - 64), 100)
    .option("--rate <count>", "records a second (default: as fast as possible)", integer(1))
    .option("--partitions <count>", "of the topic", integer(1, MAX_PARTITIONS), 3)
    .option("--replicas <count>", "of the topic", integer(1), 3)
    .option("--no-direct", "send through --url even if the brokers can be reached")
    .action(lazy(async () => (await import("./commands/bench.ts")).bench));
}
