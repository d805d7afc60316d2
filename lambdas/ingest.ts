import middy from "@middy/core";
import type {
  APIGatewayProxyEventV2,
  APIGatewayProxyStructuredResultV2,
  Context,
} from "aws-lambda";
import { requestFromEvent, resultFromResponse } from "#adapters/api-gateway.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { createDisklessRuntime } from "#adapters/node-runtime.ts";
import { setting } from "#adapters/settings.ts";
import { Canceller } from "#core/runtime/cancellation.ts";
import { createIngest } from "#frontends/http/ingest.ts";

/** Time for a request that is cut short to say what became of its records. */
const WIND_DOWN_MS = 1000;

export type IngestHandler = (
  event: APIGatewayProxyEventV2,
  context: Context,
) => Promise<APIGatewayProxyStructuredResultV2>;

/** One instance, with caches, connections and producer ids of its own. */
export function createHandler(environment: NodeJS.ProcessEnv): IngestHandler {
  const { MILLRACE_TABLE_ENDPOINT: endpoint, MILLRACE_BROKERS_URL: url } = environment;
  const tableName = setting("MILLRACE_TABLE", environment);
  const runtime = createDisklessRuntime({ tableName, endpoint });
  const ingest = createIngest(runtime, {
    requiresKeys: environment.MILLRACE_AUTH !== "off",
    fallback: url
      ? { url, transport: createHttpTransport({ ca: environment.MILLRACE_CA }) }
      : undefined,
  });
  return middy<APIGatewayProxyEventV2, APIGatewayProxyStructuredResultV2>().handler(
    async (event, context) => {
      // Retries end before Lambda's timeout, or they would freeze with the instance and resume in
      // a later request. Middy's own signal will not do: it has one for the whole process.
      const timeout = new Canceller();
      const leftMs = context.getRemainingTimeInMillis() - WIND_DOWN_MS;
      const cancel = runtime.clock.after(leftMs, () => timeout.abort());
      const request = requestFromEvent(event, timeout.signal);
      return resultFromResponse(await ingest(request).finally(cancel));
    },
  );
}

let instance: IngestHandler | undefined;

/** Made on first use, so that the local gateway can import this file without the environment. */
export const handler: IngestHandler = (event, context) =>
  (instance ??= createHandler(process.env))(event, context);
