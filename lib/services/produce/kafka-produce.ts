import type { MetadataCache } from "#cluster/metadata/metadata-cache.ts";
import type { CallContext, Handlers, RequestOf } from "#cluster/rpc/messages.ts";
import { failure } from "#core/protocol/errors.ts";
import { MAX_DECOMPRESSED_BYTES } from "#core/protocol/limits.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import { addAttributes, editHeader, FROM_KAFKA, setChecksum } from "#core/records/batch-header.ts";
import { BatchValidator } from "#core/records/batch-validator.ts";
import { compressBatch } from "#core/records/compression.ts";
import { hasCode } from "#core/runtime/errors.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { TurnQueue } from "#core/runtime/turn-queue.ts";
import { Admission } from "./admission.ts";

/** A batch that its topic takes, as it will be stored. */
export interface CheckedBatch {
  readonly topic: TopicItem;
  readonly partition: number;
  readonly bytes: Uint8Array;
  readonly admission: Admission;
}

export type AppendOptions = Pick<RequestOf<"append">, "sender" | "joinsTransaction">;

/** Of each batch. A client splits one that is too large, where it could not split a request. */
const LIMITS = { maxRecords: Infinity, maxUnpackedBytes: MAX_DECOMPRESSED_BYTES };
/** One request can hold thousands of batches that each unpack to the limit. */
const CHECK_SHARE = { durationMs: 10 };

/** Takes the batches of Kafka's clients, which route them to the leader and retry by themselves. */
export class KafkaProduce {
  private readonly turns: TurnQueue;

  /** `appendHere` is this broker's own end of the call. */
  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs">,
    private readonly cache: Pick<MetadataCache, "topicById">,
    private readonly appendHere: Handlers["append"],
  ) {
    this.turns = new TurnQueue(runtime.clock, CHECK_SHARE);
  }

  /** It may change the batch in place. */
  async check(topic: TopicItem, partition: number, batch: Uint8Array): Promise<CheckedBatch> {
    const { codecs } = this.runtime;
    if (batch.length > MAX_DECOMPRESSED_BYTES) {
      throw failure(
        "too_large",
        `The batch has ${batch.length} bytes, and the limit is ${MAX_DECOMPRESSED_BYTES}. Lower batch.size.`,
      );
    }
    await this.turns.awaitTurn();
    const validator = new BatchValidator(codecs, LIMITS, "kafka");
    await validator.validate(partition, batch);
    const batches = new Map([[partition, batch]]);
    const admission = new Admission(this.runtime, { census: validator.census, batches });
    await checkRules(admission, topic);
    editHeader(batch, () => addAttributes(batch, FROM_KAFKA));
    const bytes = await compressBatch(batch, codecs, topic.settings.compression);
    if (bytes !== batch) setChecksum(bytes, codecs.crc32c);
    return { topic, partition, bytes, admission };
  }

  /** Gives the batch's offset once it is committed. */
  async append(
    { topic, partition, bytes, admission }: CheckedBatch,
    options: AppendOptions,
    call: CallContext,
  ): Promise<number> {
    for (;;) {
      const request = { topicId: topic.id, partition, epoch: 0, topicVersion: topic.version };
      try {
        return (await this.appendHere({ batches: [bytes], ...request, ...options }, call))
          .baseOffset;
      } catch (error) {
        const newer = hasCode(error, "stale_topic") ? this.cache.topicById(topic.id) : undefined;
        if (!newer || newer.version === topic.version) throw error;
        await checkRules(admission, (topic = newer));
      }
    }
  }
}

async function checkRules(admission: Admission, { settings }: TopicItem): Promise<void> {
  const refusal = await admission.refusal(settings);
  if (refusal) throw refusal;
}
