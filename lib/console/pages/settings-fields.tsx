import type { ComponentChildren } from "preact";
import type { TopicSettings } from "#core/protocol/topics.ts";
import type { Costs } from "../model/costs.ts";
import { type Edits, type Entry, entryOf, type Problems } from "../model/edits.ts";
import { SECTIONS, SETTING_NAMES, type SettingName, SETTINGS } from "../model/settings.ts";
import { ExactText } from "../ui/exact-text.tsx";
import { Field, Input, Select, type Ties } from "../ui/fields.tsx";

interface SettingsFieldsProps {
  /** Shown wherever nothing has been typed. */
  readonly settings: TopicSettings;
  readonly edits: Edits;
  readonly problems: Problems;
  readonly costs: Costs;
  /** What to do about a problem. */
  readonly advice?: Partial<Record<SettingName, ComponentChildren>>;
  readonly isLocked?: (name: SettingName) => boolean;
  readonly onEdit: (edits: Edits) => void;
}

export function SettingsFields({
  settings,
  edits,
  problems,
  costs,
  advice,
  isLocked,
  onEdit,
}: SettingsFieldsProps) {
  const field = (name: SettingName) => {
    const { label, help, isFixed } = SETTINGS[name];
    return (
      <Field
        key={name}
        label={label}
        help={isFixed ? `${help} Fixed once the topic exists.` : help}
        problem={
          problems[name] && (
            <>
              {problems[name]} {advice?.[name]}
            </>
          )
        }
        warning={costs[name]}
      >
        {(ties) => (
          <Control
            name={name}
            ties={{ ...ties, disabled: isLocked?.(name) ?? false }}
            entry={edits[name] ?? entryOf(name, settings[name])}
            onEntry={(entry) => onEdit({ ...edits, [name]: entry })}
          />
        )}
      </Field>
    );
  };
  return (
    <>
      {SECTIONS.map((section) => (
        <fieldset key={section} class="card settings">
          <legend>{section}</legend>
          {SETTING_NAMES.filter((name) => SETTINGS[name].section === section).map(field)}
        </fieldset>
      ))}
    </>
  );
}

interface ControlProps {
  readonly name: SettingName;
  readonly ties: Ties & { readonly disabled: boolean };
  readonly entry: Entry;
  readonly onEntry: (entry: Entry) => void;
}

function Control({ name, ties, entry: { text, unit }, onEntry }: ControlProps) {
  const { label, choices, least, most = Infinity, units, none } = SETTINGS[name];
  if (SETTINGS[name].isJson) {
    const rows = text ? 12 : 2;
    const placeholder = '{ "type": "object", "required": ["id"] }';
    return (
      <ExactText
        {...ties}
        {...{ rows, placeholder }}
        value={text}
        onValue={(text) => onEntry({ text })}
      />
    );
  }
  if (choices)
    return (
      <Select {...ties} options={choices} value={text} onValue={(text) => onEntry({ text })} />
    );
  if (least === undefined) {
    return (
      <input
        {...ties}
        type="checkbox"
        checked={text === "true"}
        onChange={({ currentTarget }) => onEntry({ text: String(currentTarget.checked) })}
      />
    );
  }
  const isNone = none !== undefined && unit === none;
  const offered = Object.entries(units ?? {}).flatMap(([each, scale]) =>
    scale <= most ? each : [],
  );
  return (
    <>
      <Input
        {...ties}
        inputMode="decimal"
        disabled={ties.disabled || isNone}
        value={isNone ? "" : text}
        onValue={(text) => onEntry({ text, unit })}
      />
      {unit && (
        <Select
          aria-label={`${label}: unit`}
          disabled={ties.disabled}
          options={none ? [...offered, none] : offered}
          value={unit}
          onValue={(unit) => onEntry({ text, unit })}
        />
      )}
    </>
  );
}
