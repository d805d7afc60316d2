import type { Place } from "#core/protocol/cursor.ts";
import type { PartitionId } from "#core/protocol/state.ts";
import { FIRST_TURN, pass } from "./frontier.ts";
import type {
  Backlog,
  Block,
  Contested,
  DeadLetterLedger,
  Entry,
  Line,
  Pending,
  Redrive,
  Source,
  Status,
  Summary,
} from "./model.ts";
import { TrackedMap } from "./tracked-map.ts";

/** Of pending records, of backlogs, and of blocks of delayed records. */
export const STATE_LIMIT = 100_000;
/** The backlogs share this many entries in memory. */
const ENTRY_BUDGET = 100_000;
const ENTRIES_PER_BACKLOG = { least: 4, most: 256 };

/** A subscription's state, and how records move through their keys' lines. It does no I/O. */
export class WorkQueue {
  readonly sources = new TrackedMap<Source>();
  readonly pending = new TrackedMap<Pending>();
  readonly backlogs = new TrackedMap<Backlog>();
  readonly blocks = new TrackedMap<Block>();
  readonly contested = new TrackedMap<Contested>();
  /** It has one at most, with the id 0. */
  readonly ledgers = new TrackedMap<DeadLetterLedger & { readonly id: 0 }>();

  readonly lines = new Map<number, Line>();
  /** In the order in which to hand them out. */
  readonly ready = new Set<Pending>();
  /** Ready too, but found to have no body. */
  readonly unloaded = new Set<Pending>();
  /** Leased, or in their backoff. */
  readonly timed = new Set<Pending>();
  readonly dying = new Set<Pending>();
  /** Backlogs whose turn has come, and whose next record must first be found in the log. */
  readonly starved = new Set<Backlog>();
  /** When to look at `timed` again. */
  nextTimeoutMs = Infinity;

  constructor(readonly summary: Summary = { nextId: 1, forgottenBelowId: 0, redrivingCount: 0 }) {}

  get isFull(): boolean {
    return Math.max(this.pending.size, this.backlogs.size, this.blocks.size) >= STATE_LIMIT;
  }

  get entriesPerBacklog(): number {
    const share = Math.floor(ENTRY_BUDGET / this.backlogs.size);
    return Math.min(Math.max(share, ENTRIES_PER_BACKLOG.least), ENTRIES_PER_BACKLOG.most);
  }

  newId(): number {
    return this.summary.nextId++;
  }

  addSource(origin: PartitionId & { topic: string }, place: Place, redrive?: Redrive): Source {
    const { topic, topicId, partition } = origin;
    const { offset, excusedBelow, compactedBelow } = place;
    const [frontier, marks] = [
      { offset, due: FIRST_TURN },
      { excusedBelow, compactedBelow },
    ];
    return this.sources.add({
      id: this.newId(),
      topic,
      topicId,
      partition,
      frontier,
      marks,
      redrive,
    });
  }

  /** Forgets all its records. Their receipts become stale. */
  dropSources(sources: ReadonlySet<Source>): void {
    const ofThese = <Item extends { source: Source }>(items: Iterable<Item>) =>
      [...items].filter(({ source }) => sources.has(source));
    for (const block of ofThese(this.blocks.values())) this.blocks.delete(block);
    const backlogs = ofThese(this.backlogs.values());
    for (const backlog of backlogs) this.dropBacklog(backlog);
    const pending = ofThese(this.pending.values());
    for (const record of pending) this.finish(record);
    if (pending.length > 0) this.summary.forgottenBelowId = this.summary.nextId;
    for (const { key } of backlogs) this.promote(key);
    for (const source of sources) this.sources.delete(source);
  }

  /** The record's turn has come in its source. It becomes pending, or waits behind its key. */
  join(source: Source, entry: Entry): void {
    const line = this.lines.get(entry.key);
    // ▲ One record of a key is out at a time.
    if (line) this.addToBacklog(line, source, entry);
    else this.admit(source, entry);
    pass(source.frontier, entry);
    this.sources.touch(source);
  }

  setStatus(record: Pending, status: Status, untilMs = 0): void {
    this.unlist(record);
    record.status = status;
    record.untilMs = untilMs;
    this.list(record);
    this.pending.touch(record);
  }

  /** It is settled for good, and the next record of its key takes its place. */
  finish(record: Pending): void {
    this.unlist(record);
    this.pending.delete(record);
    const line = this.lines.get(record.key);
    if (!line) return;
    line.head = undefined;
    this.promote(record.key);
  }

