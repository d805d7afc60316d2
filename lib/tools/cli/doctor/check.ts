import type { ApiClient } from "#client/connection/api-client.ts";
import type { Millrace } from "#client/millrace.ts";
import { Deadline, sleep } from "#core/runtime/clock.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { Connection } from "#core/runtime/network.ts";

export interface CheckContext {
  /** The client library, which sends and reads binary batches. */
  readonly queue: Millrace;
  /** Plain JSON calls. */
  readonly caller: ApiClient;
  readonly callerWith: (key: string | undefined) => ApiClient;
  readonly topic: string;
  /** Opens a connection to a broker, over TLS if it is given the authority to trust. */
  readonly connect: (address: string, ca: string | null) => Promise<Connection>;
}

/** Says what it saw, or throws what is wrong. */
export type Check = (context: CheckContext) => Promise<string>;

export const wrong = (message: string) => new MillraceError("unhealthy", message);
/** It cannot be tried from here, which says nothing of the cluster. */
export const skipped = (message: string) => new MillraceError("skipped", message);
export const warning = (message: string) => new MillraceError("warning", message);

/** Looks again until `complaint` has none, and throws its last if the time runs out. */
export async function eventually(
  { caller }: CheckContext,
  limitMs: number,
  complaint: () => Promise<string | undefined>,
): Promise<void> {
  const { clock } = caller.platform;
  for (const deadline = new Deadline(clock, limitMs); ; await sleep(clock, 500)) {
    const message = await complaint();
    if (message === undefined) return;
    if (deadline.passed) throw wrong(message);
  }
}
