import { Command, Option } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { idOfKey } from "#cluster/metadata/key-text.ts";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import {
  addCluster,
  addDev,
  addDoctor,
  addGroups,
  addRecover,
  addTopics,
  addTransactions,
  DEFAULT_PORT,
} from "./admin-commands.ts";
import { addKeys, addSignIn } from "./access-commands.ts";
import { durationMs } from "./flags.ts";
import { addBench, addConsume, addProduce } from "./record-commands.ts";
import { addSubscriptions } from "./subscription-commands.ts";
import { note } from "./terminal.ts";

export async function main(argv: readonly string[]): Promise<void> {
  // Each write hears of its own failure.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  const program = new Command("millrace")
    .description("A partitioned, replicated log that you use over HTTP.")
    .version(manifest.version)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text) => text.trimEnd().split("\n").forEach(note) })
    .showHelpAfterError("Add --help for usage.")
    .addOption(
      new Option("--url <url>", "the cluster's address, or several with commas between")
        .env("MILLRACE_URL")
        .default(`http://127.0.0.1:${DEFAULT_PORT}`),
    )
    .addOption(new Option("--key <key>", "an API key").env("MILLRACE_KEY"))
    .option("--profile <name>", "the AWS profile to sign in with, where there is no key")
    .addOption(
      new Option("--ca <file>", "the cluster's certificate authority, or its PEM").env(
        "MILLRACE_CA",
      ),
    )
    .addOption(
      new Option("--retry-for <duration>", "how long to retry errors that may pass")
        .argParser(durationMs)
        .default(30_000, "30s"),
    )
    .option("--json", "print JSON lines on a terminal too")
    .hook("preAction", checkKeyFlag);
  for (const add of [
    addDev,
    addTopics,
    addProduce,
    addConsume,
    addGroups,
    addSubscriptions,
    addTransactions,
    addKeys,
    addSignIn,
    addCluster,
    addRecover,
    addBench,
    addDoctor,
  ])
    add(program);
  try {
    await program.parseAsync(argv);
  } catch (error) {
    if (!(error instanceof MillraceError)) throw error;
    // A reader that has seen enough, as `head` soon has, is no failure.
    if (error.code === "output_closed") return;
    note(`millrace: ${error.message} (${error.code})`);
    process.exitCode = 1;
  }
}

/** A cluster that requires no key ignores any, so a record's key given here would just vanish. */
function checkKeyFlag(program: Command): void {
  const key = program.opts<{ key?: string }>().key?.trim();
  if (
    !key ||
    program.getOptionValueSource("key") !== "cli" ||
    idOfKey(key) ||
    key.startsWith(TOKEN_PREFIX)
  )
    return;
  throw new MillraceError(
    "usage",
    '--key takes a whole API key, which starts with "millrace_". To give records a key, produce has --record-key and --key-field.',
  );
}
