// What a function's reply means, by the rules of Lambda's own poller for SQS.
import * as z from "zod";
import type { FunctionReply } from "#core/runtime/functions.ts";
import { quote } from "#core/runtime/quote.ts";

export interface Failures {
  readonly messageIds: readonly string[];
  readonly error: string;
}

const thrownSchema = z.object({ errorType: z.string().optional(), errorMessage: z.string() });
const failuresSchema = z.array(z.object({ itemIdentifier: z.string() })).nullish();

/** ▲ A reply that cannot be understood fails every record, since it may have meant any of them. */
export function failuresIn(
  { hasFailed, payload }: FunctionReply,
  messageIds: readonly string[],
): Failures | undefined {
  const all = (error: string) => ({ messageIds, error });
  const reply = parsed(payload);
  if (hasFailed) {
    const { errorType = "Error", errorMessage = payload } =
      thrownSchema.safeParse(reply).data ?? {};
    return all(`${errorType}: ${errorMessage}`);
  }
  if (reply === undefined) return all(`The reply is not JSON: ${quote(payload)}.`);
  const listed = failuresSchema.safeParse(
    Reflect.get(Object(reply) as object, "batchItemFailures"),
  );
  if (!listed.success) {
    return all('The reply\'s "batchItemFailures" is not a list of {"itemIdentifier": messageId}.');
  }
  const failedIds = listed.data?.map(({ itemIdentifier }) => itemIdentifier) ?? [];
  const stranger = failedIds.find((id) => !messageIds.includes(id));
  if (stranger !== undefined) {
    return all(`The reply lists ${quote(stranger)}, which is no messageId of the event.`);
  }
  const error = "The function listed the record in batchItemFailures.";
  return failedIds.length > 0 ? { messageIds: failedIds, error } : undefined;
}

function parsed(payload: string): unknown {
  try {
    return payload.trim() === "" ? null : JSON.parse(payload);
  } catch {
    return undefined;
  }
}
