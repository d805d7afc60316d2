import { KIB } from "#core/protocol/limits.ts";
import type { Compression } from "#core/protocol/topics.ts";
import { attributesOf, HAS_DEDUPE_IDS } from "#core/records/batch-header.ts";
import { compressBatch } from "#core/records/compression.ts";
import type { Platform, Settings } from "../options.ts";

/** Below this, a batch's bytes cost less than its request. */
const LEAST_BYTES = 2 * KIB;
/** A batch that keeps more of its size is not worth the time of every reader. */
const MOST_SHARE = 0.85;
/** After such a batch, so many go as they are. */
const SKIPPED_BATCHES = 64;
const QUICKEST_LEVEL = 1;

/** Decides which of one topic's batches the client compresses. */
export class Packer {
  private skipCount = 0;

  constructor(
    private readonly codecs: Platform["codecs"],
    private readonly setting: Settings["compression"],
  ) {}

  /** Gives nothing if the batch goes as it is. Brokers apply a topic's other codecs. */
  pack(plain: Uint8Array, ofTopic: Compression): Promise<Uint8Array> | undefined {
    // A leader would only have to unpack a batch with ids.
    if (attributesOf(plain) & HAS_DEDUPE_IDS) return undefined;
    if (ofTopic === "gzip") return compressBatch(plain, this.codecs, "gzip");
    if (ofTopic !== "none" || this.setting === "none" || plain.length < LEAST_BYTES)
      return undefined;
    return this.skipCount-- > 0 ? undefined : this.packIfItPays(plain);
  }

  private async packIfItPays(plain: Uint8Array): Promise<Uint8Array> {
    const gzip = (bytes: Uint8Array) => this.codecs.gzip(bytes, QUICKEST_LEVEL);
    const packed = await compressBatch(plain, { gzip }, "gzip");
    if (packed.length <= MOST_SHARE * plain.length) return packed;
    this.skipCount = SKIPPED_BATCHES;
    return plain;
  }
}
