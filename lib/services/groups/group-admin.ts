import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import type { Router } from "#cluster/routing/router.ts";
import type { PartitionPlace } from "#cluster/rpc/group-messages.ts";
import { isValidName } from "#core/protocol/names.ts";
import type { TopicItem } from "#core/protocol/state.ts";
import { sumBy } from "#core/runtime/collections.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { PositionReader } from "../reads/position-reader.ts";
import { SeekTargets } from "../reads/seek-targets.ts";
import type { CoordinatorClient } from "./coordinator/coordinator-client.ts";
import { checkCovered, overtakenPartitions } from "./coordinator/expected-moves.ts";
import { isGone } from "./membership/starts.ts";
import { measureLag, type LagParts } from "./offsets/lag.ts";
import type { Logs } from "./offsets/logs.ts";
import type { GroupItems } from "./store/items.ts";
import type * as Wire from "#core/protocol/groups.ts";

export interface GroupAdminParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs">;
  readonly router: Pick<Router, "cache" | "topic">;
  readonly positions: Pick<PositionReader, "read" | "start">;
  readonly client: CoordinatorClient;
  readonly items: GroupItems;
  readonly logs: Logs;
  readonly formatLevel: FormatLevel;
  readonly transactions: LagParts["transactions"];
}

/** The calls that an operator makes, on whichever broker they reach. */
export class GroupAdmin {
  private readonly targets: SeekTargets;

  constructor(private readonly parts: GroupAdminParts) {
    this.targets = new SeekTargets(parts);
  }

  /** In order of name. It reads the table alone, and wakes no group. */
  async list(): Promise<Wire.GroupSummary[]> {
    const { items, router } = this.parts;
    const groups = (await items.listGroups()).filter((group) => group.exists);
    groups.sort((one, other) => (one.name < other.name ? -1 : 1));
    return groups.map(({ name, topics, members, kafka }) => ({
      name,
      kafkaProtocol: kafka?.protocol,
      topics: topics.flatMap((topic) =>
        isGone(topic, router.cache.topic(topic.name)) ? [] : topic.name,
      ),
      memberCount: members.length + (kafka?.members.length ?? 0),
    }));
  }

  async describe(group: string): Promise<Wire.GroupDescription> {
    const found = await this.parts.client.call("groupDescribe", { group });
    const { coordinator, kafkaProtocol, members } = found;
    const offsets = await measureLag(this.parts, found.offsets, {
      isKafka: kafkaProtocol !== undefined,
    });
    const lag = sumBy(offsets, (offset) => offset.lag ?? 0);
    return { name: group, kafkaProtocol, coordinator, lag, members, offsets };
  }

  async delete(group: string): Promise<void> {
    await this.parts.client.call("groupDelete", { group });
  }

  async seek(group: string, input: Wire.SeekRequest): Promise<Wire.SeekResult> {
    const { to, dryRun = false, expected, allowProgress } = input;
    const topic = await this.parts.router.topic(input.topic);
    const resolved = await this.targets.resolve(topic, input.partition, to);
    const places = expected ? await this.pin(topic, resolved, expected) : resolved;
    // A group that takes over from another system must not have to run first.
    const mayCreate = isValidName(group);
    const request = { group, topic: topic.name, topicId: topic.id, places, mayCreate };
    const ask = (fields: { dryRun: boolean }) =>
      this.parts.client.call("groupSeek", { ...request, ...fields, expected, allowProgress });
    if (expected) {
      // During an upgrade, the coordinator may be one that ignores `expected`.
      const found = await ask({ dryRun: true });
      if (!found.overtaken) overtakenPartitions({ expected }, found.previous);
    }
    const { previous, overtaken, created } = await ask({ dryRun });
    const offsets = places.map(({ partition, place }, index) => {
      const before = previous[index] ?? null;
      const offset = before !== null && overtaken?.includes(partition) ? before : place.offset;
      return { topic: topic.name, partition, offset, previous: before };
    });
    return { dryRun, ...(created && { created }), offsets };
  }

  /** The end of a log moves on after a dry run, and the seek must not follow it. */
  private async pin(
    topic: TopicItem,
    resolved: readonly PartitionPlace[],
    expected: readonly Wire.ExpectedMove[],
  ): Promise<PartitionPlace[]> {
    const partitions = resolved.map(({ partition }) => partition);
    checkCovered(expected, topic.name, partitions);
    const outdated = expected.filter(
      ({ offset }, index) => offset !== resolved[index]?.place.offset,
    );
    if (outdated.length > 0) await this.targets.checkRange(topic, outdated);
    return expected.map(({ partition, offset }, index) => {
      return { partition, place: { ...resolved[index]?.place, offset } };
    });
  }
}
