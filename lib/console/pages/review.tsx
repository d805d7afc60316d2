import type { TopicSettings } from "#core/protocol/topics.ts";
import { clock } from "../browser/clock.ts";
import { usePreview } from "../browser/preview.ts";
import { type SignIn, useSession } from "../browser/session.ts";
import { surveyReaders } from "../browser/survey.ts";
import { costsOf, isLowered } from "../model/costs.ts";
import { countedTopic, type CountedTopic } from "../model/counts.ts";
import { formatSetting, isSame, placeRefusal, type Problems } from "../model/edits.ts";
import { isWorse, type Loss, lossByAge, lossBySize, unknownLoss } from "../model/losses.ts";
import { SETTING_NAMES, type SettingName, SETTINGS } from "../model/settings.ts";
import { ConfirmDialog } from "../ui/dialog.tsx";
import { Loading, Notice } from "../ui/notices.tsx";

type Changes = Partial<TopicSettings>;

interface ReviewProps {
  readonly name: string;
  readonly changes: Changes;
  readonly onSaved: () => void;
  readonly onRefused: (problems: Problems) => void;
  readonly onClose: () => void;
}

interface Review {
  readonly topic: CountedTopic;
  readonly losses: Partial<Record<SettingName, Loss>>;
  readonly missesGroups?: boolean;
}

/** Each change to a topic and what it costs, before it is made. */
export function ReviewDialog({ name, changes, onSaved, onRefused, onClose }: ReviewProps) {
  const session = useSession();
  const names = SETTING_NAMES.filter((setting) => setting in changes);
  const preview = usePreview(
    (signal) => reviewOf(session, name, changes, signal),
    (now, shown) =>
      now.topic.id !== shown.topic.id ||
      names.some(
        (setting) =>
          !isSame(now.topic[setting], shown.topic[setting]) ||
          isWorse(now.losses[setting], shown.losses[setting]),
      ),
  );
  const save = () =>
    session.api.updateTopic(name, changes).then(onSaved, (error: unknown) => {
      const problems = placeRefusal(error);
      if (Object.keys(problems).length === 0) throw error;
      onRefused(problems);
    });
  const { data: review, error } = preview;
  const costs = review ? costsOf(review.topic, { ...review.topic, ...changes }) : {};
  return (
    <ConfirmDialog
      title={`Change ${name}?`}
      label="Save changes"
      look={Object.keys(costs).length > 0 ? "danger" : "primary"}
      preview={preview}
      onConfirm={save}
      onClose={onClose}
    >
      {!review && error === undefined && <Loading>Looking at what this changes…</Loading>}
      {review &&
        names.map((setting) => (
          <div key={setting} class="stack close">
            <p>
              <strong>{SETTINGS[setting].label}</strong> changes from{" "}
              {formatSetting(setting, review.topic[setting])} to{" "}
              <strong>{formatSetting(setting, changes[setting] ?? null)}</strong>.
            </p>
            {costs[setting] && (
              <Notice tone="warning" role="status" title={review.losses[setting]?.summary}>
                {costs[setting]}
              </Notice>
            )}
          </div>
        ))}
      {review?.missesGroups && <p>Not every group could be checked for unread records.</p>}
      {review?.topic.managedBy && (
        <Notice tone="info">
          The stack {review.topic.managedBy} undoes this when it next changes the topic.
        </Notice>
      )}
    </ConfirmDialog>
  );
}

async function reviewOf(
  session: SignIn,
  name: string,
  changes: Changes,
  signal: AbortSignal,
): Promise<Review> {
  const { api } = session;
  const topic = await countedTopic(api, name, signal);
  const [ageMs, sizeBytes] = (["retentionMs", "retentionBytes"] as const).map((setting) => {
    const limit = changes[setting] ?? null;
    return isLowered(topic[setting], limit) ? limit : null;
  });
  if (!ageMs && !sizeBytes) return { topic, losses: {} };
  const { groups, missesGroups } = await surveyReaders(session, name, signal);
  const losses: Review["losses"] = {};
  if (sizeBytes) losses.retentionBytes = lossBySize(topic, groups, sizeBytes);
  if (ageMs) {
    const cutoffMs = clock.nowMs() - ageMs;
    losses.retentionMs = await lossByAge(api, topic, groups, cutoffMs, signal).catch(unknownLoss);
  }
  return { topic, losses, missesGroups };
}
