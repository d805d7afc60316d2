// The flags of the commands that manage subscriptions.
import { type Command, Option } from "commander";
import { durationMs, integer, start } from "./flags.ts";
import { lazy } from "./lazy.ts";
import { withSeekTargets, yes } from "./shared-flags.ts";

export function addSubscriptions(program: Command): void {
  const subscriptions = program
    .command("subscriptions")
    .description("create, inspect, pause, redrive and delete work queues");
  const code = () => import("./commands/subscriptions.ts");
  withSettings(subscriptions.command("create <subscription> <topic>"))
    .description("create a subscription, and its dead-letter topic")
    .option(
      "--from <start>",
      "earliest (the default), latest, ISO 8601 or epoch milliseconds",
      start,
    )
    .addOption(
      new Option("--ordering <ordering>", "whether a key's records go one at a time").choices([
        "key",
        "none",
      ]),
    )
    .action(lazy(async () => (await code()).create));
  subscriptions
    .command("list", { isDefault: true })
    .description("list every subscription")
    .action(lazy(async () => (await code()).list));
  subscriptions
    .command("describe <subscription>")
    .description("show a subscription's backlog, and its blocked keys with their errors")
    .action(lazy(async () => (await code()).describe));
  withSettings(subscriptions.command("update <subscription>"))
    .description("change a subscription's settings")
    .action(lazy(async () => (await code()).update));
  subscriptions
    .command("pause <subscription>")
    .description("hand out nothing until it is resumed")
    .action(lazy(async () => (await code()).pause));
  subscriptions
    .command("resume <subscription>")
    .description("hand out records again")
    .action(lazy(async () => (await code()).resume));
  subscriptions
    .command("redrive <subscription>")
    .description("give dead letters back, from attempt 1")
    .option("--offset <offset>", "only this letter of the dead-letter topic", integer(0))
    .option("--partition <number>", "that letter's partition (default: 0)", integer(0))
    .action(lazy(async () => (await code()).redrive));
  withSeekTargets(subscriptions.command("seek <subscription>"))
    .description("replay or skip records, also while workers run")
    .action(lazy(async () => (await code()).seek));
  subscriptions
    .command("delete <subscription>")
    .description("delete a subscription, and keep its dead letters")
    .addOption(yes())
    .action(lazy(async () => (await code()).remove));
}

function withSettings(command: Command): Command {
  return command
    .option("--lease <duration>", "how long a worker has a record, such as 30s", durationMs)
    .option("--max-attempts <count>", "before a record becomes a dead letter", integer(1))
    .option("--first-backoff <duration>", "the wait before the first retry", durationMs)
    .option("--most-backoff <duration>", "the longest that the wait doubles to", durationMs)
    .option("--dead-letter <topic>", "where dead letters go")
    .option("--no-dead-letter", "retry without end")
    .option("--push <function>", "the name or ARN of a Lambda for the brokers to invoke")
    .option("--no-push", "leave the records to workers")
    .option("--push-max-records <count>", "in one event (default: 10)", integer(1))
    .option(
      "--push-concurrency <count>",
      "the most invocations at once (default: 100)",
      integer(1),
    );
}
