import { rpcFailure } from "#cluster/rpc/errors.ts";
import type { Gap } from "#core/protocol/reads.ts";
import { distinctBy } from "#core/runtime/collections.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import { gapFailure } from "../../reads/refusals.ts";

/** Of gaps that are waiting, and of those that were skipped. */
const GAP_LIMIT = 1000;

/** What keeps a subscription from its records: gaps, which a worker must skip, and failures. */
export class Obstacles {
  /** The latest failure of each part, until that part succeeds. */
  readonly failures = new Map<"scan" | "reread" | "deadLetters", MillraceError>();
  private waiting: Gap[] = [];
  private skipped: Gap[] = [];

  get hasGaps(): boolean {
    return this.waiting.length > 0;
  }

  /** The one that matters most. */
  get error(): MillraceError | undefined {
    const [gap] = this.waiting;
    return gap ? gapFailure(gap, this.waiting) : [...this.failures.values()][0];
  }

  /** ▲ Whether a reader may go past these. Any that no worker has chosen to skip begins to wait. */
  mayPass(gaps: readonly Gap[]): boolean {
    const news = gaps.filter((gap) => !this.skipped.some((known) => contains(known, gap)));
    const all = distinctBy([...this.waiting, ...news], (gap) => Object.values(gap).join());
    this.waiting = all.slice(0, GAP_LIMIT);
    return news.length === 0;
  }

  skip(): Gap[] {
    const gaps = this.waiting.splice(0);
    this.skipped = [...this.skipped, ...gaps].slice(-GAP_LIMIT);
    return gaps;
  }

  /** After a seek, whatever still stands in the way is found again. */
  clear(): void {
    [this.waiting, this.skipped] = [[], []];
    this.failures.clear();
  }
}

function contains(outer: Gap, { topic, partition, from, to, reason }: Gap): boolean {
  const isAlike = outer.topic === topic && outer.partition === partition && outer.reason === reason;
  return isAlike && outer.from <= from && to <= outer.to;
}

export function moved(): MillraceError {
  return rpcFailure("not_leader", "The subscription has moved to another broker.");
}
