import { redactKeys } from "#cluster/metadata/key-text.ts";
import type { ApiName } from "#core/kafka/apis.ts";
import { failure } from "#core/protocol/errors.ts";
import type { Kind } from "#core/protocol/grants.ts";
import { MAX_NAME_LENGTH } from "#core/protocol/limits.ts";
import { nextTurn } from "#core/runtime/clock.ts";
import { groupBy } from "#core/runtime/collections.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import type { KafkaCall } from "./call.ts";
import { outcomeOf, refusal, type ErrorNames, type Outcome } from "./errors.ts";

const CHANGES_AT_ONCE = 4;

export interface AdminParts {
  readonly runtime: Pick<Runtime, "clock" | "logger">;
  /** During an orderly stop, whose last catalog must miss no change. */
  readonly isClosing: () => boolean;
}

/** Admin clients try again after a timeout, and take most other codes as final. */
const ADMIN_ERRORS: ErrorNames = { not_enough_replicas: "requestTimedOut" };

/** The changes that one request asks for. Each needs a grant, and is logged with the key. */
export class AdminChanges {
  private hasLoggedDenial = false;

  constructor(
    private readonly parts: AdminParts,
    private readonly operation: ApiName,
    private readonly call: KafkaCall,
    private readonly errors: ErrorNames = {},
  ) {}

  /** Answers for each subject once. As in Kafka, one that is listed twice is refused. */
  each<Item, Result extends Outcome>(
    items: readonly Item[],
    subjectOf: (item: Item) => string,
    work: (item: Item) => Promise<Result>,
  ): Promise<(readonly [Item, Result | Outcome])[]> {
    const groups = [...groupBy(items, subjectOf).values()] as [Item, ...Item[]][];
    return mapConcurrently(groups, CHANGES_AT_ONCE, async ([item, ...repeats]) => {
      // A refusal waits for nothing, and thousands of them would make one long turn.
      await nextTurn(this.parts.runtime.clock);
      if (repeats.length === 0) return [item, await work(item)] as const;
      return [item, refusal("invalidRequest", "The request lists this more than once.")] as const;
    });
  }

  toTopic<Result extends Outcome>(name: string, change: () => Promise<Result>) {
    return this.to("topic", name, change);
  }

  toGroup<Result extends Outcome>(name: string, change: () => Promise<Result>) {
    return this.to("group", name, change);
  }

  private async to<Result extends Outcome>(
    kind: Kind,
    name: string,
    change: () => Promise<Result>,
  ): Promise<Result | Outcome> {
    const { caller, signal } = this.call;
    let outcome: Result | Outcome;
    try {
      caller.require("admin", kind, name);
      checkNotClosing(this.parts);
      if (signal.aborted) throw failure("unavailable", "The connection has ended.");
      outcome = await change();
    } catch (error) {
      outcome = outcomeOf(error, { ...ADMIN_ERRORS, ...this.errors });
    }
    // Failures too, since a change that timed out may still have been made.
    if (!caller.may("admin", kind, name)) {
      if (this.hasLoggedDenial) return outcome;
      this.hasLoggedDenial = true;
    }
    this.parts.runtime.logger.info("an admin change was requested", {
      operation: this.operation,
      ...caller.signature,
      [kind]: redactKeys(name).slice(0, MAX_NAME_LENGTH),
      errorCode: outcome.errorCode,
    });
    return outcome;
  }
}

export function checkNotClosing({ isClosing }: Pick<AdminParts, "isClosing">): void {
  if (isClosing()) throw failure("unavailable", "The cluster is stopping. Retry once it is back.");
}
