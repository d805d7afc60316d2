import type { Router } from "#cluster/routing/router.ts";
import { failure } from "#core/protocol/errors.ts";
import { MAX_DECOMPRESSED_BYTES } from "#core/protocol/limits.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import { traceHeaderIn } from "#core/records/trace.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { type Authorize, planTransaction } from "#services/produce/transaction-plan.ts";
import type { TransactionCoordinator } from "#services/transactions/transactions.ts";
import { unpackedBody } from "./body.ts";
import { idempotencyKeyOf } from "./idempotency-key.ts";
import { authorizeMember } from "./member-access.ts";
import type { Operation } from "./operation.ts";

export function transactOperation(
  runtime: Pick<Runtime, "clock" | "random" | "codecs">,
  router: Router,
  transactions: Pick<TransactionCoordinator, "run">,
): Operation {
  return async (request) => {
    const { caller, headers } = request;
    const authorize: Authorize = (topics, consumed) => {
      for (const topic of topics) caller.require("produce", "topic", topic);
      if (consumed) authorizeMember(runtime.codecs, caller, consumed.group, consumed);
    };
    const key = idempotencyKeyOf(headers);
    const body = await unpackedBody(runtime.codecs, request, MAX_DECOMPRESSED_BYTES);
    const traceHeader = traceHeaderIn(headers);
    const plan = await planTransaction(runtime, router, body, { authorize, traceHeader });
    // Whoever sends the header expects a repeat to be safe, which is what an id is for.
    const { id = key } = plan;
    if (key !== undefined && key !== id) {
      const message = 'The "id" and the Idempotency-Key both name the transaction. Send only one.';
      throw failure("invalid_request", message);
    }
    return jsonResponse(
      200,
      await transactions.run({ ...plan, id }, { scope: caller.keyName, body }),
    );
  };
}
