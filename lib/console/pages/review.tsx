import type { TopicDescription, TopicSettings } from "../../protocol/topics.ts";
import { messageOf } from "../../runtime/errors.ts";
import { clock } from "../browser/clock.ts";
import { useAction, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { surveyGroups } from "../browser/survey.ts";
import { costsOf, isLowered } from "../model/costs.ts";
import { formatSetting, placeRefusal, type Problems } from "../model/edits.ts";
import { bytesBeyond, expiryBefore } from "../model/expiry.ts";
import { formatCount, formatSize, listSome, plural } from "../model/format.ts";
import { SETTING_NAMES, SETTINGS } from "../model/settings.ts";
import { readerOf } from "../model/walks.ts";
import { Buttons, Dialog } from "../ui/dialog.tsx";
import { Form } from "../ui/fields.tsx";
import { Notice } from "../ui/notices.tsx";

interface ReviewProps {
  readonly topic: TopicDescription;
  readonly changes: Partial<TopicSettings>;
  readonly onSaved: () => void;
  readonly onRefused: (problems: Problems) => void;
  readonly onClose: () => void;
}

/** Each change to a topic and what it costs, before it is made. */
export function ReviewDialog({ topic, changes, onSaved, onRefused, onClose }: ReviewProps) {
  const { api } = useSession();
  const action = useAction();
  const next = { ...topic, ...changes };
  const costs = costsOf(topic, next);
  const expiry = useExpiry(topic, next.retentionMs);
  const amounts: Partial<Record<string, string>> = {
    retentionMs: expiry.error
      ? `How much goes is unknown. ${messageOf(expiry.error)}`
      : (expiry.data ?? "Counting what would go…"),
    retentionBytes: surplusOf(topic, next.retentionBytes),
  };
  const save = async () => {
    try {
      await api.updateTopic(topic.name, changes);
      onSaved();
    } catch (error) {
      const problems = placeRefusal(error);
      if (Object.keys(problems).length === 0) throw error;
      onRefused(problems);
      onClose();
    }
  };
  return (
    <Dialog title={`Change ${topic.name}?`} onClose={onClose}>
      <Form onSubmit={() => action.run(save)}>
        {SETTING_NAMES.filter((name) => name in changes).map((name) => (
          <div key={name} class="stack close">
            <p>
              <strong>{SETTINGS[name].label}</strong> changes from{" "}
              {formatSetting(name, topic[name])} to{" "}
              <strong>{formatSetting(name, next[name])}</strong>.
            </p>
            {costs[name] && (
              <Notice tone="warning" role="status" title={amounts[name]}>
                {costs[name]}
              </Notice>
            )}
          </div>
        ))}
        {topic.managedBy && (
          <Notice tone="info">
            The stack {topic.managedBy} undoes this when it next changes the topic.
          </Notice>
        )}
        <Buttons
          action={action}
          label="Save changes"
          look={Object.keys(costs).length > 0 ? "danger" : "primary"}
          isReady={expiry.data !== undefined || expiry.error !== undefined}
          onCancel={onClose}
        />
      </Form>
    </Dialog>
  );
}

function useExpiry({ name, retentionMs: presentMs }: TopicDescription, retentionMs: number | null) {
  const { api } = useSession();
  return useResource(
    async (signal) => {
      if (retentionMs === null || !isLowered(presentMs, retentionMs)) return "";
      const [topic, groups] = await Promise.all([
        api.topic(name, signal),
        surveyGroups(api, signal, name),
      ]);
      const read = readerOf(api, name, signal);
      const { removedCount, totalCount, unread } = await expiryBefore(
        read,
        topic,
        groups.described,
        clock.nowMs() - retentionMs,
      );
      if (removedCount === 0) return "No record is that old yet.";
      const losers = unread.map(({ group, count }) => `${group} (${formatCount(count)})`);
      return [
        `This removes up to ${formatCount(removedCount)} of its ${plural(totalCount, "record")} now.`,
        losers.length > 0 ? `Not yet read by ${listSome(losers)}.` : "",
        groups.isPartial ? "Not every group could be checked." : "",
      ].join(" ");
    },
    [retentionMs],
  );
}

function surplusOf(topic: TopicDescription, limitBytes: number | null): string {
  if (topic.status.some(({ tieredBytes }) => tieredBytes === null)) {
    return "How much goes is unknown while a partition is offline.";
  }
  const bytes = bytesBeyond(topic, limitBytes ?? Infinity);
  return bytes > 0
    ? `This removes up to ${formatSize(bytes)} now.`
    : "No partition is that large yet.";
}
