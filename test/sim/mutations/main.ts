// Proves that the checker can fail: breaks one safety rule at a time, in a scratch bundle.
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import type { Plugin } from "esbuild";
import { z } from "zod";
import { range } from "#core/runtime/collections.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import type { Outcome } from "../seeded-run.ts";
import { type Job, ROOT, runJobs } from "../tools/pool.ts";
import { type Edit, type Mutation, MUTATIONS } from "./mutations.ts";

/** A scenario sets the fault up, and its seed only varies the timing. */
const SEEDS = range(8).map((index) => index + 1);
const { values, positionals } = parseArgs({
  options: { catches: { type: "string", default: "3" } },
  allowPositionals: true,
});
/** A mutant must fail this often, so that it does not hang on a lucky seed. */
const CATCHES_NEEDED = z.int().min(1).parse(Number(values.catches));

const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");
const [filter = ""] = positionals;
const chosen = MUTATIONS.filter(({ name }) => name.includes(filter));
/** The runs that caught a mutant, each once. */
const catchingJobs = new Map<string, Job>();
const complaints = [...staleMutations(), ...unbrokenRules()];
if (chosen.length === 0) complaints.push(`No mutation's name holds "${filter}".`);
if (complaints.length === 0) {
  complaints.push(...(await mapConcurrently(chosen, availableParallelism(), tryMutant)).flat());
  complaints.push(...(await failuresOfSoundCode()));
}
for (const complaint of complaints) console.error(`FAILED: ${complaint}`);
if (complaints.length === 0) console.log(`The simulator caught all ${chosen.length} mutants.`);
process.exitCode = complaints.length > 0 ? 1 : 0;

function* staleMutations(): Generator<string> {
  for (const { file, find } of MUTATIONS.flatMap(editsOf)) {
    const count = read(file).split(find).length - 1;
    if (count !== 1) yield `${file} has ${count} matches, and must have one, for: ${find}`;
  }
}

function* unbrokenRules(): Generator<string> {
  const names = readdirSync(path.join(ROOT, "lib"), { recursive: true, encoding: "utf8" });
  for (const file of names.filter((name) => name.endsWith(".ts")).map((name) => `lib/${name}`)) {
    const marks = read(file).split("▲").length - 1;
    const { length } = MUTATIONS.flatMap(editsOf).filter(
      (one) => (one.markedIn ?? one.file) === file,
    );
    if (length < marks) yield `${file} marks ${marks} rules with ▲, and has ${length} mutations.`;
  }
}

/** A run that fails anyway would catch every mutant. */
async function failuresOfSoundCode(): Promise<string[]> {
  const failures: string[] = [];
  const jobs = [...catchingJobs.values()];
  await runJobs(jobs, { workers: availableParallelism() }, ({ scenario, seed }, { failure }) => {
    if (failure) failures.push(`${scenario} fails unchanged, on seed ${seed}: ${failure.message}`);
  });
  return failures;
}

async function tryMutant(mutation: Mutation): Promise<string[]> {
  const catches: string[] = [];
  let runs = 0;
  const count = (job: Job, { failure }: Outcome) => {
    runs++;
    // Only the checker counts: not a crash, and not a scenario that lost its way.
    if (failure?.name === "Violation") {
      catches.push(failure.message.split("\n")[0]);
      catchingJobs.set(`${job.scenario} ${job.seed}`, job);
    } else if (failure) console.log(`  (${mutation.scenario} ended otherwise: ${failure.message})`);
    return catches.length === CATCHES_NEEDED ? "stop" : undefined;
  };
  await runJobs(
    jobsOf(mutation.scenario),
    { workers: 1, plugins: [pluginOf(editsOf(mutation))] },
    count,
  );
  const score = `${catches.length} of ${runs} runs of ${mutation.scenario}`;
  if (catches.length < CATCHES_NEEDED) return [`"${mutation.name}" was caught in only ${score}.`];
  console.log(`Caught in ${score}: ${mutation.name}\n  ${catches[0]}`);
  return [];
}

function editsOf(mutation: Mutation): Edit[] {
  return mutation.also ? [mutation, mutation.also] : [mutation];
}

function jobsOf(scenario: string): Job[] {
  return SEEDS.map((seed) => ({ scenario, seed }));
}

function pluginOf(edits: readonly Edit[]): Plugin {
  const sources = new Map<string, string>();
  for (const { file, find, replace } of edits) {
    const before = sources.get(path.join(ROOT, file)) ?? read(file);
    sources.set(
      path.join(ROOT, file),
      before.replace(find, () => replace),
    );
  }
  return {
    name: "mutation",
    setup(build) {
      build.onLoad({ filter: /\.ts$/ }, (source) => {
        const contents = sources.get(source.path);
        return contents === undefined ? undefined : { contents, loader: "ts" };
      });
    },
  };
}
