// File operations that Node leaves half done. They fail with Node's own errors.
import fs from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { promisify } from "node:util";
import { totalBytes } from "../runtime/bytes.ts";
import { plainBytes, systemCode } from "./node-values.ts";

/** Copying this much to or from the page cache is quicker than a trip through the thread pool. */
const DIRECT_BYTES = 128 * 1024;
/** The end of a file that was written this recently is in the page cache. */
const CACHED_MS = 1000;

const readInto = promisify(fs.read);

/** Opening takes microseconds, less than a trip through the thread pool, so only reading goes. */
export async function readRange(
  file: string,
  position: number,
  lengthBytes: number,
): Promise<Uint8Array> {
  const descriptor = fs.openSync(file, "r");
  try {
    const { size, mtimeMs } = fs.fstatSync(descriptor);
    const wanted = Math.max(0, Math.min(lengthBytes, size - position));
    const buffer = Buffer.allocUnsafeSlow(wanted);
    const isCached = size - position <= DIRECT_BYTES && Date.now() - mtimeMs < CACHED_MS;
    let filled = isCached && wanted > 0 ? fs.readSync(descriptor, buffer, 0, wanted, position) : 0;
    while (filled < wanted) {
      const read = await readInto(descriptor, buffer, filled, wanted - filled, position + filled);
      if (read.bytesRead === 0) break;
      filled += read.bytesRead;
    }
    return plainBytes(buffer, filled);
  } finally {
    // Closing is as quick, unless the file was removed meanwhile and its blocks must be freed.
    if (fs.fstatSync(descriptor).nlink > 0) fs.closeSync(descriptor);
    else fs.close(descriptor, () => undefined);
  }
}

export async function writeAll(
  handle: FileHandle,
  position: number,
  chunks: readonly Uint8Array[],
): Promise<void> {
  // A filling disk first takes part of a write, and gives its error only on the next.
  for (let rest = chunks; totalBytes(rest) > 0;) {
    const bytesWritten =
      totalBytes(rest) <= DIRECT_BYTES
        ? fs.writevSync(handle.fd, rest, position)
        : (await handle.writev(rest, position)).bytesWritten;
    position += bytesWritten;
    rest = skipBytes(rest, bytesWritten);
  }
}

function skipBytes(chunks: readonly Uint8Array[], count: number): Uint8Array[] {
  const rest: Uint8Array[] = [];
  for (const chunk of chunks) {
    if (count < chunk.length) rest.push(chunk.subarray(count));
    count = Math.max(0, count - chunk.length);
  }
  return rest;
}

export async function syncEntries(directory: string): Promise<void> {
  const descriptor = fs.openSync(directory, "r");
  try {
    await promisify(fs.fsync)(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!codes.includes(systemCode(error) ?? "")) throw error;
    return undefined;
  };
}
