// The flags of the commands that manage a cluster.
import { type Command, Option } from "commander";
import { boolean, durationMs, integer, namedFile, start } from "./flags.ts";
import { lazy } from "./lazy.ts";
import { withTopicSettings } from "./setting-flags.ts";
import { withSeekTargets, yes } from "./shared-flags.ts";

export const DEFAULT_PORT = 7070;

export function addDev(program: Command): void {
  program
    .command("dev")
    .description("run a cluster on this machine")
    .option("--port <port>", "the gateway's port", integer(0, 65_535), DEFAULT_PORT)
    .option(
      "--kafka-port <port>",
      "the port for Kafka's clients (default: 9092 if it is free)",
      integer(0, 65_535),
    )
    .option("--auto-create-topics", "let a Kafka client create a topic by using it")
    .option("--data <directory>", "where all state is kept", ".millrace")
    .option("--brokers <count>", "how many, spread over three zones", integer(1), 3)
    .option(
      "--restart-delay-ms <ms>",
      "when a dead broker is restarted",
      integer(0, 2 ** 31 - 1),
      5000,
    )
    .option(
      "--maintenance-interval-ms <ms>",
      "how often retention and compaction run",
      integer(1),
      60_000,
    )
    .option("--auth", "require API keys")
    .option("--tls", "use TLS everywhere, under a certificate authority of its own")
    .option("--sts-endpoint <url>", "let IAM roles sign in, through STS or a stand-in")
    .option("--host <address>", "where to listen, such as 0.0.0.0 (default: 127.0.0.1)")
    .option("--advertised-host <name>", "by which clients reach it, such as its Compose service")
    .option("--function <name=file>", "a Lambda handler to push to; may be repeated", namedFile)
    .option("--function-timeout <duration>", "for each of them (default: 3s)", durationMs)
    .option("--lambda-endpoint <url>", "push to this stand-in for Lambda instead")
    .option("--disk-limit-bytes <bytes>", "the most that each broker may keep on disk", integer(1))
    .option("--s3-bucket <name>", "use this S3 bucket instead of a directory")
    .option("--s3-endpoint <url>", "where S3 is, such as a MinIO")
    .option("--dynamodb-table <name>", "use this DynamoDB table instead of a local one")
    .option("--dynamodb-endpoint <url>", "where DynamoDB is")
    .action(lazy(async () => (await import("./commands/dev.ts")).dev));
}

export function addTopics(program: Command): void {
  const topics = program
    .command("topics")
    .description("create, inspect, copy, truncate and delete topics");
  const code = () => import("./commands/topics.ts");
  withTopicSettings(topics.command("create <topic>").description("create a topic"))
    .option("--compact", "keep only each key's latest record")
    .action(lazy(async () => (await code()).create));
  topics
    .command("list", { isDefault: true })
    .description("list every topic")
    .action(lazy(async () => (await code()).list));
  topics
    .command("describe <topic>")
    .description("show a topic's settings and partitions")
    .action(lazy(async () => (await code()).describe));
  withTopicSettings(topics.command("update <topic>").description("change a topic's settings"))
    .addOption(yes())
    .action(lazy(async () => (await code()).update));
  withTopicSettings(
    topics
      .command("copy <topic> <copy>")
      .description("copy a topic's records, exactly once; run it again to go on"),
  )
    .option("--compact [boolean]", "keep only each key's latest record", boolean)
    .option("--repartition", "move keys that were sent to another partition to their own")
    .option("--follow", "go on copying new records until Ctrl-C")
    .option("--skip-gaps", "report records that are gone, and go on")
    .action(lazy(async () => (await import("./commands/topic-copy.ts")).copy));
  const offsetFlags = ["partition", "offset"];
  topics
    .command("truncate <topic>")
    .description("remove a topic's oldest records, or all of them")
    .addOption(
      new Option("--before <time>", "latest, ISO 8601 or epoch milliseconds")
        .argParser(start)
        .conflicts(offsetFlags),
    )
    .addOption(
      new Option("--older-than <duration>", "such as 7d")
        .argParser(durationMs)
        .conflicts(["before", ...offsetFlags]),
    )
    .option("--partition <number>", "only in this partition, with --offset", integer(0))
    .option("--offset <offset>", "the first offset that stays", integer(0))
    .option("--dry-run", "only show where each partition would start")
    .addOption(yes())
    .action(lazy(async () => (await import("./commands/topic-truncate.ts")).truncate));
  topics
    .command("delete <topic>")
    .description("delete a topic and all its records")
    .addOption(yes())
    .action(lazy(async () => (await code()).remove));
}

export function addGroups(program: Command): void {
  const groups = program.command("groups").description("inspect, move and delete consumer groups");
  const code = () => import("./commands/groups.ts");
  groups
    .command("list", { isDefault: true })
    .description("list every group")
    .action(lazy(async () => (await code()).list));
  groups
    .command("describe <group>")
    .description("show a group's members, offsets and lag")
    .action(lazy(async () => (await code()).describe));
  withSeekTargets(groups.command("seek <group> <topic>"))
    .description("move a group's offsets, also while it runs, or start a new group there")
    .action(lazy(async () => (await code()).seek));
  groups
    .command("delete <group>")
    .description("delete a group and its offsets")
    .addOption(yes())
    .action(lazy(async () => (await code()).remove));
}

export function addTransactions(program: Command): void {
  program
    .command("transactions")
    .description("inspect the transactions of Kafka's clients")
    .command("list", { isDefault: true })
    .description("list those that are not finished, oldest first")
    .action(lazy(async () => (await import("./commands/transactions.ts")).list));
}

export function addCluster(program: Command): void {
  const cluster = program.command("cluster").description("inspect and operate the brokers");
  const code = () => import("./commands/cluster.ts");
  cluster
    .command("status", { isDefault: true })
    .description("show the brokers, and any partition in trouble")
    .action(lazy(async () => (await code()).status));
  cluster
    .command("certificate")
    .description("print the certificate of the brokers' authority")
    .action(lazy(async () => (await code()).certificate));
  cluster
    .command("drain <broker>")
    .description("move a broker's replicas to the others")
    .action(lazy(async () => (await code()).drain));
  cluster
    .command("undrain <broker>")
    .description("take a drain back")
    .action(lazy(async () => (await code()).undrain));
  cluster
    .command("elect <topic>")
    .argument("<partition>", "", integer(0))
    .description("give an offline partition a leader that may lack records")
    .option("--unclean", "accept that acknowledged records may be lost")
    .option("--dry-run", "only show what would be kept")
    .action(lazy(async () => (await code()).elect));
}

export function addRecover(program: Command): void {
  program
    .command("recover")
    .description("show what would come back after the loss of the table or of disks")
    .option("--yes", "go ahead")
    .option("--copy", "the bucket is a copy that may lag (default: if its name has changed)")
    .option("--no-copy", "the bucket holds all that was ever uploaded")
    .action(lazy(async () => (await import("./commands/recover.ts")).recover));
}

export function addDoctor(program: Command): void {
  program
    .command("doctor")
    .description("check a cluster end to end, and print a report of what is wrong")
    .action(lazy(async () => (await import("./doctor/doctor.ts")).doctor));
}
