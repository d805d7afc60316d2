// Measures real local clusters, one for each scenario. docs/performance.md has the figures.
import { Argument, Command, InvalidArgumentError } from "commander";
import { noisyTenant, tlsCost, zoneTraffic } from "./aws.ts";
import { brokerScale } from "./broker-scale.ts";
import { consolePartitions, consoleRecords, consoleTopics } from "./console.ts";
import { frozenTable, loneSurvivor, rollingRestart } from "./continuity.ts";
import { abandonedTransaction, exactlyOnceCost, sameRequest } from "./exactly-once.ts";
import { failover } from "./failover.ts";
import { groupRestart } from "./group-restart.ts";
import { manyCommits, waitingPolls } from "./group-scale.ts";
import { growthPause, growthUnderKills } from "./growth.ts";
import { hotKeyCost, hotKeyDelay } from "./hot-keys.ts";
import { largeFile } from "./large-file.ts";
import { compare } from "./peers/compare.ts";
import { addCompareOptions } from "./peers/options.ts";
import { partitionScale } from "./partition-scale.ts";
import { pushConcurrency, pushLatency } from "./push.ts";
import type { Figure, Scenario } from "./scenario.ts";
import { dueRecords, manyWorkers, stuckKey } from "./subscriptions.ts";
import { tierOutage } from "./tier-outage.ts";
import { bucketReplay, tierVolume } from "./tier-volume.ts";
import { wakeUp } from "./wake-up.ts";

const KILL = {
  fault: "kill",
  topics: [6],
  trials: 20,
  medianUnderMs: 1000,
  worstUnderMs: 2000,
} as const;
const EITHER = ["other", "controller"] as const;

const SCENARIOS: Record<string, Scenario> = {
  "kill-leader": failover({ ...KILL, victims: ["other"] }),
  "kill-controller": failover({ ...KILL, victims: ["controller"] }),
  "freeze-leader": failover({
    fault: "freeze",
    victims: EITHER,
    topics: [6],
    trials: 20,
    worstUnderMs: 4000,
  }),
  "kill-1000": failover({
    fault: "kill",
    victims: EITHER,
    topics: [500, 500],
    trials: 6,
    medianUnderMs: 1000,
    worstUnderMs: 5000,
  }),
  "rolling-restart": rollingRestart,
  "frozen-table": frozenTable,
  "lone-survivor": loneSurvivor,
  "partitions-1000": partitionScale(1000),
  "partitions-10000": partitionScale(10_000),
  "broker-scale": brokerScale,
  "wake-up": wakeUp,
  "group-restart": groupRestart,
  "waiting-polls": waitingPolls,
  "many-commits": manyCommits,
  "tls-cost": tlsCost,
  "noisy-tenant": noisyTenant,
  "zone-traffic": zoneTraffic,
  "push-latency": pushLatency,
  "push-concurrency": pushConcurrency,
  "many-workers": manyWorkers,
  "stuck-key": stuckKey(1_000_000),
  "stuck-key-10x": stuckKey(10_000_000),
  "due-records": dueRecords(1_000_000),
  "due-records-10x": dueRecords(10_000_000),
  "exactly-once": exactlyOnceCost,
  "same-request": sameRequest,
  "abandoned-transaction": abandonedTransaction,
  "bucket-replay": bucketReplay,
  "tier-volume": tierVolume,
  "tier-outage": tierOutage,
  "growth-pause": growthPause,
  "growth-under-kills": growthUnderKills,
  "hot-key-delay": hotKeyDelay,
  "hot-key-cost": hotKeyCost,
  "large-file": largeFile,
  "console-topics": consoleTopics,
  "console-partitions": consolePartitions,
  "console-records": consoleRecords,
};

function parseCount(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 up.");
}

function targetOf({ unit, under, atLeast }: Figure): string {
  if (atLeast !== undefined) return ` (target: at least ${atLeast})`;
  if (under === undefined) return "";
  return unit === "" ? " (target: 0)" : ` (target: under ${under})`;
}

function report(figure: Figure): void {
  const { what, value, unit, under = Infinity, atLeast = -Infinity } = figure;
  const target = targetOf(figure);
  const isMissed = target !== "" && !(atLeast <= value && value < under);
  console.log(
    `  ${what}: ${`${Number(value.toFixed(1))} ${unit}`.trim()}${target}${isMissed ? " MISSED" : ""}`,
  );
  if (isMissed) process.exitCode = 1;
}

const NAMES = Object.keys(SCENARIOS);
const command = new Command("npm run bench --")
  .addArgument(
    new Argument("[scenarios...]", '"scenarios" is all').choices([...NAMES, "scenarios"]),
  )
  .option("--trials <count>", "in place of a scenario's own number", parseCount)
  .option("--seconds <count>", "in place of a scenario's own duration", parseCount)
  .option("--megabytes <count>", "in place of a scenario's own volume", parseCount);
addCompareOptions(command, parseCount).parse();
if (command.args.length === 0) process.exit(await compare(command.opts()));
for (const name of command.args.includes("scenarios") ? NAMES : command.args) {
  console.log(name);
  (await SCENARIOS[name](command.opts())).forEach(report);
}
