// The order of `millrace doctor`'s checks, and which of them each one needs.
import { ApiClient } from "#client/connection/api-client.ts";
import { Millrace } from "#client/millrace.ts";
import { type MillraceOptions, type Platform, settingsOf } from "#client/options.ts";
import { redactKeys } from "#cluster/metadata/key-text.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { randomId } from "#core/runtime/random.ts";
import { checkIam, checkTls } from "./access-checks.ts";
import type { Check, CheckContext } from "./check.ts";
import { checkBrokers, checkHealth, checkKeys, describeVersions } from "./cluster-checks.ts";
import { checkKafka } from "./kafka-check.ts";
import { checkPush } from "./push-check.ts";
import * as records from "./record-checks.ts";

export interface CheckResult {
  readonly check: string;
  readonly outcome: "ok" | "warning" | "failed" | "skipped";
  readonly detail: string;
}

const CHECKS: readonly { name: string; run: Check; needs?: string }[] = [
  { name: "versions", run: describeVersions },
  { name: "health", run: checkHealth },
  { name: "brokers", run: checkBrokers, needs: "health" },
  { name: "topic", run: records.createTopic, needs: "health" },
  { name: "keys", run: checkKeys, needs: "topic" },
  { name: "tls", run: checkTls, needs: "health" },
  { name: "iam", run: checkIam, needs: "health" },
  { name: "kafka", run: checkKafka, needs: "topic" },
  { name: "json", run: records.checkJson, needs: "topic" },
  { name: "binary", run: records.checkBinary, needs: "topic" },
  { name: "gzip", run: records.checkGzip, needs: "json" },
  { name: "replication", run: records.checkReplication, needs: "topic" },
  { name: "push", run: checkPush, needs: "json" },
  { name: "long-poll", run: records.checkLongPoll, needs: "topic" },
  { name: "tiering", run: records.checkTiering, needs: "json" },
  { name: "cleanup", run: records.deleteTopic, needs: "topic" },
];

/** Works on a topic of its own, and through the address given alone, as an application would. */
export async function* examine(
  options: MillraceOptions,
  platform: Platform,
  connect: CheckContext["connect"],
): AsyncGenerator<CheckResult> {
  const opened: ApiClient[] = [];
  const callerWith = (key: MillraceOptions["key"], iam: MillraceOptions["iam"] = false) => {
    const caller = new ApiClient(settingsOf({ ...options, key, iam }), platform);
    opened.push(caller);
    return caller;
  };
  const context: CheckContext = {
    queue: new Millrace({ ...options, direct: false }, platform),
    caller: callerWith(options.key, true),
    connect,
    callerWith,
    topic: `millrace-doctor-${randomId(platform.random, 8)}`,
  };
  const passed = new Set<string | undefined>([undefined]);
  try {
    for (const { name: check, run, needs } of CHECKS) {
      const finding = passed.has(needs)
        ? await findingOf(run, context)
        : ({ outcome: "skipped", detail: `It needs the ${needs} check to pass.` } as const);
      if (finding.outcome === "ok") passed.add(check);
      yield { check, ...finding };
    }
  } finally {
    for (const caller of opened) caller.close();
    await context.queue.close().catch(expectFailure);
  }
}

async function findingOf(check: Check, context: CheckContext): Promise<Omit<CheckResult, "check">> {
  try {
    return { outcome: "ok", detail: await check(context) };
  } catch (error) {
    expectFailure(error);
    const { code, message } = error;
    // The report is for others to read.
    return {
      outcome: code === "warning" || code === "skipped" ? code : "failed",
      detail: redactKeys(message),
    };
  }
}
