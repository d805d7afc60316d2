import { useState } from "preact/hooks";
import type { KafkaConfigs, TopicDescription, TopicSettings } from "#core/protocol/topics.ts";
import { keepsKeysForEver } from "#core/protocol/truncation.ts";
import { goAfter, href } from "../browser/address.ts";
import { usePreview } from "../browser/preview.ts";
import { useSession } from "../browser/session.ts";
import { costsOf } from "../model/costs.ts";
import { countedTopic } from "../model/counts.ts";
import { applyEdits, type Edits, type Problems } from "../model/edits.ts";
import { plural } from "../model/format.ts";
import { isWorse, lossByDeletion } from "../model/losses.ts";
import { SETTINGS } from "../model/settings.ts";
import { CopyButton } from "../ui/copy.tsx";
import { ConfirmDialog } from "../ui/dialog.tsx";
import { Form } from "../ui/fields.tsx";
import { Notice } from "../ui/notices.tsx";
import { Section } from "../ui/page.tsx";
import { Table } from "../ui/table.tsx";
import { ReviewDialog } from "./review.tsx";
import { SettingsFields } from "./settings-fields.tsx";
import { TruncateDialog } from "./truncate.tsx";

interface SettingsTabProps {
  readonly topic: TopicDescription;
  readonly onChanged: () => void;
}

export function SettingsTab({ topic, onChanged }: SettingsTabProps) {
  const mayEdit = useSession().rights.may("admin", "topic", topic.name);
  const [edits, setEdits] = useState<Edits>({});
  const [refused, setRefused] = useState<Problems>({});
  // What is under review stays as it was, whatever others change meanwhile.
  const [reviewed, setReviewed] = useState<Partial<TopicSettings>>();
  const [isSaved, setSaved] = useState(false);
  const { settings, changes, problems } = applyEdits(topic, edits);
  const changeCount = Object.keys({ ...changes, ...problems }).length;
  const edit = (next: Edits) => {
    setEdits(next);
    setRefused({});
    setSaved(false);
  };
  const review = () =>
    changeCount > 0 && Object.keys(problems).length === 0 && setReviewed(changes);
  return (
    <>
      {topic.managedBy && <Managed stack={topic.managedBy} />}
      {topic.resizing && <Resizing />}
      {!mayEdit && <p class="muted">Your key may see these settings, but not change them.</p>}
      <Form onSubmit={review}>
        <SettingsFields
          settings={topic}
          edits={edits}
          problems={{ ...refused, ...problems }}
          costs={costsOf(topic, settings)}
          isLocked={(name) => !mayEdit || SETTINGS[name].isFixed === true}
          advice={{
            partitions: problems.partitions && changes.partitions && (
              <CopyAdvice name={topic.name} count={changes.partitions} />
            ),
          }}
          onEdit={edit}
        />
        {(changeCount > 0 || isSaved) && (
          <div class="save-bar row end">
            <span role="status" class="fill">
              {changeCount > 0 ? `${plural(changeCount, "change")} not saved` : "Saved."}
            </span>
            {changeCount > 0 && (
              <button type="button" onClick={() => edit({})}>
                Discard
              </button>
            )}
            {changeCount > 0 && <button class="primary">Review</button>}
          </div>
        )}
      </Form>
      {reviewed && (
        <ReviewDialog
          name={topic.name}
          changes={reviewed}
          onSaved={() => {
            edit({});
            setSaved(true);
            onChanged();
          }}
          onRefused={setRefused}
          onClose={() => setReviewed(undefined)}
        />
      )}
      {topic.kafkaConfigs && <GivenConfigs configs={topic.kafkaConfigs} />}
      {mayEdit && <Truncation topic={topic} onChanged={onChanged} />}
      {mayEdit && <Deletion topic={topic} />}
    </>
  );
}

function Managed({ stack }: { stack: string }) {
  return (
    <Notice tone="info" title={`The stack ${stack} manages this topic`}>
      Its next change to the topic overwrites what is set here. For a change that lasts, edit{" "}
      <code>addTopic</code> and deploy.
    </Notice>
  );
}

function Resizing() {
  return (
    <Notice tone="info" title="Its replicas are being changed">
      A higher minimum in sync holds once the new copies have caught up.
    </Notice>
  );
}

function GivenConfigs({ configs }: { configs: KafkaConfigs }) {
  return (
    <Section title="Kafka configs">
      <p class="muted">As a Kafka client last gave them. The settings above are what counts.</p>
      <Table
        label="Kafka configs"
        columns={[
          { heading: "Config", look: "fill code", cell: ([name]) => name },
          { heading: "Value", look: "fill code", cell: ([, value]) => value },
        ]}
        rows={Object.entries(configs)}
        keyOf={([name]) => name}
      />
    </Section>
  );
}

function CopyAdvice({ name, count }: { name: string; count: number }) {
  const command = `millrace topics copy ${name} ${name}-${count} --partitions ${count}`;
  return (
    <>
      For this count, copy the records to a new topic: <code>{command}</code>{" "}
      <CopyButton text={command} />
    </>
  );
}

function Truncation({ topic, onChanged }: SettingsTabProps) {
  const [isAsking, setAsking] = useState(false);
  const obstacle = topic.deletionProtection
    ? "Turn deletion protection off first."
    : keepsKeysForEver(topic) && "It keeps each key for ever. Write a tombstone to delete one.";
  return (
    <div class="card row">
      <div class="fill">
        <h2>Truncate this topic</h2>
        <p class="muted">{obstacle || "Its oldest records go for good, or all of them."}</p>
      </div>
      <button class="danger" disabled={!!obstacle} onClick={() => setAsking(true)}>
        Truncate…
      </button>
      {isAsking && (
        <TruncateDialog topic={topic} onTruncated={onChanged} onClose={() => setAsking(false)} />
      )}
    </div>
  );
}

function Deletion({ topic }: { topic: TopicDescription }) {
  const [isAsking, setAsking] = useState(false);
  const { deletionProtection } = topic;
  return (
    <div class="card row">
      <div class="fill">
        <h2>Delete this topic</h2>
        <p class="muted">
          {deletionProtection
            ? "Turn deletion protection off first."
            : "Its records go for good, and so do groups' offsets in it."}
        </p>
      </div>
      <button class="danger" disabled={deletionProtection} onClick={() => setAsking(true)}>
        Delete topic…
      </button>
      {isAsking && <DeletionDialog topic={topic} onClose={() => setAsking(false)} />}
    </div>
  );
}

function DeletionDialog({ topic, onClose }: { topic: TopicDescription; onClose: () => void }) {
  const { api } = useSession();
  const { name, managedBy } = topic;
  const preview = usePreview(
    (signal) => countedTopic(api, name, signal),
    (now, shown) => now.id !== shown.id || isWorse(lossByDeletion(now), lossByDeletion(shown)),
  );
  return (
    <ConfirmDialog
      title={`Delete ${name}?`}
      label="Delete topic"
      name={name}
      preview={preview}
      onConfirm={() => goAfter(api.deleteTopic(name), href(["topics"]))}
      onClose={onClose}
    >
      <Notice
        tone="warning"
        role="status"
        title={preview.data ? lossByDeletion(preview.data).summary : "Counting its records…"}
      >
        The topic goes from the brokers and from S3. This cannot be undone.
      </Notice>
      {managedBy && (
        <Notice tone="warning">
          The stack {managedBy} declares this topic, and will go on believing that it exists.
        </Notice>
      )}
    </ConfirmDialog>
  );
}
