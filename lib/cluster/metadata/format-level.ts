import { failure } from "#core/protocol/errors.ts";
import { ClusterStore } from "./cluster-store.ts";
import { NEWEST_ITEM_FORMAT, type TableRuntime } from "./item-store.ts";
import type { MetadataCache } from "./metadata-cache.ts";

/** The highest level that this release can read. docs/formats.md says what each one adds. */
export const NEWEST_FORMAT_LEVEL = NEWEST_ITEM_FORMAT;

/** The level from which each feature may store what it does. */
const FEATURE_LEVELS = {
  "The catalog in the bucket": 2,
  "An orderly stop": 2,
  "The journal": 2,
  "Replicating partitions together": 2,
  "Kafka's protocol": 2,
  "Compression with snappy, lz4 or zstd": 2,
  "A compaction lag": 2,
  "A topic's schema": 2,
  "A change of replicas": 2,
  "A seek by timestamp": 2,
  "A subscription": 2,
  "Refusing calls without TLS": 2,
  "A name of more than 200 characters": 2,
} as const;

export type Feature = keyof typeof FEATURE_LEVELS;

/** What may be stored. Nothing above the level is, so that the release before can take over. */
export class FormatLevel {
  private seen = 1;

  constructor(
    private readonly cluster: ClusterStore,
    private readonly cache: Pick<MetadataCache, "brokers">,
  ) {
    cluster.changed.on(() => (this.seen = Math.max(this.seen, cluster.known?.formatLevel ?? 1)));
  }

  /** As of the last time that the cluster's item was loaded. It never goes back. */
  get current(): number {
    return this.seen;
  }

  allows(feature: Feature): boolean {
    return this.current >= FEATURE_LEVELS[feature];
  }

  require(feature: Feature): void {
    if (this.allows(feature)) return;
    throw failure(
      "needs_format_level",
      `${feature} needs format level ${FEATURE_LEVELS[feature]}, and the cluster is at ${this.current}. It rises by itself once the deploy of this release has completed. Then try again, or deploy again.`,
    );
  }

  requireForName(name: string): void {
    if (name.length > 200) this.require("A name of more than 200 characters");
  }

  /** Once it is permitted, and no broker of an earlier release is left. */
  async raiseIfDue(): Promise<void> {
    const isDue = (permittedLevel = 1) =>
      permittedLevel >= NEWEST_FORMAT_LEVEL &&
      this.cache.brokers().every(({ formatLevel = 1 }) => formatLevel >= NEWEST_FORMAT_LEVEL);
    if (isDue(this.cluster.known?.permittedLevel)) await this.raise(isDue);
  }

  /** For a cluster whose brokers all start together, from one release. */
  async raise(isDue: (permittedLevel?: number) => boolean = () => true): Promise<void> {
    if (this.current >= NEWEST_FORMAT_LEVEL) return;
    await this.cluster.amend(({ formatLevel = 1, permittedLevel }) =>
      formatLevel < NEWEST_FORMAT_LEVEL && isDue(permittedLevel)
        ? { formatLevel: NEWEST_FORMAT_LEVEL }
        : undefined,
    );
  }
}

/** Says that no rollback can follow below a level. A lower one takes that back, unless it has risen. */
export function permitFormatLevel(runtime: TableRuntime, level: number): Promise<void> {
  return new ClusterStore(runtime).amend(({ permittedLevel = 1 }) =>
    permittedLevel === level ? undefined : { permittedLevel: level },
  );
}
