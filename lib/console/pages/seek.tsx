import { useState } from "preact/hooks";
import type { OffsetStatus, SeekRequest, SeekResult, SeekTarget } from "../../protocol/groups.ts";
import { wholeNumber } from "../browser/address.ts";
import { clock } from "../browser/clock.ts";
import { rest, useAction, useResource } from "../browser/resource.ts";
import { useSession } from "../browser/session.ts";
import { formatCount, plural, sum, TIME_UNITS, toLocalInput } from "../model/format.ts";
import { Buttons, Dialog } from "../ui/dialog.tsx";
import { Form, PartitionField, SelectField, TextField, TimeField } from "../ui/fields.tsx";
import { Loaded, Notice } from "../ui/notices.tsx";
import { type Column, PagedTable } from "../ui/table.tsx";

const TARGETS = {
  earliest: "The earliest record",
  latest: "The end",
  offset: "An offset",
  time: "A time",
};
/** So that an offset is not previewed digit by digit. */
const TYPING_PAUSE_MS = 200;

type Move = SeekResult["offsets"][number];

interface Draft {
  readonly topic: string;
  readonly partition: number | undefined;
  readonly target: keyof typeof TARGETS;
  readonly offset: string;
  readonly time: string;
}

interface SeekProps {
  readonly group: string;
  /** Those that may be moved. */
  readonly offsets: readonly OffsetStatus[];
  readonly initial: SeekRequest;
  readonly onMoved: () => void;
  readonly onClose: () => void;
}

/** Nothing can be moved until the preview of that very move is on the screen. */
export function SeekDialog({ group, offsets, initial, onMoved, onClose }: SeekProps) {
  const { api } = useSession();
  const [draft, setDraft] = useState(() => draftOf(initial));
  const [moved, setMoved] = useState<SeekResult>();
  const action = useAction();
  const to = targetOf(draft);
  const request = to && { topic: draft.topic, partition: draft.partition, to };
  const preview = useResource(
    async (signal) => {
      const isWanted = request && (await rest(TYPING_PAUSE_MS, signal));
      return isWanted ? api.seek(group, { ...request, dryRun: true }) : undefined;
    },
    [draft],
  );
  const seek = async () => {
    if (!request) return;
    setMoved(await api.seek(group, request));
    onMoved();
  };
  return (
    <Dialog title={`Seek ${group}`} onClose={onClose}>
      {moved ? (
        <>
          <Moves result={moved} />
          <div class="row end">
            <button class="primary" onClick={onClose}>
              Done
            </button>
          </div>
        </>
      ) : (
        <Form onSubmit={() => action.run(seek)}>
          <SeekFields
            draft={draft}
            offsets={offsets}
            isValid={to !== undefined}
            onDraft={setDraft}
          />
          {request && (
            <Loaded resource={preview}>{(result) => result && <Moves result={result} />}</Loaded>
          )}
          <Buttons
            action={action}
            label="Move offsets"
            look="danger"
            isReady={preview.data !== undefined}
            onCancel={onClose}
          />
        </Form>
      )}
    </Dialog>
  );
}

function draftOf({ topic, partition, to }: SeekRequest): Draft {
  const offset = typeof to === "object" && "offset" in to ? String(to.offset) : "";
  const time = toLocalInput(clock.nowMs() - TIME_UNITS.hours);
  return { topic, partition, target: typeof to === "string" ? to : "offset", offset, time };
}

function targetOf({ target, ...draft }: Draft): SeekTarget | undefined {
  const [offset, time] = [wholeNumber(draft.offset.trim()), Date.parse(draft.time)];
  if (target === "offset") return offset === undefined ? undefined : { offset };
  if (target === "time") return time >= 0 ? { time } : undefined;
  return target;
}

interface SeekFieldsProps extends Pick<SeekProps, "offsets"> {
  readonly draft: Draft;
  readonly isValid: boolean;
  readonly onDraft: (draft: Draft) => void;
}

function SeekFields({ draft, offsets, isValid, onDraft }: SeekFieldsProps) {
  const change = (fields: Partial<Draft>) => onDraft({ ...draft, ...fields });
  const topics = [...new Set(offsets.map(({ topic }) => topic))];
  const count = offsets.filter(({ topic }) => topic === draft.topic).length;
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
      {draft.target === "time" && (
        <TimeField value={draft.time} onValue={(time) => change({ time })} />
      )}
    </div>
  );
}

const distanceOf = ({ offset, previous }: Move) => offset - (previous ?? offset);

const MOVE_COLUMNS: Column<Move>[] = [
  { heading: "Partition", cell: ({ partition }) => partition },
  { heading: "From", look: "figure", cell: ({ previous }) => previous },
  { heading: "To", look: "figure", cell: ({ offset }) => offset },
  {
    heading: "Effect",
    look: "fill",
    cell(move) {
      const distance = distanceOf(move);
      return distance === 0
        ? "None"
        : `${distance > 0 ? "Skips" : "Repeats"} ${formatCount(Math.abs(distance))}`;
    },
  },
];

function Moves({ result: { dryRun, offsets } }: { result: SeekResult }) {
  const [skipped = 0, repeated = 0] = [1, -1].map((sign) =>
    sum(offsets.map((move) => Math.max(0, sign * distanceOf(move)))),
  );
  const effects = [
    skipped > 0 && `skip ${plural(skipped, "record")}`,
    repeated > 0 && `get ${plural(repeated, "record")} again`,
  ].filter(Boolean);
  const effect =
    effects.length > 0
      ? `The group ${dryRun ? "would" : "will"} ${effects.join(" and ")}.`
      : "The group is there already.";
  return (
    <>
      <Notice
        tone={dryRun ? "warning" : "good"}
        role="status"
        title={dryRun ? `Preview: ${effect}` : `Moved. ${effect}`}
      >
        Members need not stop. Their next poll reads from the new position.
      </Notice>
      <PagedTable
        label="Moves"
        columns={MOVE_COLUMNS}
        rows={offsets}
        keyOf={({ partition }) => partition}
      />
    </>
  );
}
