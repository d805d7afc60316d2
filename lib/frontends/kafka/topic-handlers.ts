import type { Metadata } from "#cluster/metadata/metadata.ts";
import type { KafkaRequest, KafkaResponse } from "#core/kafka/apis.ts";
import { isNoUuid, topicIdOfUuid, uuidOfTopicId } from "#core/kafka/ids.ts";
import { NO_UUID } from "#core/kafka/types.ts";
import { failure } from "#core/protocol/errors.ts";
import { MAX_PARTITIONS, MAX_REPLICAS } from "#core/protocol/limits.ts";
import { isValidName } from "#core/protocol/names.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { Topic } from "#core/protocol/topics.ts";
import { ignoring } from "#core/runtime/errors.ts";
import type { TopicAdmin } from "#services/admin/topic-admin.ts";
import { AdminChanges, type AdminParts } from "./admin-changes.ts";
import type { KafkaCall, KafkaHandlers } from "./call.ts";
import { CONFIG_ERRORS, edited } from "./config-edits.ts";
import { topicEntries } from "./config-entries.ts";
import { invalidName, noSuchTopic, type Outcome, refusal, SUCCESS } from "./errors.ts";
import { settingsOf } from "./topic-configs.ts";

/** In place of a count, it asks for the broker's default. */
const USUAL = -1;
const NO_ASSIGNMENTS = refusal(
  "invalidReplicaAssignment",
  "Millrace places replicas itself, across zones. Give counts instead of a replica assignment.",
);
const BAD_PARTITION_COUNT = refusal(
  "invalidPartitions",
  `The number of partitions must be from 1 to ${MAX_PARTITIONS}.`,
);

export interface TopicParts extends AdminParts {
  readonly metadata: Pick<Metadata, "cache">;
  readonly topics: Pick<
    TopicAdmin,
    "create" | "couldCreate" | "usualReplicas" | "change" | "delete"
  >;
}

const nameOf = ({ name }: { name: string }) => name;

export function topicHandlers(
  parts: TopicParts,
): Pick<KafkaHandlers, "createTopics" | "createPartitions" | "deleteTopics"> {
  return {
    async createTopics({ topics, validateOnly }, call) {
      const errors = { ...CONFIG_ERRORS, invalid_edit: "invalidConfig" } as const;
      const changes = new AdminChanges(parts, "createTopics", call, errors);
      const outcomes = await changes.each(topics, nameOf, (wanted) =>
        changes.toTopic(wanted.name, () => create(parts, wanted, validateOnly)),
      );
      return { topics: outcomes.map(([{ name }, outcome]) => ({ name, ...outcome })) };
    },

    async createPartitions({ topics, validateOnly }, call) {
      const errors = { invalid_request: "invalidPartitions" } as const;
      const changes = new AdminChanges(parts, "createPartitions", call, errors);
      const outcomes = await changes.each(topics, nameOf, (wanted) =>
        changes.toTopic(wanted.name, () => grow(parts, wanted, validateOnly)),
      );
      return { results: outcomes.map(([{ name }, outcome]) => ({ name, ...outcome })) };
    },

    deleteTopics: (request, call) => deleteTopics(parts, request, call),
  };
}

async function create(
  { topics }: TopicParts,
  wanted: KafkaRequest<"createTopics">["topics"][number],
  validateOnly: boolean,
): Promise<Outcome & NonNullable<KafkaResponse<"createTopics">["topics"]>[number]> {
  const { name, numPartitions, replicationFactor } = wanted;
  if (!isValidName(name)) return invalidName(name);
  if (wanted.assignments.length > 0) return NO_ASSIGNMENTS;
  const partitions = numPartitions === USUAL ? withDefaults({}).partitions : numPartitions;
  if (partitions < 1 || partitions > MAX_PARTITIONS) return BAD_PARTITION_COUNT;
  const replicas = replicationFactor === USUAL ? topics.usualReplicas : replicationFactor;
  if (replicas < 1 || replicas > MAX_REPLICAS) {
    const message = `The replication factor must be from 1 to ${MAX_REPLICAS}, or -1 for the default.`;
    return refusal("invalidReplicationFactor", message);
  }
  const configs = edited(new Map(), wanted.configs, replicas);
  const settings = withDefaults({ ...settingsOf(configs, replicas), partitions, replicas });
  const kafkaConfigs = Object.fromEntries(configs);

  const made = validateOnly
    ? { created: await topics.couldCreate(name, settings), topic: undefined }
    : await topics.create(name, settings, { kafkaConfigs }).catch(ignoring("topic_exists"));
  if (!made?.created) return refusal("topicAlreadyExists", `Topic '${name}' already exists.`);
  return {
    ...SUCCESS,
    topicId: made.topic ? uuidOfTopicId(made.topic.id) : NO_UUID,
    numPartitions: partitions,
    replicationFactor: replicas,
    configs: topicEntries({ name, id: "", ...settings, kafkaConfigs }),
  };
}

async function grow(
  { topics }: TopicParts,
  { name, count, assignments }: KafkaRequest<"createPartitions">["topics"][number],
  dryRun: boolean,
): Promise<Outcome> {
  if (!isValidName(name)) return noSuchTopic(name);
  if (assignments?.length) return NO_ASSIGNMENTS;
  if (count < 1 || count > MAX_PARTITIONS) return BAD_PARTITION_COUNT;
  const decide = ({ partitions }: Topic) => {
    if (partitions !== count) return { patch: { partitions: count } };
    throw failure("invalid_request", `Topic '${name}' already has ${count} partition(s).`);
  };
  await topics.change(name, decide, { dryRun });
  return SUCCESS;
}

async function deleteTopics(
  parts: TopicParts,
  request: KafkaRequest<"deleteTopics">,
  call: KafkaCall,
): Promise<KafkaResponse<"deleteTopics">> {
  const { cache } = parts.metadata;
  const changes = new AdminChanges(parts, "deleteTopics", call);
  const byName = request.topicNames.map((name) => ({ name, topicId: NO_UUID }));
  const subjectOf = ({ name, topicId }: (typeof request.topics)[number]) =>
    name ?? `id ${topicIdOfUuid(topicId)}`;

  const outcomes = await changes.each([...byName, ...request.topics], subjectOf, async (wanted) => {
    const id = isNoUuid(wanted.topicId) ? undefined : topicIdOfUuid(wanted.topicId);
    if ((wanted.name === null) === (id === undefined)) {
      return refusal("invalidRequest", "Give either a topic's name or its id.");
    }
    const name = wanted.name ?? cache.topicById(id ?? "")?.name;
    if (name === undefined) return refusal("unknownTopicId", "No topic has that id.");
    // The usual refusal would tell the name.
    if (id !== undefined && !call.caller.may("describe", "topic", name)) {
      return refusal("topicAuthorizationFailed", "The key has no grant on that topic.");
    }
    return changes.toTopic(name, async () => {
      if (!isValidName(name)) return noSuchTopic(name);
      const knownId = id ?? cache.topic(name)?.id;
      await parts.topics.delete(name, id);
      return { ...SUCCESS, name, topicId: knownId ? uuidOfTopicId(knownId) : NO_UUID };
    });
  });
  return { responses: outcomes.map(([wanted, outcome]) => ({ ...wanted, ...outcome })) };
}