  /** Takes in the next records of a backlog, and that `goneCount` of the rest no longer exist. */
  refill(
    backlog: Backlog,
    entries: readonly Entry[],
    unreadOffset: number,
    goneCount: number,
  ): void {
    if (this.backlogs.get(backlog.id) !== backlog) return;
    backlog.next.push(...entries);
    backlog.unreadOffset = unreadOffset;
    // An uncompacted copy can show more records than were counted.
    const leastCount = backlog.next.length + Number(unreadOffset < Infinity);
    backlog.count = Math.max(leastCount, backlog.count - goneCount);
    this.backlogs.touch(backlog);
    if (backlog.count === 0) this.dropBacklog(backlog);
    this.promote(backlog.key);
  }

  /** Derives the lines and the lists from what was stored. */
  index(): void {
    for (const record of this.pending.values()) {
      this.list(record);
      if (record.key !== 0) this.lines.set(record.key, { head: record, backlogs: [] });
    }
    for (const backlog of this.backlogs.values()) {
      const line = this.lines.get(backlog.key) ?? { head: undefined, backlogs: [] };
      this.lines.set(backlog.key, line);
      line.backlogs.push(backlog);
    }
    for (const key of this.lines.keys()) this.promote(key);
  }

  private admit(source: Source, { offset, key, dueMs, appendedAtMs, body }: Entry): void {
    const record = this.pending.add({
      id: this.newId(),
      source,
      offset,
      key,
      sinceMs: source.redrive?.atMs ?? Math.max(dueMs, appendedAtMs),
      status: "ready",
      untilMs: 0,
      attempts: 0,
      deliveryNumber: 0,
      deliveryEpoch: 0,
      eventId: 0,
      error: undefined,
      body,
    });
    this.ready.add(record);
    if (key === 0) return;
    const line = this.lines.get(key);
    if (line) line.head = record;
    else this.lines.set(key, { head: record, backlogs: [] });
  }

  private addToBacklog(line: Line, source: Source, entry: Entry): void {
    const backlog =
      line.backlogs.find((one) => one.source === source) ??
      this.addBacklog(line, source, entry.key);
    const { next, count } = backlog;
    if (next.length === count && count < this.entriesPerBacklog) next.push(entry);
    else backlog.unreadOffset = Math.min(backlog.unreadOffset, entry.offset);
    backlog.count++;
    backlog.endOffset = Math.max(backlog.endOffset, entry.offset + 1);
    this.backlogs.touch(backlog);
  }

  private addBacklog(line: Line, source: Source, key: number): Backlog {
    const frontier = { ...source.frontier };
    const empty = { count: 0, endOffset: 0, next: [], unreadOffset: Infinity };
    const backlog = this.backlogs.add({ id: this.newId(), source, key, frontier, ...empty });
    line.backlogs.push(backlog);
    return backlog;
  }

  private dropBacklog(backlog: Backlog): void {
    const backlogs = this.lines.get(backlog.key)?.backlogs;
    backlogs?.splice(backlogs.indexOf(backlog), 1);
    this.starved.delete(backlog);
    this.backlogs.delete(backlog);
  }

  /** Gives a line that has no pending record its next one. */
  private promote(key: number): void {
    const line = this.lines.get(key);
    if (!line || line.head) return;
    // ▲ The oldest backlog is that of a partition's parent, whose records come first.
    const [backlog] = line.backlogs;
    if (!backlog) return void this.lines.delete(key);
    const entry = backlog.next.shift();
    if (!entry) return void this.starved.add(backlog);
    this.starved.delete(backlog);
    pass(backlog.frontier, entry);
    if (--backlog.count === 0) this.dropBacklog(backlog);
    else this.backlogs.touch(backlog);
    this.admit(backlog.source, entry);
  }

  private list(record: Pending): void {
    const list = this.listOf(record);
    list.add(record);
    if (list === this.timed) this.nextTimeoutMs = Math.min(this.nextTimeoutMs, record.untilMs);
  }

  private unlist(record: Pending): void {
    if (!this.listOf(record).delete(record)) this.unloaded.delete(record);
  }

  private listOf({ status }: Pending): Set<Pending> {
    if (status === "ready" || status === "lapsed") return this.ready;
    return status === "dying" ? this.dying : this.timed;
  }
}
