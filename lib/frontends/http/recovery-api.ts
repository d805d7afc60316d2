import type { TopicPartition } from "#core/protocol/cluster.ts";
import { recoveryOptionsSchema } from "#core/protocol/recovery-schemas.ts";
import type { RecoveryReport } from "#core/protocol/recovery.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import type { HttpHandler } from "#core/runtime/http.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { KeyLookup } from "#services/access/authentication.ts";
import type { Recover } from "#services/recovery/recovery-jobs.ts";
import { createApi } from "./api.ts";
import { healthOperation } from "./cluster-operations.ts";
import { bodyInput } from "./input.ts";
import type { Operation } from "./operation.ts";

export function recoverOperation(codecs: Codecs, recover: Recover): Operation {
  return async (request) => {
    const options = await bodyInput(codecs, request, recoveryOptionsSchema);
    request.note(options);
    return jsonResponse(200, inOrder(await recover(options)));
  };
}

/** Items are loaded in no fixed order, and two reports of one state must be equal. */
function inOrder(report: RecoveryReport): RecoveryReport {
  const byName = (one: string, other: string) => Number(one > other) - Number(one < other);
  const byPartition = (one: TopicPartition, other: TopicPartition) =>
    byName(one.topic, other.topic) || one.partition - other.partition;
  return {
    ...report,
    absentBrokers: report.absentBrokers.toSorted(),
    partitions: report.partitions.toSorted(byPartition),
    waiting: report.waiting.toSorted(byPartition),
    groups: report.groups.toSorted((one, other) => byName(one.name, other.name)),
  };
}

/** All that a broker serves while it does not serve the cluster. It stays healthy, so it is not replaced. */
export function createRecoveryApi(
  runtime: Pick<Runtime, "clock" | "codecs" | "logger" | "random">,
  refusal: () => MillraceError,
  recovery?: { readonly recover: Recover; readonly keys: KeyLookup },
): HttpHandler {
  const operations = {
    health: healthOperation(() => true),
    ...(recovery && { recover: recoverOperation(runtime.codecs, recovery.recover) }),
  };
  // Before the key is checked, since a good one may be missing from the table.
  return createApi(runtime, operations, {
    keys: recovery?.keys ?? "open",
    admit({ operation }) {
      if (!(operation in operations)) throw refusal();
    },
  });
}
