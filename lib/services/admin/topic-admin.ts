import { topicNotFound } from "#cluster/routing/router.ts";
import { failure } from "#core/protocol/errors.ts";
import { isUsable, type TopicItem, type TopicState } from "#core/protocol/state.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { Topic, TopicDescription, TopicPatch, TopicSettings } from "#core/protocol/topics.ts";
import { invariant } from "#core/runtime/errors.ts";
import { randomId } from "#core/runtime/random.ts";
import { checkSchema } from "../produce/schemas.ts";
import { tellLiveBrokers, type AdminContext } from "./context.ts";
import { awaitSeams } from "./growth.ts";
import { finishIntent } from "./intents.ts";
import { awaitWritable, brokersFor, usualReplicas } from "./partitions.ts";
import { awaitReplicas } from "./resizing.ts";
import { partitionStatuses } from "./status.ts";
import {
  checkFormatLevel,
  checkIntentLevel,
  checkSettings,
  checkUnprotected,
  differences,
  intendedSettings,
  patched,
  type SettingsChange,
} from "./topic-rules.ts";

/** A creation may first have to finish a deletion, and may then lose to another creation. */
const CREATION_ROUNDS = 8;

/** How the settings were given. */
export type Origin = Pick<TopicState, "kafkaConfigs" | "isMinInSyncSet">;

/** Kafka's configs, if given, replace those that the topic has. */
export interface TopicChange extends Origin {
  readonly patch: SettingsChange;
}

/** Creates, describes, changes and deletes topics. Every live broker knows of a change on return. */
export class TopicAdmin {
  constructor(private readonly context: AdminContext) {}

  get usualReplicas(): number {
    return usualReplicas(this.context);
  }

  /** Refuses what `create` would, and says whether the name is free. It changes nothing. */
  async couldCreate(name: string, settings: TopicSettings): Promise<boolean> {
    const { metadata } = this.context;
    checkSettings(settings);
    checkFormatLevel(metadata.formatLevel, name, settings);
    const { phase } = (await metadata.loadTopic(name)) ?? {};
    if (phase === "creating" || phase === "ready") return false;
    await brokersFor(this.context, settings);
    return true;
  }

  async create(
    name: string,
    settings: TopicSettings,
    origin: Origin = {},
  ): Promise<{ topic: Topic; created: boolean }> {
    checkSettings(settings);
    checkFormatLevel(this.context.metadata.formatLevel, name, settings);
    await checkSchema(settings.schema);
    const { item, created } = await this.ensure(withOrigin({ name, settings }, origin));
    const unlike = differences(publicTopic(item), settings).join("; ");
    if (unlike && !created) {
      const message = `The topic "${name}" exists with other settings: ${unlike}. Change it with PATCH, or choose another name.`;
      throw failure("topic_exists", message);
    }
    return { topic: publicTopic(item), created };
  }

  /** Gives the topic that has the name, and makes it from the draft if none has. */
  async ensure(
    draft: Omit<TopicState, "id" | "phase">,
  ): Promise<{ item: TopicItem; created: boolean }> {
    const { metadata, runtime } = this.context;
    const { name, settings } = draft;
    let id: string | undefined;
    const claim = (item: TopicState | undefined) => {
      if (!isFree(item)) return undefined;
      // A new id each time, since an earlier one may have been stored and deleted meanwhile.
      id = randomId(runtime.random);
      return { ...draft, id, phase: "creating" } as const;
    };
    let found = await metadata.loadTopic(name);
    for (let round = 0; found?.phase !== "ready"; round++) {
      if (round === CREATION_ROUNDS) {
        throw failure("unavailable", `Others keep creating and deleting "${name}". Retry.`);
      }
      if (isFree(found)) {
        await brokersFor(this.context, settings);
        await metadata.updateTopic(name, claim);
      } else if (found) await finishIntent(this.context, found);
      found = metadata.cache.topic(name);
    }
    if (found.id === id) {
      runtime.logger.info("created a topic", { topic: name, topicId: id });
      await awaitWritable(this.context, found);
    }
    return { item: found, created: found.id === id };
  }

  list(): Promise<Topic[]> {
    const ready = this.context.metadata.cache.topics().filter(isUsable);
    return Promise.resolve(ready.sort((a, b) => (a.name < b.name ? -1 : 1)).map(publicTopic));
  }

