import { BackgroundTask } from "#core/runtime/background-task.ts";
import { type Cancel, every } from "#core/runtime/clock.ts";
import { expectFailure, hasCode } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { mapConcurrently } from "#core/runtime/tasks.ts";
import type { Log } from "../log/log.ts";
import type { Tier } from "../tiering/tier.ts";
import type { DiskSpace } from "./disk-space.ts";
import {
  type Holding,
  isDue,
  isNearlyFull,
  planEviction,
  sealBytesUnder,
  shortfallBytes,
  type Space,
} from "./tier-policy.ts";
import type { TieredReplica } from "./tier-replica.ts";
import { Uploads } from "./tier-uploads.ts";

const ROUND_INTERVAL_MS = 500;
/** Each finished upload asks for a round, and a round looks at every replica. */
const ROUND_REST_MS = 50;
const EVICTIONS_AT_ONCE = 2;

interface LocalLog extends Holding {
  readonly replica: TieredReplica;
  readonly log: Log;
  readonly tieredOffset: number;
}

/** Keeps a broker's disk flowing into the bucket: leaders seal and upload, and all replicas evict. */
export class TierKeeper {
  private readonly rounds: BackgroundTask;
  private readonly uploads: Uploads;
  private readonly ends = new WeakMap<Log, { endOffset: number; sinceMs: number }>();
  private freeBytes = Infinity;
  private stopTicking: Cancel | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "random" | "logger">,
    private readonly tier: Tier,
    private readonly space: DiskSpace,
    private readonly replicas: () => Iterable<TieredReplica>,
  ) {
    this.rounds = new BackgroundTask(runtime, () => this.round(), { restMs: ROUND_REST_MS });
    this.uploads = new Uploads(runtime, tier, () => this.rounds.request());
  }

  start(): void {
    this.stopTicking = every(this.runtime.clock, ROUND_INTERVAL_MS, () => this.rounds.request());
    this.rounds.request();
  }

  /** Whether bytes are on their way to a bucket that takes them. */
  get isUploading(): boolean {
    return this.uploads.isFlowing;
  }

  requestRound(): void {
    this.rounds.request();
  }

  async stop(): Promise<void> {
    this.stopTicking?.();
    await Promise.all([this.rounds.stop(), this.uploads.stop()]);
  }

  private async round(): Promise<void> {
    const space = await this.measureSpace();
    const nowMs = this.runtime.clock.nowMs();
    const replicas = [...this.replicas()];
    const locals = replicas.flatMap((replica) => this.localLogOf(replica) ?? []);
    const plan = planEviction(locals, shortfallBytes(space), nowMs);
    const sealBytes = sealBytesUnder(space, plan);
    for (const local of locals) this.offerUpload(local, nowMs, sealBytes);
    await mapConcurrently([...plan.offsets], EVICTIONS_AT_ONCE, ([{ replica, log }, offset]) =>
      watched(replica, log, log.evict(offset)),
    );
    if (plan.offsets.size > 0) await this.measureSpace();
    await this.trimIds(replicas);
    // Fast writers could fill the disk between two ticks, though there is plenty to evict.
    if (this.space.hasRoom && isNearlyFull(space) && space.freeBytes < this.freeBytes) {
      this.rounds.request();
    }
    this.freeBytes = space.freeBytes;
  }

  private measureSpace(): Promise<Space> {
    return this.space.measure([...this.replicas()].flatMap(({ log }) => log ?? []));
  }

  private async trimIds(replicas: readonly TieredReplica[]): Promise<void> {
    const holders = replicas.flatMap((replica) =>
      replica.log?.state.idCount ? [{ replica, log: replica.log }] : [],
    );
    for (const { replica, log } of holders) {
      log.ids.forgetBefore(this.timeOn(log) - replica.settings.dedupeWindowMs);
    }
    await mapConcurrently(holders, EVICTIONS_AT_ONCE, ({ replica, log }) =>
      watched(replica, log, log.removeForgottenIds()),
    );
  }

  /** The last append time, and the time that has passed since. A wrong clock here forgets no id. */
  private timeOn(log: Log): number {
    const { endOffset, appendedAtMs } = log.state;
    const nowMs = this.runtime.clock.monotonicMs();
    const seen = this.ends.get(log);
    if (seen?.endOffset === endOffset) return appendedAtMs + nowMs - seen.sinceMs;
    this.ends.set(log, { endOffset, sinceMs: nowMs });
    return appendedAtMs;
  }

  private localLogOf(replica: TieredReplica): LocalLog | undefined {
    const { id, log, settings, heardTieredOffset } = replica;
    if (!log?.openSegment) return undefined;
    const { startOffset, compactedOffset, tieredOffset } = this.tier.boundsOf(id);
    const limitOffset = Math.min(Math.max(tieredOffset, heardTieredOffset), log.highWatermark);
    const tiered = log.segments.filter((segment) => segment.endOffset <= limitOffset);
    const { localRetentionMs } = settings;
    const neededOffset = Math.max(startOffset, settings.maxCompactionLagMs ? compactedOffset : 0);
    return { replica, log, tiered, neededOffset, tieredOffset, localRetentionMs };
  }

  private offerUpload({ replica, log, tieredOffset }: LocalLog, nowMs: number, sealBytes: number) {
    const { leaderEpoch: epoch, settings } = replica;
    const open = log.openSegment;
    if (epoch === undefined || !open) return;
    if (replica.isClosed) sealBytes = 0;
    const untiered = log.segments.filter((segment) => segment.endOffset > tieredOffset);
    // A log's own time may be ahead of the cluster's, and its segments must still age.
    const context = { settings, nowMs: Math.max(nowMs, this.timeOn(log)), sealBytes };
    if (!isDue(untiered, context)) return;
    if (isDue([open], context)) log.seal();
    const { lastStableOffset: stableOffset } = log;
    const ready = untiered.findLast(
      (segment) => segment.endOffset <= stableOffset && (segment !== open || log.isSealed),
    );
    if (ready) this.uploads.offer({ replica, log, epoch, endOffset: ready.endOffset });
  }
}

/** What fails for want of space, or because the log was closed, is left for a later round. */
async function watched(replica: TieredReplica, log: Log, work: Promise<void>) {
  try {
    await work;
  } catch (error) {
    expectFailure(error);
    const isDamage = hasCode(error, "log_damaged", "disk_failed", "sync_failed");
    if (isDamage && replica.log === log) replica.reportDamage(error);
  }
}
