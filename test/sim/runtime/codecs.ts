import { createHash, createHmac } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { crc32c } from "@node-rs/crc32";
import { loadCompressor } from "#adapters/compression/compressors.ts";
import { lz4 } from "#adapters/compression/lz4.ts";
import { snappy } from "#adapters/compression/snappy.ts";
import { failure } from "#core/protocol/errors.ts";
import { BATCH_HEADER_BYTES } from "#core/records/batch-header.ts";
import { codecNameOf, MAX_UNPACKED_BYTES } from "#core/records/compression.ts";
import { joinBytes } from "#core/runtime/bytes.ts";
import type { Codecs, Compressor, CompressorName } from "#core/runtime/codecs.ts";
import { invariant } from "#core/runtime/errors.ts";

const compressors: Partial<Record<CompressorName, Compressor>> = { snappy, lz4 };

/** It takes real time, which a simulation does not wait for. So a test that needs zstd calls this first. */
export async function preloadZstd(): Promise<void> {
  compressors.zstd ??= await loadCompressor("zstd");
}

function compressorOf(name: CompressorName): Compressor {
  invariant(compressors[name], "the test awaited preloadZstd() before its simulation");
  return compressors[name];
}

/** For the checks, which cannot wait. */
export function unpackAtOnce(batch: Uint8Array): Uint8Array {
  const records = batch.subarray(BATCH_HEADER_BYTES);
  const name = codecNameOf(batch);
  if (name === "none") return records;
  if (name === "gzip") return gunzipSync(records);
  return compressorOf(name).unpack(records, MAX_UNPACKED_BYTES);
}

/** Synchronous inside, because the thread pool takes an unpredictable number of turns. */
export const simulatedCodecs: Codecs = {
  crc32c: (bytes, previous) => crc32c(bytes, previous),
  joinSpentChunks: joinBytes,
  sha256: (bytes) => new Uint8Array(createHash("sha256").update(bytes).digest()),
  hmacSha256: (key, text) => new Uint8Array(createHmac("sha256", key).update(text).digest()),
  md5: (text) => createHash("md5").update(text).digest("hex"),
  gzip: async (bytes, level) => new Uint8Array(gzipSync(bytes, { level })),
  compressor: async (name) => compressorOf(name),
  async gunzip(bytes, limitBytes) {
    try {
      return new Uint8Array(gunzipSync(bytes, { maxOutputLength: Math.max(1, limitBytes) }));
    } catch (error) {
      throw (error as { code?: string }).code === "ERR_BUFFER_TOO_LARGE"
        ? failure("too_large", `The gzip data unpacks to more than ${limitBytes} bytes.`)
        : failure("invalid_gzip", "The data is not valid gzip.");
    }
  },
};