  async describe(name: string): Promise<TopicDescription> {
    const topic = await this.context.router.topic(name);
    return { ...publicTopic(topic), status: await partitionStatuses(this.context, topic) };
  }

  async update(name: string, patch: TopicPatch): Promise<Topic> {
    await checkSchema(patch.schema);
    return this.change(name, () => ({ patch, isMinInSyncSet: patch.minInSync !== undefined }));
  }

  /** `decide` is asked again whenever another has changed the topic first. It may refuse. */
  async change(
    name: string,
    decide: (present: Topic) => TopicChange,
    { dryRun = false } = {},
  ): Promise<Topic> {
    const { metadata, router, runtime } = this.context;
    let patch: SettingsChange = {};
    const changed = (found: TopicState) => {
      const change = decide(publicTopic(found));
      ({ patch } = change);
      checkFormatLevel(metadata.formatLevel, name, patch);
      const next = withOrigin(patched(found, patch) ?? found, change);
      checkIntentLevel(metadata.formatLevel, next);
      return next === found ? undefined : next;
    };
    const known = await router.refreshTopic(name);
    const planned = changed(known);
    const needsBrokers = ({ growingTo, settings }: TopicState) =>
      growingTo !== known.growingTo || settings.replicas > known.settings.replicas;
    if (planned && needsBrokers(planned)) await brokersFor(this.context, intendedSettings(planned));
    if (dryRun) return publicTopic(planned ?? known);
    let topic = await metadata.updateTopic(name, (found) =>
      found?.phase === "ready" ? changed(found) : undefined,
    );
    // Each round ends with the topic grown, or with another's intent to grow it further.
    while (topic?.phase === "ready" && topic.settings.partitions < (patch.partitions ?? 0)) {
      invariant(topic.growingTo, "a topic that was patched has its count, or the intent");
      await finishIntent(this.context, topic);
      topic = metadata.cache.topicById(topic.id);
    }
    if (topic?.phase !== "ready") throw topicNotFound(name);
    await tellLiveBrokers(this.context, { topics: [topic] });
    if (patch.partitions) await awaitSeams(this.context, topic);
    if (patch.replicas && topic.resizing) {
      await awaitReplicas(this.context, topic);
      await finishIntent(this.context, topic);
    }
    runtime.logger.info("changed a topic", { topic: name, patch });
    const latest = metadata.cache.topicById(topic.id);
    return publicTopic(topic.resizing && latest ? latest : topic);
  }

  /** With an id, it deletes no later topic of that name. */
  async delete(name: string, id?: string): Promise<void> {
    const { metadata, runtime } = this.context;
    const doomed = await metadata.loadTopic(name);
    if (!doomed || isFree(doomed) || doomed.id !== (id ?? doomed.id)) throw topicNotFound(name);
    const topic = await metadata.updateTopic(name, (found) => {
      if (found?.id !== doomed.id || isFree(found) || found.phase === "deleting") return undefined;
      checkUnprotected(found);
      return { ...found, phase: "deleting" };
    });
    if (topic?.id === doomed.id) await finishIntent(this.context, topic);
    runtime.logger.info("deleted a topic", { topic: name, topicId: doomed.id });
  }
}

function isFree(topic: TopicState | undefined): boolean {
  return (topic?.phase ?? "deleted") === "deleted";
}

/** Gives the same object if nothing changes. */
function withOrigin<T extends Partial<TopicState>>(topic: T, origin: Origin): T {
  const { kafkaConfigs: given, isMinInSyncSet } = origin;
  if (isMinInSyncSet && !topic.isMinInSyncSet) topic = { ...topic, isMinInSyncSet };
  if (!given || JSON.stringify(given) === JSON.stringify(topic.kafkaConfigs ?? {})) return topic;
  return { ...topic, kafkaConfigs: Object.keys(given).length > 0 ? given : undefined };
}

export function publicTopic(topic: TopicState): Topic {
  const { name, id, settings, earlierPartitions, claim, kafkaConfigs, resizing } = topic;
  const lineage = earlierPartitions && { earlierPartitions };
  return {
    name,
    id,
    ...withDefaults(settings),
    ...(resizing && { ...resizing, resizing: true }),
    ...lineage,
    ...(claim && { managedBy: claim.stack }),
    ...(kafkaConfigs && { kafkaConfigs }),
  };
}
