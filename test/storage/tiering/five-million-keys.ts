// Compacts one large partition with the built maintenance Lambda, and checks every record.
//
//   npm run build && node --import tsx test/storage/tiering/five-million-keys.ts [keys] [directory]
//
// Each key is written once, and then as many writes again go to keys drawn at random. The handler
// runs in a process of its own, against a directory as the bucket and dynalite as the table.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { createBrokerRuntime } from "#adapters/storage-runtime.ts";
import { blankPartition } from "#cluster/controller/placement.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import { MIB } from "#core/protocol/limits.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import { readRecords } from "#core/records/batch-reader.ts";
import { range } from "#core/runtime/collections.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { inspectLog } from "#storage/log/inspection.ts";
import { LogFiles } from "#storage/log/log-files.ts";
import { logPartsOf } from "#storage/log/log-parts.ts";
import { Log } from "#storage/log/log.ts";
import { Tier } from "#storage/tiering/tier.ts";
import { startTableServer } from "#tools/local/table-server.ts";
import { SeededRandom } from "../../sim/runtime/random.ts";
import { PARTITION, stamped, unsealedBatch } from "../log/fixture.ts";

const KEYS = Number(process.argv[2] ?? 5_000_000);
const BATCH_RECORDS = 1000;
const LAMBDA_MIB = 1024;
const SETTINGS = withDefaults({ compact: true });

/** As long as a UUID. */
const keyOf = (index: number) => String(index).padStart(36, "k");
const valueAt = (offset: number) => String(offset).padEnd(100, "v");

/** Gives each key's latest offset. */
async function fill(runtime: Runtime, tier: Tier) {
  const files = new LogFiles(runtime.disk, runtime.codecs.crc32c, PARTITION);
  const inspection = await inspectLog(files, { limitOffset: Infinity, highestEpoch: 1 });
  const log = await Log.open(
    logPartsOf(runtime, { isAllowed: () => false, diskBytes: () => 0 }),
    files,
    inspection,
  );
  const latest = new Float64Array(KEYS);
  const random = new SeededRandom(1);
  let writtenBytes = 0;
  while (log.endOffset < 2 * KEYS) {
    const baseOffset = log.endOffset;
    const records = range(BATCH_RECORDS).map((at) => {
      const offset = baseOffset + at;
      const index = offset < KEYS ? offset : random.integer(0, KEYS - 1);
      latest[index] = offset;
      return { key: keyOf(index), value: valueAt(offset) };
    });
    const batch = stamped(unsealedBatch(records), { baseOffset, appendedAtMs: Date.now() });
    log.append(batch, false);
    writtenBytes += batch.bytes.length;
    const isFull = log.openSegment.sizeBytes + batch.bytes.length > SETTINGS.segmentBytes;
    if (!isFull && log.endOffset < 2 * KEYS) continue;
    log.seal();
    await log.sync();
    log.commit(log.endOffset);
    const { signal } = new AbortController();
    await tier.upload(PARTITION, { log, epoch: 1, endOffset: log.endOffset, signal });
    await log.evict(log.endOffset);
  }
  await log.close();
  return { latest, writtenBytes };
}

async function invokeLambda(environment: NodeJS.ProcessEnv) {
  const bundle = new URL("../../../dist/maintenance/index.mjs", import.meta.url);
  const program = `
    const { handler } = await import(${JSON.stringify(bundle)});
    const report = await handler({}, { getRemainingTimeInMillis: () => 900_000 - performance.now() });
    const peakMib = Math.ceil(process.resourceUsage().maxRSS / 1024);
    console.log(JSON.stringify({ report, peakMib, seconds: performance.now() / 1000 }));
    process.exit();`;
  const options = ["--input-type=module", "--eval", program];
  const { stdout } = await promisify(execFile)(process.execPath, options, { env: environment });
  return JSON.parse(stdout.trim().split("\n").at(-1));
}

async function check(runtime: Runtime, tier: Tier, latest: Float64Array) {
  await tier.refresh([PARTITION]);
  const { tieredOffset: endOffset } = tier.boundsOf(PARTITION);
  const expected = range(KEYS).sort((one, other) => latest[one] - latest[other]);
  let count = 0;
  for (let offset = 0; offset < endOffset;) {
    const slice = await tier.read({ ...PARTITION, offset, endOffset, maxBytes: MIB });
    for (const batch of slice.batches) {
      for (const record = await readRecords(batch, runtime.codecs); record.next();) {
        const index = expected[count++];
        assert.equal(record.offset, latest[index]);
        assert(record.key.is(keyOf(index)) && record.value.is(valueAt(record.offset)));
      }
    }
    offset = slice.nextOffset;
  }
  assert.equal(count, KEYS);
}

const directory = await mkdtemp(join(process.argv[3] ?? tmpdir(), "millrace-compaction-"));
const table = await startTableServer({ address: "127.0.0.1:0", tableName: "millrace" });
try {
  const environment = {
    AWS_EC2_METADATA_DISABLED: "true",
    MILLRACE_TABLE: "millrace",
    MILLRACE_TABLE_ENDPOINT: table.url,
    MILLRACE_BUCKET_DIR: join(directory, "bucket"),
    MILLRACE_DATA_DIR: directory,
  };
  await mkdir(environment.MILLRACE_BUCKET_DIR);
  const runtime = createBrokerRuntime(environment);
  const topic = {
    name: "keys",
    id: PARTITION.topicId,
    phase: "ready",
    settings: SETTINGS,
  } as const;
  const metadata = new Metadata(runtime);
  await metadata.updateTopic(topic.name, () => topic);
  await metadata.writePartition(blankPartition(PARTITION), 0);
  const tier = new Tier(runtime);
  const { latest, writtenBytes } = await fill(runtime, tier);

  const { report, peakMib, seconds } = await invokeLambda(environment);
  assert.equal(report.unfinished, false, "one run was enough");
  await check(runtime, tier, latest);
  const writtenMib = Math.round(writtenBytes / MIB);
  console.log(JSON.stringify({ keys: KEYS, records: 2 * KEYS, writtenMib, peakMib, seconds }));
  assert(peakMib < LAMBDA_MIB, "it fits the Lambda");
} finally {
  await table.close();
  await rm(directory, { recursive: true });
}
process.exit();
