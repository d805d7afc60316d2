import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { type ContenderName, CONTENDERS } from "./contenders.ts";
import { STARTS } from "./millrace/starts.ts";
import { WORKLOADS } from "./workloads.ts";

export interface CompareOptions {
  readonly quick?: boolean;
  readonly only?: string[];
  readonly systems?: ContenderName[];
  readonly runs: number;
  readonly seconds?: number;
  readonly warmUp?: number;
  readonly json: string;
  readonly chart: string;
  readonly kafkaClient?: Record<string, string>;
  readonly profile?: string;
  readonly allocations?: boolean;
}

const OUTPUT = join(import.meta.dirname, "target");

export function addCompareOptions(command: Command, parseCount: (text: string) => number): Command {
  const workloads = Object.keys({ ...WORKLOADS, ...STARTS });
  const systems = Object.keys(CONTENDERS);
  return command
    .optionsGroup("With no scenario, it compares Millrace with its peers:")
    .option("--quick", "shorter runs, and fewer that no target needs")
    .option("--json <file>", "for the raw runs and the targets", join(OUTPUT, "comparison.json"))
    .option("--chart <file>", "for the chart", join(OUTPUT, "comparison.svg"))
    .option("--only <list>", `names or prefixes of ${workloads.join(", ")}`, prefixesOf(workloads))
    .option("--systems <list>", `some of ${systems.join(", ")}`, namesOf(systems))
    .option("--runs <count>", "of each workload on each system", parseCount, 3)
    .option("--warm-up <seconds>", "the most for Kafka; Millrace gets a third of it", parseCount)
    .option("--kafka-client <list>", "name=value, over Kafka's client settings", parseSettings)
    .option("--profile <folder>", "for a CPU profile of each timed step of each Millrace process")
    .option("--allocations", "makes those profiles of allocation");
}

function namesOf(known: string[]) {
  return choose(known, (name, word) => name === word);
}

function prefixesOf(known: string[]) {
  return choose(known, (name, word) => `${name}-`.startsWith(`${word}-`));
}

function choose(known: string[], matches: (name: string, word: string) => boolean) {
  return (text: string): string[] => {
    const words = text.split(",");
    if (!words.every((word) => known.some((name) => matches(name, word)))) {
      throw new InvalidArgumentError(`Choose from ${known.join(", ")}.`);
    }
    return known.filter((name) => words.some((word) => matches(name, word)));
  };
}

function parseSettings(text: string): Record<string, string> {
  const pairs = text.split(",").map((pair) => pair.split("="));
  if (pairs.every((pair) => pair.length === 2)) return Object.fromEntries(pairs);
  throw new InvalidArgumentError("Give pairs, such as batch.size=65536,linger.ms=5.");
}
