import type { IncomingMessage, RequestListener, Server } from "node:http";
import { listenOn } from "#adapters/addresses.ts";
import { createDynamoClient } from "#adapters/dynamodb-table.ts";
import { foreignCaller } from "#adapters/http-refusals.ts";
import type { ServerIdentity } from "#adapters/tls/identity.ts";
import { terminateTls } from "#adapters/tls/termination.ts";
import type { HttpHeaders } from "#core/runtime/http.ts";
import { loadDynalite } from "./dynalite.ts";
import { provide, tableResource } from "./provision.ts";

export interface TableServerOptions {
  readonly address: string;
  readonly tableName: string;
  /** Without one, the table is kept in memory. */
  readonly dataDir?: string;
  readonly identity?: ServerIdentity | undefined;
}

export interface TableServer {
  readonly url: string;
  close(): Promise<void>;
}

/** Stands in for DynamoDB. Resolves once the table exists and takes writes. */
export async function startTableServer(options: TableServerOptions): Promise<TableServer> {
  const server = loadDynalite()({ path: options.dataDir, createTableMs: 0 });
  // Closing an idle connection could cross with a write, and leave its outcome unknown.
  server.keepAliveTimeout = 0;
  guard(server);
  const { identity } = options;
  if (identity) terminateTls(server, { proof: identity });
  const url = `${identity ? "https" : "http"}://${await listenOn(server, options.address)}`;
  const client = createDynamoClient(url);
  await provide(tableResource(client, options.tableName, url)).finally(() => client.destroy());
  const close = () =>
    new Promise<void>((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  return { url, close };
}

/** dynalite would serve any web page, and would crash on a caller that dies mid-request. */
function guard(server: Server): void {
  const [serve] = server.listeners("request") as RequestListener[];
  server.removeAllListeners("request").on("request", (request: IncomingMessage, response) => {
    if (foreignCaller(request.headers as HttpHeaders)) return void response.writeHead(403).end();
    serve?.(request, response);
    request.removeAllListeners("error");
  });
}
