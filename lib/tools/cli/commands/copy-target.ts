// The topic that a copy goes to, and the group that remembers how far it has got.
import type { Millrace } from "#client/millrace.ts";
import type { OffsetStatus } from "#core/protocol/groups.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { Topic, TopicDescription, TopicSettings } from "#core/protocol/topics.ts";
import { hasCode, MillraceError, ignoring } from "#core/runtime/errors.ts";

type Settings = Partial<TopicSettings>;

/** By id, so that a new topic under an old name never inherits the progress. */
export function groupOf(target: Topic): string {
  return `copy.${target.id}`;
}

/** Empty if the copy has not begun. */
export async function progressOf(
  queue: Millrace,
  source: Topic,
  target: Topic,
): Promise<OffsetStatus[]> {
  const group = await queue.group(groupOf(target)).describe().catch(ignoring("group_not_found"));
  return group?.offsets.filter(({ topic }) => topic === source.name) ?? [];
}

/** Creates the topic, or checks that the one of that name is empty or an earlier run's. */
export async function openCopy(
  queue: Millrace,
  source: Topic,
  name: string,
  given: Settings,
): Promise<TopicDescription> {
  if (name === source.name) {
    throw new MillraceError("usage", "A topic cannot be copied to itself. Name another.");
  }
  const target = await queue.topics.describe(name).catch(async (error: unknown) => {
    if (!hasCode(error, "topic_not_found")) throw error;
    await queue.topics.create(name, inheritedSettings(source, given));
    return queue.topics.describe(name);
  });
  const unlike = settingNames(given).find(
    (setting) => JSON.stringify(given[setting]) !== JSON.stringify(target[setting]),
  );
  if (unlike) {
    const message = `Topic "${name}" exists, and its "${unlike}" is ${JSON.stringify(target[unlike])}. Leave that flag out, or name another topic.`;
    throw new MillraceError("topic_exists", message);
  }
  if ((await progressOf(queue, source, target)).length > 0) return target;
  const offline = target.status.find(({ endOffset }) => endOffset === null);
  if (offline) {
    const message = `Partition ${offline.partition} of "${name}" cannot say whether it is empty. Run the command again once it is online.`;
    throw new MillraceError("unavailable", message);
  }
  if (target.status.every(({ startOffset, endOffset }) => startOffset === endOffset)) return target;
  const message = `Topic "${name}" holds records that no copy of "${source.name}" accounts for. Delete it, or name another topic.`;
  throw new MillraceError("topic_exists", message);
}

function inheritedSettings(source: Topic, given: Settings): Settings {
  const inherited = settingNames(withDefaults({})).map((name) => [name, source[name]]);
  const minInSync = Math.min(source.minInSync, given.replicas ?? Infinity);
  // Limits that suit a log would take a table's only record of a key.
  const becomesTable = given.compact === true && !source.compact;
  const retention = becomesTable ? { retentionMs: null, retentionBytes: null } : {};
  const erasure = given.compact === false ? { maxCompactionLagMs: null } : {};
  const changes = { minInSync, ...retention, ...erasure, ...given };
  return { ...(Object.fromEntries(inherited) as Settings), ...changes };
}

function settingNames(settings: Settings) {
  return Object.keys(settings) as (keyof TopicSettings)[];
}
