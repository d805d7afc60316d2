import type { ApiClient } from "./connection/api-client.ts";
import type { Discovery } from "./connection/discovery.ts";
import type { OpenMaps } from "./consumer/open-maps.ts";
import type { Tracing } from "./tracing.ts";

/** A client's way to its cluster. */
export interface Links {
  readonly api: ApiClient;
  readonly discovery: Discovery;
  readonly maps: OpenMaps;
  readonly tracing: Tracing | undefined;
}
