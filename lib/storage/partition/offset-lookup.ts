import { rpcFailure, toErrorData } from "#cluster/rpc/errors.ts";
import type { Bounds, BoundsAnswer, CallContext } from "#cluster/rpc/messages.ts";
import type { InEpoch, RequestOf, ResponseOf } from "#cluster/rpc/messages.ts";
import { failure } from "#core/protocol/errors.ts";
import type { OffsetRange } from "#core/protocol/state.ts";
import type { CancelSignal } from "#core/runtime/cancellation.ts";
import type { Clock } from "#core/runtime/clock.ts";
import { sumBy } from "#core/runtime/collections.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { waitUntil } from "#core/runtime/events.ts";
import type { Log } from "../log/log.ts";
import type { Leader } from "../replication/leader.ts";
import type { Replicas } from "../replication/replicas.ts";
import { offsetAtTime } from "../tiering/seek.ts";
import type { Tier } from "../tiering/tier.ts";
import type { Leaders } from "./leaders.ts";
import { diskFull } from "./refusals.ts";

export interface OffsetLookupParts {
  readonly clock: Clock;
  readonly broker: string;
  readonly leaders: Leaders;
  readonly replicas: Pick<Replicas, "get">;
  readonly tier: Tier;
  readonly space: { readonly hasRoom: boolean };
}

/** Older segments have probably left the page cache. */
const COLD_AGE_MS = 5 * 60_000;

/** Tells readers where they stand in the partitions that this broker leads. */
export class OffsetLookup {
  constructor(private readonly parts: OffsetLookupParts) {}

  async bounds(request: RequestOf<"bounds">, call: CallContext): Promise<ResponseOf<"bounds">> {
    const { partitions, confirm = false, waitMs = 0 } = request;
    if (waitMs > 0) await this.awaitNews(request, call.signal);
    const answer = async (asked: (typeof partitions)[number]): Promise<BoundsAnswer> => {
      try {
        const leader = await this.leaderOf(asked, confirm);
        const bounds = this.boundsOf(leader);
        return { bounds: request.withSizes ? { ...bounds, ...this.detailsOf(leader) } : bounds };
      } catch (error) {
        expectFailure(error);
        return { error: toErrorData(error) };
      }
    };
    return { answers: await Promise.all(partitions.map(answer)) };
  }

  /** For a caller on this broker. */
  async boundsIn(term: InEpoch, { confirm }: { confirm: boolean }): Promise<Bounds> {
    return this.boundsOf(await this.leaderOf(term, confirm));
  }

  async seekTime(request: RequestOf<"seekTime">): Promise<ResponseOf<"seekTime">> {
    const { tier, replicas, leaders } = this.parts;
    const leader = await this.leaderOf(request, false);
    // A record that is still on its way to the followers would fall between two ranges.
    if (request.isEnd) await leader.committed(leader.log.endOffset);
    const { log, term, highWatermark } = leader;
    const [wasSettled, latestOffset] = [isSettled(leader), readableEnd(leader)];
    const replica = replicas.get(request);
    if (!replica) throw rpcFailure("not_leader", "Its replica has moved.");
    const seeking = offsetAtTime(tier, term, log, request.timeMs, highWatermark);
    const offset = await replica.reading(log, seeking);
    if (offset !== undefined) return { offset };
    if (!wasSettled || leaders.current(request) !== leader) {
      throw failure("leader_unavailable", "Its new leader cannot tell yet where the log ends.");
    }
    await leader.confirm();
    return { offset: latestOffset };
  }

  private async leaderOf(
    asked: InEpoch & { position?: number },
    confirm: boolean,
  ): Promise<Leader> {
    const { leaders } = this.parts;
    const leader = leaders.current(asked) ?? (await leaders.require(asked));
    if (confirm) await leader.confirm(asked.position);
    return leader;
  }

  private async awaitNews(
    { partitions, waitMs: limitMs = 0, committedOnly }: RequestOf<"bounds">,
    signal: CancelSignal,
  ): Promise<void> {
    const { clock, leaders, tier } = this.parts;
    const watches: { leader: Leader; position: number | undefined; wasSettled: boolean }[] = [];
    for (const asked of partitions) {
      const leader = leaders.current(asked);
      if (!leader) return;
      watches.push({ leader, position: asked.position, wasSettled: isSettled(leader) });
    }
    const hasNews = ({ leader, position = Infinity, wasSettled }: (typeof watches)[number]) =>
      leader.isDeposed ||
      isSettled(leader) !== wasSettled ||
      position < (committedOnly ? stableEnd(leader) : readableEnd(leader)) ||
      position < tier.boundsOf(leader.term).startOffset;
    const notices = watches.map(({ leader }) => leader.changed);
    await waitUntil(() => watches.some(hasNews), notices, { clock, limitMs, signal });
  }

  private detailsOf({ log, term }: Leader): Partial<Bounds> {
    const { tier } = this.parts;
    const { tieredOffset } = tier.boundsOf(term);
    const untiered = log.segments.filter(({ endOffset }) => endOffset > tieredOffset);
    const localBytes = sumBy(log.segments, ({ sizeBytes }) => sizeBytes);
    return {
      sizes: { localBytes, tieredBytes: tier.sizeBytesOf(term) },
      untieredBytes: sumBy(untiered, ({ sizeBytes }) => sizeBytes),
      lastAppendedAtMs: log.state.appendedAtMs || undefined,
    };
  }

  private boundsOf(leader: Leader): Bounds {
    const { tier, clock, space, broker } = this.parts;
    const { log, term, item } = leader;
    const refusal = space.hasRoom ? leader.shortfall : diskFull(broker).message;
    const { startOffset, tieredOffset, compactedOffset, deleteHorizon, emptyRange } =
      tier.boundsOf(term);
    return {
      startOffset,
      tieredOffset,
      compactedOffset,
      deleteHorizon,
      emptyRange,
      epoch: term.epoch,
      localStartOffset: log.openSegment ? log.startOffset : readableEnd(leader),
      coldOffset: coldOffset(log, clock.nowMs()),
      commitOffset: readableEnd(leader),
      stableOffset: stableEnd(leader),
      heldBy: log.state.transactions.open[0]?.attempt.key,
      endOffset: leader.nextOffset,
      settled: isSettled(leader),
      partitionCount: Math.max(
        leader.topic.settings.partitions,
        item.seams?.at(-1)?.partitionCount ?? 0,
      ),
      gaps: item.gaps,
      refusal,
    };
  }
}

/** Until then its predecessor may have committed more than it knows. */
function isSettled({ highWatermark, epochStartOffset, log, item }: Leader): boolean {
  // A lost marker reopens its transaction, which takes the last stable offset back until it is ended again.
  const isReopened = log.lastStableOffset < Math.min(highWatermark, item.gaps.at(-1)?.from ?? 0);
  return !isReopened && highWatermark >= epochStartOffset;
}

function readableEnd({ highWatermark, item }: Leader): number {
  return pastGap(highWatermark, item.gaps);
}

function stableEnd({ log, item }: Leader): number {
  return pastGap(log.lastStableOffset, item.gaps);
}

function pastGap(offset: number, gaps: readonly OffsetRange[]): number {
  return gaps.find(({ from, to }) => from <= offset && offset < to)?.to ?? offset;
}

function coldOffset(log: Log, nowMs: number): number {
  const sealed = log.segments.slice(0, -1);
  return sealed.findLast((one) => nowMs - one.lastAppendedAtMs > COLD_AGE_MS)?.endOffset ?? 0;
}
