const FIRST_LIMIT = 5;
const STEP_MS = 250;
/** After a refusal the limit rises by a tenth at a step, and doubles again only after this long. */
const CAUTION_MS = 10_000;
/** The pause doubles for as long as nothing gets through. */
const PAUSE = { firstMs: 100, mostMs: 5000 };

/** How many invocations a subscription may have open. Times are monotonic, and come as arguments. */
export class ConcurrencyLimit {
  private limit = FIRST_LIMIT;
  private risesAtMs = -Infinity;
  private resumesAtMs = -Infinity;
  private refusedAtMs = -Infinity;
  private pauseCount = 0;

  at(nowMs: number, most: number): number {
    return nowMs < this.resumesAtMs ? 0 : Math.min(this.limit, most);
  }

  /**
   * Records are waiting for a place. Gives how long until that may bring one. It rises with time
   * and not with answers, since a slow function needs concurrency most.
   */
  press(nowMs: number, most: number): number {
    if (nowMs < this.resumesAtMs) return this.resumesAtMs - nowMs;
    if (this.limit >= most) return Infinity;
    if (nowMs < this.risesAtMs) return this.risesAtMs - nowMs;
    const factor = nowMs - this.refusedAtMs < CAUTION_MS ? 1.1 : 2;
    this.limit = Math.min(most, Math.ceil(this.limit * factor));
    this.risesAtMs = nowMs + STEP_MS;
    return 0;
  }

  /** Lambda would not run one more, beside so many others. */
  refused(nowMs: number, othersCount: number): void {
    this.limit = Math.max(1, Math.min(this.limit, othersCount));
    this.refusedAtMs = nowMs;
    if (othersCount === 0) {
      this.resumesAtMs = nowMs + Math.min(PAUSE.mostMs, PAUSE.firstMs * 2 ** this.pauseCount++);
    }
    this.risesAtMs = Math.max(nowMs, this.resumesAtMs) + STEP_MS;
  }

  ran(): void {
    this.pauseCount = 0;
  }
}
