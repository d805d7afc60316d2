import type { Router } from "#cluster/routing/router.ts";
import type { SubscriptionState } from "#core/protocol/state.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import type { Functions } from "#core/runtime/functions.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { BatchWriter } from "#storage/partition/batch-writer.ts";
import type { Tier } from "#storage/tiering/tier.ts";
import type { Produce } from "../../produce/produce.ts";
import type { PositionReader } from "../../reads/position-reader.ts";
import type { WorkQueue } from "../state/work-queue.ts";
import type { BatchCache } from "./batch-cache.ts";
import type { Obstacles } from "./obstacles.ts";
import type { OpenEvents } from "./push/open-events.ts";
import type { SourceReader } from "./source-reader.ts";

/** What a broker's dispatchers share. */
export interface DispatchParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger" | "random">;
  readonly broker: string;
  readonly router: Pick<Router, "cache" | "topic" | "refreshTopic" | "callLeader">;
  readonly functions: Functions;
  readonly positions: Pick<PositionReader, "read" | "start">;
  readonly produce: Pick<Produce, "records">;
  readonly writer: Pick<BatchWriter, "checkOpen" | "write">;
  readonly tier: Pick<Tier, "boundsOf" | "truncate">;
  readonly batchCache: BatchCache;
  readonly openEvents: OpenEvents;
}

/** What the parts of one dispatcher share. */
export interface DispatchContext extends DispatchParts {
  readonly name: string;
  readonly id: string;
  readonly queue: WorkQueue;
  readonly reader: SourceReader;
  readonly obstacles: Obstacles;
  /** Aborts when this broker no longer dispatches the subscription. */
  readonly signal: CancelSignal;
  /** As it is now. */
  readonly definition: () => SubscriptionState;
  /** Has every part look whether there is work for it. */
  readonly stir: () => void;
}
