// The flags of the commands that give access to a cluster.
import type { Command } from "commander";
import { durationMs, integer, names, sizeBytes } from "./flags.ts";
import { lazy } from "./lazy.ts";

export function addKeys(program: Command): void {
  const keys = program.command("keys").description("create, list and revoke API keys");
  const code = () => import("./commands/keys.ts");
  withQuota(keys.command("create <name>"))
    .description("make a key; lists take commas, and prefixes that end in *")
    .option("--produce <topics>", "it may write to these", names)
    .option("--consume <topics>", "it may read these", names)
    .option("--admin <topics>", "it may do both, and create, change and delete these", names)
    .option(
      "--groups <groups>",
      "the groups and subscriptions that --consume and --admin cover",
      names,
    )
    .option("--cluster", "it may do everything")
    .option("--role <arn>", "an IAM role or user, which then signs in with no secret")
    .option("--expires-in <duration>", "such as 90d (default: never)", durationMs)
    .action(lazy(async () => (await code()).create));
  keys
    .command("list", { isDefault: true })
    .description("list every key, without its secret")
    .action(lazy(async () => (await code()).list));
  withQuota(keys.command("update <id>"))
    .description("replace a key's whole quota")
    .option("--no-quota", "lift it")
    .action(lazy(async () => (await code()).update));
  keys
    .command("revoke <id>")
    .description("end a key, everywhere within 30 seconds")
    .action(lazy(async () => (await code()).revoke));
}

function withQuota(command: Command): Command {
  return command
    .option("--write-rate <size>", "the most that it writes a second, such as 5MiB", sizeBytes)
    .option("--read-rate <size>", "the most that it reads a second", sizeBytes)
    .option("--request-rate <count>", "its most requests a second", integer(1));
}

export function addSignIn(program: Command): void {
  const code = () => import("./commands/sign-in.ts");
  program
    .command("token")
    .description("print a token for your AWS profile or key, such as for a Kafka client")
    .option("--lifetime <duration>", "up to 12h (default: 1h)", durationMs)
    .action(lazy(async () => (await code()).token));
  program
    .command("console")
    .description("open the console in a browser, already signed in")
    .option("--lifetime <duration>", "up to 12h (default: 1h)", durationMs)
    .option("--print", "only print its address")
    .action(lazy(async () => (await code()).openConsole));
}
