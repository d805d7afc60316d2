// Where objects live in the bucket, and how those beside the segments are framed.
// docs/formats.md describes them.
import { decodeChecked, framedJson, unframed } from "../log/checked-file.ts";
import type { PartitionId } from "../protocol/state.ts";
import { BUCKET_PAGE_KEYS, type ByteRange } from "../runtime/bucket.ts";
import { totalBytes } from "../runtime/bytes.ts";
import { hasCode, MillraceError } from "../runtime/errors.ts";
import { randomId } from "../runtime/random.ts";
import type { Runtime } from "../runtime/runtime.ts";

export type TierRuntime = Pick<
  Runtime,
  "clock" | "random" | "codecs" | "logger" | "table" | "bucket"
>;

/** One partition's objects. Each is known by a name: its key without the partition's prefix. */
export class Objects {
  private readonly prefix: string;

  constructor(
    private readonly runtime: Pick<Runtime, "random" | "codecs" | "bucket">,
    { topicId, partition }: PartitionId,
  ) {
    this.prefix = `topics/${topicId}/${partition}/`;
  }

  keyOf(name: string): string {
    return this.prefix + name;
  }

  /** A name that was never used, yet without its ending. The ordinal is only for people. */
  newStem(generation: number, ordinal: number): string {
    return `${generation}/${String(ordinal).padStart(16, "0")}-${randomId(this.runtime.random)}`;
  }

  put(name: string, sizeBytes: number, chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>) {
    return this.runtime.bucket.put(this.keyOf(name), { sizeBytes, chunks });
  }

  putPieces(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    return this.put(name, totalBytes(pieces), pieces);
  }

  putJson(name: string, value: object): Promise<void> {
    return this.putPieces(name, framedJson(JSON.stringify(value), this.runtime.codecs.crc32c));
  }

  async get(name: string, range?: ByteRange): Promise<Uint8Array> {
    try {
      return await this.runtime.bucket.get(this.keyOf(name), range);
    } catch (error) {
      throw hasCode(error, "object_not_found") ? this.harm("missing", name) : error;
    }
  }

  getPayload(name: string): Promise<Uint8Array> {
    return this.getChecked(name, unframed);
  }

  getJson<T>(name: string): Promise<T> {
    return this.getChecked(name, decodeChecked<T>);
  }

  /** Every name, a page at a time. */
  async *list(): AsyncGenerator<string[]> {
    const { bucket } = this.runtime;
    let keys = await bucket.list(this.prefix);
    for (; keys.length > 0; keys = await bucket.list(this.prefix, keys.at(-1))) {
      yield keys.map((key) => key.slice(this.prefix.length));
    }
  }

  async delete(names: readonly string[]): Promise<void> {
    for (let start = 0; start < names.length; start += BUCKET_PAGE_KEYS) {
      const page = names.slice(start, start + BUCKET_PAGE_KEYS);
      await this.runtime.bucket.delete(page.map((name) => this.keyOf(name)));
    }
  }

  harm(kind: "missing" | "corrupt", name: string): MillraceError {
    const key = this.keyOf(name);
    return new MillraceError(
      `object_${kind}`,
      `The bucket's object ${key} is ${kind}. Restore it from a backup or an earlier version.`,
      { details: { key } },
    );
  }

  private async getChecked<T>(name: string, decode: typeof decodeChecked<T>): Promise<T> {
    const what = `The object ${this.keyOf(name)}`;
    const value = decode(what, await this.get(name), this.runtime.codecs.crc32c);
    if (value === undefined) throw this.harm("corrupt", name);
    return value;
  }
}

/** `NaN` for a name that Millrace did not make. */
export function generationOf(name: string): number {
  return Number(/^(\d+)\//.exec(name)?.[1]);
}
