import { MAX_WAIT_MS } from "../protocol/limits.ts";
import { every, sleep, within } from "../runtime/clock.ts";
import { sumBy } from "../runtime/collections.ts";
import { expectFailure, hasCode } from "../runtime/errors.ts";
import type { Links } from "./discovery.ts";
import { processingTimeout } from "./failures.ts";
import type { GroupSettings } from "./group-options.ts";
import { BRIEF_WAIT_MS, Membership, type Polled } from "./membership.ts";
import { TransactionDraft } from "./transaction.ts";
import { Transformer, type TransformHandler } from "./transformer.ts";

/** What one entry of `offsets` adds to a request beside its topic's name, at most. */
const OFFSET_BYTES = 64;

/**
 * A transactional member: one poll, one transaction, and again. Every poll starts from the committed
 * offsets, so whatever became of a transaction, the next has exactly the input that is left.
 */
export class TransformRun {
  private readonly membership: Membership;
  private readonly transformer: Transformer;
  private readonly stopping = new AbortController();

  constructor(
    private readonly links: Links,
    private readonly settings: GroupSettings,
    handler: TransformHandler,
  ) {
    this.membership = new Membership(links, settings);
    this.transformer = new Transformer(links.caller.platform, settings, handler);
  }

  /** Lets the transaction in hand finish. */
  readonly stop = (): void => this.stopping.abort();

  async run(): Promise<void> {
    const { signal } = this.stopping;
    const { maxRecords, keepPartitions } = this.settings;
    let session: string | undefined;
    let hasFailed = false;
    try {
      let polled = await this.membership.join({ transactional: true, maxRecords }, signal);
      for (let refusals = 0, pausedCount = 0; ;) {
        ({ session } = polled);
        if (signal.aborted) return;
        const isCommitted = await this.transact(polled, refusals);
        refusals = isCommitted ? 0 : refusals + 1;
        const isAtEnd = polled.lag === 0 && polled.state !== "waiting" && pausedCount === 0;
        const { pause, forMs } = this.transformer.waiting(polled.assigned);
        const stopsAtEnd = this.settings.until === "end";
        if (stopsAtEnd && isAtEnd && polled.chunks.length === 0 && isCommitted) return;
        const waitMs = Math.min(forMs, stopsAtEnd ? BRIEF_WAIT_MS : MAX_WAIT_MS);
        pausedCount = pause.length;
        polled = await this.membership.poll({ session, pause, waitMs, maxRecords }, { signal });
      }
    } catch (error) {
      hasFailed = !(signal.aborted && hasCode(error, "aborted"));
      if (hasFailed) throw error;
    } finally {
      if (session && (hasFailed || !keepPartitions))
        await this.membership.leave(session, hasFailed);
    }
  }

  /** Gives `false` if the group refused it, because a partition has moved or was sought. */
  private async transact(polled: Polled, refusals: number): Promise<boolean> {
    const { chunks, gaps = [], session } = polled;
    if (chunks.length + gaps.length === 0) return true;
    const { caller } = this.links;
    const { clock } = caller.platform;
    const working = new AbortController();
    const stopBeating = every(clock, this.membership.heartbeatIntervalMs, () => {
      // The transaction is what finds out whether the partitions are still this member's.
      this.membership.heartbeat(session, working.signal).catch(expectFailure);
    });
    try {
      for (const gap of gaps) this.settings.onGap?.(gap);
      const refusal = await this.commit(polled);
      if (refusal)
        await sleep(clock, caller.retryDelayMs(refusal, refusals + 1), this.stopping.signal);
      return !refusal;
    } finally {
      stopBeating();
      working.abort();
    }
  }

  private async commit({ chunks, cursor }: Polled) {
    const { caller } = this.links;
    const { group, processingTimeoutMs } = this.settings;
    const offsetsBytes = sumBy(chunks, ({ topic }) => topic.length + OFFSET_BYTES);
    const draft = new TransactionDraft(1024 + cursor.length + offsetsBytes);
    const filling = this.transformer.fill(draft, chunks).then((offsets) => ({ offsets }));
    const filled = await within(caller.platform.clock, processingTimeoutMs, filling);
    if (!filled) throw processingTimeout("A batch", processingTimeoutMs);
    if (filled.offsets?.length === 0) return undefined;
    try {
      await draft.commit(caller, { consumed: { group, cursor, ...filled } });
      return undefined;
    } catch (error) {
      expectFailure(error);
      if (error.details.status === 409 && error.code !== "member_fenced") return error;
      throw error;
    }
  }
}
