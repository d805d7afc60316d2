/** CRC-32C. Passing the checksum of the bytes before continues it. */
export type Crc32c = (bytes: Uint8Array, previous?: number) => number;

export type CompressorName = "snappy" | "lz4" | "zstd";

/** For a batch's records, in the framing that Kafka's clients use. */
export interface Compressor {
  pack(bytes: Uint8Array): Uint8Array;
  /** Fails with `invalid_batch`, or with `too_large` before it has gone past the limit. */
  unpack(bytes: Uint8Array, limitBytes: number): Uint8Array;
}

/** Byte crunching that each platform does best in its own way. */
export interface Codecs {
  readonly crc32c: Crc32c;
  /** Joins chunks that were read from the network, and may free them: they are not used again. */
  readonly joinSpentChunks: (chunks: readonly Uint8Array[]) => Uint8Array;
  sha256(bytes: Uint8Array): Uint8Array;
  hmacSha256(key: string, text: string): Uint8Array;
  /** In hexadecimal. Only because SQS's event has one. */
  md5(text: string): string;
  /** Level 1 is the quickest, and 6 the default. */
  gzip(bytes: Uint8Array, level?: number): Promise<Uint8Array>;
  /**
   * Fails with `invalid_gzip`, or with `too_large` as soon as the output would pass the limit,
   * so that a bomb is never unpacked.
   */
  gunzip(bytes: Uint8Array, limitBytes: number): Promise<Uint8Array>;
  /** Loads it at the first call. */
  readonly compressor: (name: CompressorName) => Promise<Compressor>;
}
