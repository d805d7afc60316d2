import { failure } from "#core/protocol/errors.ts";
import type { Topic, TopicDescription } from "#core/protocol/topics.ts";
import { dueTimeMs } from "#core/records/due.ts";
import { type RecordFields, recordSizeBytes } from "#core/records/record.ts";
import type { Deadline } from "#core/runtime/clock.ts";
import { range } from "#core/runtime/collections.ts";
import type { MillraceError } from "#core/runtime/errors.ts";
import { quote } from "#core/runtime/quote.ts";
import type { ApiClient } from "../connection/api-client.ts";
import type { Platform } from "../options.ts";
import { BufferPool } from "./buffer-pool.ts";
import { Dispatcher, type DispatcherEvents } from "./dispatcher.ts";
import { routeOf } from "./open-batch.ts";
import { Packer } from "./packer.ts";
import { PartitionQueue, type QueueOwner } from "./partition-queue.ts";
import type { Receipt } from "./receipt.ts";
import { type EncodedRecord, invalidRecord, type Pin } from "./record-encoder.ts";

/** Routes records to the queues of one topic, as it is under one id. */
export class TopicWriter implements QueueOwner {
  readonly platform: Platform;
  readonly buffers: BufferPool;
  heldBytes = 0;
  private readonly dispatcher: Dispatcher;
  private readonly packer: Packer;
  private queues: readonly PartitionQueue[];
  /** Where the last keyless record went. */
  private keylessPartition: number;

  constructor(
    private readonly api: ApiClient,
    topic: TopicDescription,
    private readonly owner: DispatcherEvents & { readonly latestSerial: number },
  ) {
    this.platform = api.platform;
    this.buffers = new BufferPool(api.settings.bufferBytes);
    this.packer = new Packer(api.platform.codecs, api.settings.compression);
    this.dispatcher = new Dispatcher(api, topic, owner, this.buffers);
    this.queues = range(topic.partitions).map(
      (partition) => new PartitionQueue(partition, topic.partitions, this),
    );
    this.keylessPartition = Math.floor(this.platform.random.fraction() * topic.partitions);
  }

  get topicId(): string {
    return this.dispatcher.topic.id;
  }

  get latestSerial(): number {
    return this.owner.latestSerial;
  }

  pack(plain: Uint8Array): Promise<Uint8Array> | undefined {
    return this.packer.pack(plain, this.dispatcher.topic.compression);
  }

  newDeadline(): Deadline {
    return this.api.awake.deadline(this.api.settings.retryForMs);
  }

  held(changeBytes: number): void {
    this.heldBytes += changeBytes;
  }

  wake(queue: PartitionQueue): void {
    this.dispatcher.add(queue);
  }

  /** Its owner has more records, and is to be asked for them in the next turn. */
  expectMore(): void {
    this.dispatcher.expectMore();
  }

  /** Takes a description, unless it is of another topic. */
  adopt(topic: TopicDescription): boolean {
    const { queues, dispatcher } = this;
    if (topic.id !== this.topicId) return false;
    // It comes from a broker that has yet to hear of a growth.
    if (topic.partitions < queues.length) return true;
    dispatcher.topic = topic;
    if (topic.partitions === queues.length) return true;
    this.queues = range(topic.partitions).map(
      (partition) =>
        new PartitionQueue(partition, topic.partitions, this, queues[partition % queues.length]),
    );
    dispatcher.wake();
    return true;
  }

  /** Throws if the record cannot be taken. */
  append({ fields, pin: named }: EncodedRecord, receipt: Receipt): void {
    const { topic } = this.dispatcher;
    const sizeBytes = recordSizeBytes(fields);
    if (sizeBytes > topic.maxRecordBytes) {
      throw failure(
        "too_large",
        `A record has ${sizeBytes} bytes, and the limit of topic ${topic.name} is ${topic.maxRecordBytes}. Split it, or store it elsewhere and send a reference.`,
      );
    }
    if (fields.reservedHeaders.length > 0)
      checkDelay(fields, topic, this.api.platform.clock.nowMs());
    if (topic.compact && fields.key.isNull) {
      throw invalidRecord(`Topic ${topic.name} is compacted, so every record needs a key.`);
    }
    const pin = named && this.checked(named);
    if (
      topic.compact &&
      pin !== undefined &&
      pin !== routeOf(fields, undefined, topic.partitions)
    ) {
      throw invalidRecord(
        `Topic ${topic.name} is compacted, so in partition ${pin} this key would get a second value. Leave the partition out.`,
      );
    }
    const partition = routeOf(fields, pin, this.queues.length) ?? this.nextKeylessPartition();
    const queue = this.queues[partition];
    if (!queue) throw this.noSuchPartition(pin);
    queue.append(fields, sizeBytes, receipt, pin);
  }

  /** Called before a new call is numbered, so that the call does not share in these failures. */
  failExpired(): void {
    this.dispatcher.failExpired();
  }

  /** Fails every record that has no outcome yet. */
  abandon(error: MillraceError): void {
    for (const queue of this.queues) queue.abandon(error);
    this.dispatcher.wake();
  }

  private checked({ partition, wasRead }: Pin): number {
    if (wasRead || (typeof partition === "number" && this.queues[partition])) return partition;
    // The topic may have grown.
    this.owner.doubted();
    throw this.noSuchPartition(partition);
  }

  private noSuchPartition(partition: unknown): MillraceError {
    const last = this.queues.length - 1;
    const given = typeof partition === "string" ? quote(partition) : String(partition);
    return invalidRecord(`A partition must be a number from 0 to ${last}, not ${given}.`);
  }

  /** In turn, so that a group's members share even a few jobs. A sick partition misses its turn. */
  private nextKeylessPartition(): number {
    const { keylessInZone } = this.api.settings;
    const next = (keylessInZone ? this.nextWell(true) : undefined) ?? this.nextWell(false);
    return (this.keylessPartition = next ?? (this.keylessPartition + 1) % this.queues.length);
  }

  private nextWell(mustBeNear: boolean): number | undefined {
    const { queues, keylessPartition: last } = this;
    const { status } = this.dispatcher.topic;
    for (let step = 1; step <= queues.length; step++) {
      const partition = (last + step) % queues.length;
      const isWell = !status[partition]?.offline && queues[partition]?.sequencer.failures === 0;
      if (isWell && (!mustBeNear || this.api.endpoints.isNear(status[partition]?.leaderUrl))) {
        return partition;
      }
    }
    return undefined;
  }
}

function checkDelay(fields: RecordFields, { name, retentionMs }: Topic, nowMs: number): void {
  const delayMs = Math.round(dueTimeMs(fields, nowMs) - nowMs);
  if (retentionMs === null || delayMs < retentionMs) return;
  throw invalidRecord(
    `A record is due in ${delayMs} ms, and topic ${name} keeps it for only ${retentionMs}. Shorten the delay, or lengthen the retention.`,
  );
}
