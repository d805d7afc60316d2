// One of the journal's two files. docs/formats.md has the layout.
import { KIB } from "#core/protocol/limits.ts";
import {
  isZero,
  joinBytes,
  NO_BYTES,
  setUint32At,
  totalBytes,
  transientBytes,
  uint32At,
} from "#core/runtime/bytes.ts";
import type { Crc32c } from "#core/runtime/codecs.ts";
import { groupBy, range } from "#core/runtime/collections.ts";
import type { DiskFile } from "#core/runtime/disk.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { FRAME_PREFIX_BYTES, frameInPlace, SECTOR_BYTES, unframed } from "./checked-file.ts";

export const JOURNAL_PATHS = ["journal-0", "journal-1"] as const;

/** Where each field of a sector starts. All are 32 bits. */
const FIELD = {
  generation: FRAME_PREFIX_BYTES,
  firstSector: FRAME_PREFIX_BYTES + 4,
  recordBytes: FRAME_PREFIX_BYTES + 8,
};
const DATA_START = FRAME_PREFIX_BYTES + 12;
const DATA_BYTES = SECTOR_BYTES - DATA_START;
const GROWTH_BYTES = { least: 16 * KIB, most: 512 * KIB };

/**
 * Holds records, each the bytes of one write, and is used again and again. Writing over bytes that
 * exist spares each sync a commit of the file system's own journal.
 */
export class JournalFile {
  private generation = 0;
  private usedBytes = 0;
  private filledBytes = 0;
  /** Up to here it may hold the bytes of records, valid or void. */
  private writtenBytes = 0;
  private lastWrite: Promise<void> | undefined;

  constructor(
    private readonly file: DiskFile,
    private readonly crc32c: Crc32c,
    private readonly limitBytes: () => number,
  ) {}

  fits(record: Uint8Array): boolean {
    return this.usedBytes + sectorCountOf(record.length) * SECTOR_BYTES <= this.limitBytes();
  }

  /** Resolves once the record is durable. After a failure, only `reset` may follow. */
  async append(record: Uint8Array): Promise<void> {
    const position = this.usedBytes;
    const chunks = [this.sectorsOf(record)];
    this.usedBytes += totalBytes(chunks);
    this.writtenBytes = Math.max(this.writtenBytes, this.usedBytes);
    if (this.usedBytes > this.filledBytes && record.length > 0) {
      const stepBytes = Math.min(Math.max(this.filledBytes, GROWTH_BYTES.least), GROWTH_BYTES.most);
      const roomBytes = this.limitBytes() - this.usedBytes;
      chunks.push(new Uint8Array(Math.min(stepBytes, roomBytes - (roomBytes % SECTOR_BYTES))));
    }
    await (this.lastWrite = this.file.write(position, chunks));
    this.filledBytes = Math.max(this.filledBytes, position + totalBytes(chunks));
  }

  /** Resolves once no write is under way. */
  async idle(): Promise<void> {
    await this.lastWrite?.catch(expectFailure);
  }

  /** Voids every record, with one sector that names a new generation. */
  reset(): Promise<void> {
    this.generation++;
    this.usedBytes = 0;
    return this.append(NO_BYTES);
  }

  get isBlank(): boolean {
    return this.writtenBytes <= SECTOR_BYTES;
  }

  /** Overwrites the void records. Only a `reset` may come before, or the holes would be damage. */
  async wipe(): Promise<void> {
    await this.file.write(SECTOR_BYTES, [new Uint8Array(this.writtenBytes - SECTOR_BYTES)]);
    this.writtenBytes = SECTOR_BYTES;
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private sectorsOf(record: Uint8Array): Uint8Array {
    const sectors = transientBytes(sectorCountOf(record.length) * SECTOR_BYTES);
    for (let index = 0; index * SECTOR_BYTES < sectors.length; index++) {
      const sector = sectors.subarray(index * SECTOR_BYTES, (index + 1) * SECTOR_BYTES);
      setUint32At(sector, FIELD.generation, this.generation);
      setUint32At(sector, FIELD.firstSector, this.usedBytes / SECTOR_BYTES);
      setUint32At(sector, FIELD.recordBytes, record.length);
      sector.set(record.subarray(index * DATA_BYTES, (index + 1) * DATA_BYTES), DATA_START);
      frameInPlace(sector, this.crc32c);
    }
    return sectors;
  }
}

export interface JournalContents {
  readonly records: readonly Uint8Array[];
  /** What lies beyond is of no use. */
  readonly usedBytes: number;
  /** A record that was acknowledged may be missing. */
  readonly isDamaged: boolean;
}

/**
 * A power cut leaves each sector old or new, and every sector has a checksum. So a last record that
 * lacks sectors was never acknowledged, and anything else that is wrong is damage.
 */
export function readJournalFile(bytes: Uint8Array, crc32c: Crc32c): JournalContents {
  const sectors = range(Math.floor(bytes.length / SECTOR_BYTES)).map((index) =>
    bytes.subarray(index * SECTOR_BYTES, (index + 1) * SECTOR_BYTES),
  );
  const isSound = (sector: Uint8Array) => unframed("The journal", sector, crc32c) !== undefined;
  const isCorrupt = (sector: Uint8Array) => !isZero(sector) && !isSound(sector);
  const generation = uint32At(sectors[0] ?? NO_BYTES, FIELD.generation);
  const current = sectors.filter(
    (sector) =>
      generation > 0 && uint32At(sector, FIELD.generation) === generation && isSound(sector),
  );

  const records: Uint8Array[] = [];
  let [wholeCount, usedCount, hasHole] = [0, 0, false];
  for (const [first, parts] of groupBy(current, (sector) => uint32At(sector, FIELD.firstSector))) {
    const recordBytes = uint32At(parts[0] ?? NO_BYTES, FIELD.recordBytes);
    hasHole ||= first !== wholeCount;
    usedCount = first + sectorCountOf(recordBytes);
    if (first + parts.length < usedCount) continue;
    records.push(
      joinBytes(parts.map((part) => part.subarray(DATA_START))).subarray(0, recordBytes),
    );
    wholeCount = usedCount;
  }
  // ▲ The sector after the last record may have been a record too.
  const isDamaged = hasHole || sectors.slice(wholeCount, usedCount + 1).some(isCorrupt);
  return { records, usedBytes: (usedCount + 1) * SECTOR_BYTES, isDamaged };
}

function sectorCountOf(recordBytes: number): number {
  return Math.max(1, Math.ceil(recordBytes / DATA_BYTES));
}
