import { MAX_RECORD_BYTES, MIB } from "./limits.ts";
import type { TopicSettings } from "./topics.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const WEEK_MS = 7 * 24 * HOUR_MS;

/** No setting may be given as `undefined`. */
export function withDefaults(given: Partial<TopicSettings>): TopicSettings {
  const { replicas = 3, compact = false } = given;
  return {
    partitions: 3,
    replicas,
    minInSync: Math.min(2, replicas),
    uncleanElection: false,
    maxRecordBytes: MAX_RECORD_BYTES,
    compression: "none",
    deletionProtection: false,
    retentionMs: compact ? null : WEEK_MS,
    retentionBytes: null,
    compact,
    tombstoneRetentionMs: WEEK_MS,
    minCompactionLagMs: 0,
    maxCompactionLagMs: null,
    segmentBytes: 64 * MIB,
    segmentMs: 10 * MINUTE_MS,
    localRetentionMs: HOUR_MS,
    dedupeWindowMs: 10 * MINUTE_MS,
    schema: null,
    ...given,
  };
}
