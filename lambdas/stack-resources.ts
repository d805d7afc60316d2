import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import type { CloudFormationCustomResourceEvent } from "aws-lambda";
import { SecretsManagerSecrets } from "#adapters/stack-secrets.ts";
import { createStorageRuntime } from "#adapters/storage-runtime.ts";
import { createAuthority } from "#adapters/tls/certificates.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import { messageOf } from "#core/runtime/errors.ts";
import { applyEvent, physicalIdOf } from "#services/admin/stack-events.ts";
import type { StackEvent, StackParts } from "#services/admin/stack-events.ts";
import { repeatUntilDone } from "#services/admin/stack-wait.ts";

type Event = StackEvent & Pick<CloudFormationCustomResourceEvent, "ResponseURL">;

/** CloudFormation takes 4,096 bytes in all. */
const MAX_REASON_LENGTH = 1000;
const ANSWER_TIMEOUT = { limitMs: 60_000 };

let instance: StackParts | undefined;

/** Answers every event, since a stack that hears nothing hangs until its timeout. */
export async function handler(event: Event): Promise<void> {
  const parts = (instance ??= {
    runtime: createStorageRuntime(process.env),
    secrets: new SecretsManagerSecrets(),
    createAuthority,
    readParameter,
  });
  const { RequestType, RequestId, StackId, LogicalResourceId } = event;
  const outcome = await applyEvent(parts, event).then(
    (Data) => ({ Status: "SUCCESS", Data }),
    (error: unknown) => ({
      Status: "FAILED",
      Reason: messageOf(error).slice(0, MAX_REASON_LENGTH),
    }),
  );
  const PhysicalResourceId = physicalIdOf(parts, event);
  const answer = { ...outcome, RequestId, StackId, LogicalResourceId, PhysicalResourceId };
  // Not the event itself: whoever has its URL can answer for us.
  parts.runtime.logger.info("a stack changed a resource", { RequestType, ...answer });
  await repeatUntilDone(parts.runtime, ANSWER_TIMEOUT, () => send(event.ResponseURL, answer));
}

async function readParameter(Name: string): Promise<string> {
  const client = new SSMClient({ maxAttempts: 5, defaultsMode: "standard" });
  const limit = { abortSignal: AbortSignal.timeout(ANSWER_TIMEOUT.limitMs) };
  const { Parameter } = await client.send(new GetParameterCommand({ Name }), limit);
  return Parameter?.Value ?? "";
}

/** As bytes, since text would get a content type that the URL's signature does not cover. */
function send(url: string, answer: object): Promise<string | undefined> {
  const body = encodeText(JSON.stringify(answer));
  return fetch(url, { method: "PUT", body, signal: AbortSignal.timeout(10_000) }).then(
    ({ ok, status }) => (ok ? undefined : `CloudFormation refused the answer with ${status}.`),
    () => "CloudFormation could not be reached.",
  );
}
