import { newTopicSchema, topicPatchSchema } from "#core/protocol/request-schemas.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type {
  Topic,
  TopicDescription,
  TopicList,
  TopicPatch,
  TopicSettings,
} from "#core/protocol/topics.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { Origin } from "#services/admin/topic-admin.ts";
import { bodyInput } from "./input.ts";
import { listPage } from "./list-page.ts";
import type { Operations } from "./operation.ts";
import { nameOf } from "./target.ts";

export interface TopicCalls {
  create(
    name: string,
    settings: TopicSettings,
    origin: Origin,
  ): Promise<{ topic: Topic; created: boolean }>;
  /** In order of name. */
  list(): Promise<readonly Topic[]>;
  describe(name: string): Promise<TopicDescription>;
  update(name: string, patch: TopicPatch): Promise<Topic>;
  delete(name: string): Promise<void>;
}

export function topicOperations(codecs: Codecs, topics: TopicCalls) {
  return {
    async createTopic(request) {
      const { name, ...settings } = await bodyInput(codecs, request, newTopicSchema);
      request.note({ topic: name, settings });
      request.caller.require("admin", "topic", name);
      const origin = { isMinInSyncSet: settings.minInSync !== undefined };
      const { topic, created } = await topics.create(name, withDefaults(settings), origin);
      return jsonResponse(created ? 201 : 200, topic);
    },

    async listTopics(request) {
      const isVisible = ({ name }: Topic) => request.caller.may("describe", "topic", name);
      const visible = async () => (await topics.list()).filter(isVisible);
      const { items, next } = await listPage(request, visible, ({ name }) => name);
      return jsonResponse(200, { topics: items, next } satisfies TopicList);
    },

    async describeTopic(request) {
      const topic = await topics.describe(nameOf(request, "topic"));
      if (request.caller.may("consume", "topic", topic.name)) return jsonResponse(200, topic);
      // A key is part of a record, which a caller that may only produce must not see.
      const status = topic.status.map((partition) => ({ ...partition, hotKeys: [] }));
      return jsonResponse(200, { ...topic, status });
    },

    async updateTopic(request) {
      const name = nameOf(request, "topic");
      const patch = await bodyInput(codecs, request, topicPatchSchema);
      request.note({ patch });
      return jsonResponse(200, await topics.update(name, patch));
    },

    async deleteTopic(request) {
      const name = nameOf(request, "topic");
      await topics.delete(name);
      return jsonResponse(200, { name, deleted: true });
    },
  } satisfies Partial<Operations>;
}
