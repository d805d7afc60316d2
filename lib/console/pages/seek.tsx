import { useState } from "preact/hooks";
import type { TopicPartition } from "#core/protocol/cluster.ts";
import type { GroupDescription, SeekRequest, SeekTarget } from "#core/protocol/groups.ts";
import { MAX_PARTITIONS } from "#core/protocol/limits.ts";
import { hasCode } from "#core/runtime/errors.ts";
import { wholeNumber } from "../browser/address.ts";
import { clock } from "../browser/clock.ts";
import { rest, TYPING_PAUSE_MS, useAction, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { phraseOf } from "../model/counts.ts";
import { TIME_UNITS, toLocalInput } from "../model/format.ts";
import { effectOf, type Move, movesOf } from "../model/moves.ts";
import { Buttons, Dialog, Outdated } from "../ui/dialog.tsx";
import { Form, PartitionField, SelectField, TextField, TimeField } from "../ui/fields.tsx";
import { Loaded, Notice } from "../ui/notices.tsx";
import { type Column, PagedTable } from "../ui/table.tsx";

const TARGETS = {
  earliest: "The earliest record",
  latest: "The end",
  offset: "An offset",
  time: "A time",
  timestamp: "A record's own timestamp",
};

export interface SeekStart extends Pick<SeekRequest, "topic" | "partition" | "to"> {
  /** The goal is fixed, and the group may only go forward to it. */
  readonly isSkip?: boolean;
}

interface Draft {
  readonly topic: string;
  readonly partition: number | undefined;
  readonly target: keyof typeof TARGETS;
  readonly offset: string;
  readonly time: string;
}

interface SeekProps {
  readonly group: GroupDescription;
  /** Those that may be moved. */
  readonly partitions: readonly TopicPartition[];
  readonly initial: SeekStart;
  readonly onMoved: () => void;
  readonly onClose: () => void;
}

/** Nothing can be moved until its preview is on the screen, and then only just as it is shown. */
export function SeekDialog({ group, partitions, initial, onMoved, onClose }: SeekProps) {
  const { api } = useSession();
  const [draft, setDraft] = useState(() => draftOf(initial));
  const [refusalCount, setRefusalCount] = useState(0);
  const [allowProgress, setAllowProgress] = useState(false);
  const [moved, setMoved] = useState<readonly Move[]>();
  const action = useAction();
  const to = targetOf(draft);
  const request = to && { topic: draft.topic, partition: draft.partition, to };
  const preview = useResource(
    async (signal) => {
      if (!request || !(await rest(TYPING_PAUSE_MS, signal))) return undefined;
      const result = await api.seek(group.name, { ...request, dryRun: true });
      return { expected: result.offsets, moves: await movesOf(api, result) };
    },
    [draft, refusalCount],
  );
  const isPast = initial.isSkip && preview.data?.moves.some(({ direction }) => direction <= 0);
  const expected = isPast ? undefined : preview.data?.expected;
  const seek = async () => {
    if (!request || !expected) return;
    try {
      setMoved(
        await movesOf(api, await api.seek(group.name, { ...request, expected, allowProgress })),
      );
    } catch (error) {
      if (!hasCode(error, "offsets_changed", "offset_out_of_range")) throw error;
      setRefusalCount(refusalCount + 1);
    }
    onMoved();
  };
  const { isSkip, topic, partition } = initial;
  const title = isSkip ? `Skip in ${topic}/${partition}` : `Seek ${group.name}`;
  return (
    <Dialog title={title} isBusy={action.isBusy} onClose={onClose}>
      {moved ? (
        <Moved group={group} moves={moved} onClose={onClose} />
      ) : (
        <Form onSubmit={() => action.run(seek)}>
          {refusalCount > 0 && !isPast && <Outdated key={refusalCount} />}
          {!isSkip && (
            <SeekFields draft={draft} partitions={partitions} isValid={!!to} onDraft={setDraft} />
          )}
          {isPast && (
            <Notice tone="info" role="status" title="There is nothing to skip">
              The group has got past it meanwhile, and was not moved.
            </Notice>
          )}
          {request && !isPast && (
            <Loaded resource={preview}>
              {(data) => data && <Moves group={group} moves={data.moves} />}
            </Loaded>
          )}
          {refusalCount > 0 && !isSkip && (
            <ProgressChoice isAllowed={allowProgress} onAllowed={setAllowProgress} />
          )}
          <Buttons
            action={action}
            label="Move offsets"
            look="danger"
            isReady={expected !== undefined}
            onCancel={onClose}
          />
        </Form>
      )}
    </Dialog>
  );
}

function Moved({ onClose, ...moved }: MovesProps & Pick<SeekProps, "onClose">) {
  return (
    <>
      <Moves {...moved} isDone />
      <div class="row end">
        <button class="primary" onClick={onClose}>
          Done
        </button>
      </div>
    </>
  );
}

/** Without it, a group that commits all the time could never be moved. */
function ProgressChoice(props: { isAllowed: boolean; onAllowed: (isAllowed: boolean) => void }) {
  return (
    <label class="control">
      <input
        type="checkbox"
        checked={props.isAllowed}
        onChange={({ currentTarget }) => props.onAllowed(currentTarget.checked)}
      />
      <span>Move it even if it reads on meanwhile. A skip never takes it back.</span>
    </label>
  );
}

function draftOf({ topic, partition, to }: SeekStart): Draft {
  const offset = typeof to === "object" && "offset" in to ? String(to.offset) : "";
  const time = toLocalInput(clock.nowMs() - TIME_UNITS.hours);
  return { topic, partition, target: typeof to === "string" ? to : "offset", offset, time };
}

function targetOf({ target, ...draft }: Draft): SeekTarget | undefined {
  const [offset, time] = [wholeNumber(draft.offset.trim()), Date.parse(draft.time)];
  if (target === "offset") return offset === undefined ? undefined : { offset };
  if (target === "time") return time >= 0 ? { time } : undefined;
  if (target === "timestamp") return time >= 0 ? { timestamp: time } : undefined;
  return target;
}

interface SeekFieldsProps extends Pick<SeekProps, "partitions"> {
  readonly draft: Draft;
  readonly isValid: boolean;
  readonly onDraft: (draft: Draft) => void;
}

function SeekFields({ draft, partitions, isValid, onDraft }: SeekFieldsProps) {
  const change = (fields: Partial<Draft>) => onDraft({ ...draft, ...fields });
  const topics = [...new Set(partitions.map(({ topic }) => topic))];
  const known = partitions.filter(({ topic }) => topic === draft.topic);
  const count = Math.min(MAX_PARTITIONS, 1 + Math.max(...known.map(({ partition }) => partition)));
  return (
    <div class="pairs">
      <SelectField
        label="Topic"
        options={topics}
        value={draft.topic}
        onValue={(topic) => change({ topic, partition: undefined })}
      />
      <PartitionField
        count={count}
        none="All"
        value={draft.partition}
        onValue={(partition) => change({ partition })}
      />
      <SelectField<Draft["target"]>
        label="Move to"
        options={TARGETS}
        value={draft.target}
        onValue={(target) => change({ target })}
      />
      {draft.target === "offset" && (
        <TextField
          label="Next offset to read"
          problem={!isValid && draft.offset !== "" && "Enter a whole number."}
          inputMode="numeric"
          value={draft.offset}
          onValue={(offset) => change({ offset })}
        />
      )}
      {(draft.target === "time" || draft.target === "timestamp") && (
        <TimeField value={draft.time} onValue={(time) => change({ time })} />
      )}
    </div>
  );
}

/** Kafka's clients read the group's offsets only when they are given a partition. */
function adviceFor({ kafkaProtocol, members }: GroupDescription, isDone = false): string {
  if (!kafkaProtocol) return "Members need not stop. Their next poll reads from the new position.";
  if (isDone) return "Each consumer reads from there once it has joined, or started, again.";
  return members.length > 0
    ? "This expels every member of the group. They rejoin by themselves, and read from the new offsets. In other partitions, what they had not committed is read again."
    : "The group has no members. A consumer that assigns itself partitions would not notice the move, and would commit over it: stop it first, and start it again afterwards.";
}

const MOVE_COLUMNS: Column<Move>[] = [
  { heading: "Partition", cell: ({ partition }) => partition },
  { heading: "From", look: "figure", cell: ({ previous }) => previous ?? "none" },
  { heading: "To", look: "figure", cell: ({ offset }) => offset },
  {
    heading: "Effect",
    look: "fill",
    cell: ({ previous, direction, records }) => {
      if (direction === 0) return previous === null ? "Starts there" : "None";
      return `${direction > 0 ? "Skips" : "Repeats"} ${phraseOf(records)}`;
    },
  },
];

interface MovesProps extends Pick<SeekProps, "group"> {
  readonly moves: readonly Move[];
  readonly isDone?: boolean;
}

function Moves({ group, moves, isDone }: MovesProps) {
  return (
    <>
      <Notice
        tone={isDone ? "good" : "warning"}
        role="status"
        title={
          isDone ? `Moved. ${effectOf(moves, "will")}` : `Preview: ${effectOf(moves, "would")}`
        }
      >
        {adviceFor(group, isDone)}
      </Notice>
      <PagedTable
        label="Moves"
        columns={MOVE_COLUMNS}
        rows={moves}
        keyOf={({ partition }) => partition}
      />
    </>
  );
}
