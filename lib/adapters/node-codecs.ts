import { createHash, createHmac } from "node:crypto";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import zlib from "node:zlib";
import pLimit from "p-limit";
import { failure } from "#core/protocol/errors.ts";
import { portableCrc32c } from "#core/records/crc32c.ts";
import type { Codecs, Crc32c } from "#core/runtime/codecs.ts";
import { messageOf } from "#core/runtime/errors.ts";
import { loadCompressor } from "./compression/compressors.ts";
import { plainBytes, systemCode } from "./node-values.ts";
import { joinSpentChunks } from "./spent-chunks.ts";

/** Each chunk of output costs a trip through the thread pool. */
const CHUNK_BYTES = 64 * 1024;
/** Streams take turns, so without a bound every bomb in a flood would grow to its limit at once. */
const inflations = pLimit(4);

const deflate = promisify(zlib.gzip);
// With `info`, zlib also says how much input it took. Node's types do not know that.
const inflate = promisify(zlib.gunzip) as unknown as (
  bytes: Uint8Array,
  options: zlib.ZlibOptions & { info: true },
) => Promise<{ buffer: Buffer; engine: zlib.Gunzip }>;

/** Found at run time, so that a bundle holds no binary and runs on any processor. */
function nativeCrc32c(): Crc32c | undefined {
  try {
    return (createRequire(import.meta.url)("@node-rs/crc32") as { crc32c: Crc32c }).crc32c;
  } catch {
    return undefined;
  }
}

function sha256(bytes: Uint8Array): Uint8Array {
  return plainBytes(createHash("sha256").update(bytes).digest());
}

async function gzip(bytes: Uint8Array, level?: number): Promise<Uint8Array> {
  return plainBytes(await deflate(bytes, { level, chunkSize: CHUNK_BYTES }));
}

async function gunzip(bytes: Uint8Array, limitBytes: number): Promise<Uint8Array> {
  const tooLarge = () =>
    failure(
      "too_large",
      `${bytes.length} bytes of gzip unpack to more than the limit of ${limitBytes} bytes. Send less at a time.`,
    );
  const invalid = (reason: string) =>
    failure("invalid_gzip", `The data is not valid gzip: ${reason}. Compress it again.`);

  const maxOutputLength = Math.max(1, limitBytes);
  const options = { info: true, chunkSize: CHUNK_BYTES, maxOutputLength } as const;
  const inflated = inflations(() => inflate(bytes, options));
  const { buffer, engine } = await inflated.catch((error: unknown) => {
    throw systemCode(error) === "ERR_BUFFER_TOO_LARGE" ? tooLarge() : invalid(messageOf(error));
  });
  if (buffer.length > limitBytes) throw tooLarge();
  // zlib passes over what follows the stream, but a browser that read the batch would not.
  if (engine.bytesWritten < bytes.length) throw invalid("other bytes follow its end");
  return plainBytes(buffer);
}

export const nodeCodecs: Codecs = {
  crc32c: nativeCrc32c() ?? portableCrc32c,
  joinSpentChunks,
  sha256,
  hmacSha256: (key, text) => plainBytes(createHmac("sha256", key).update(text).digest()),
  md5: (text) => createHash("md5").update(text).digest("hex"),
  gzip,
  gunzip,
  compressor: loadCompressor,
};
