// From what was typed into the settings form to settings, or to what is wrong with it.
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { hasCode, messageOf } from "#core/runtime/errors.ts";
import { formatSize, inWholeUnits, listSome, withUnit } from "./format.ts";
import { SETTING_NAMES, type SettingName, SETTINGS } from "./settings.ts";

type Value = TopicSettings[SettingName];

/** What one setting's controls hold. */
export interface Entry {
  readonly text: string;
  readonly unit?: string | undefined;
}

/** Only what was touched, so that a save cannot undo someone else's change to another setting. */
export type Edits = Partial<Record<SettingName, Entry>>;
export type Problems = Partial<Record<SettingName | "name", string>>;

export interface EditedSettings {
  readonly settings: TopicSettings;
  /** Those that differ from the present ones; for a new topic, those that were given. */
  readonly changes: Partial<TopicSettings>;
  readonly problems: Problems;
}

export function entryOf(name: SettingName, value: Value): Entry {
  const { units, none } = SETTINGS[name];
  if (value === null) return { text: "", unit: none };
  if (typeof value === "object") return { text: JSON.stringify(value, null, 2) };
  if (typeof value !== "number" || !units) return { text: String(value) };
  const [amount, unit] = inWholeUnits(value, units);
  return { text: String(amount), unit };
}

export function formatSetting(name: SettingName, value: Value): string {
  if (typeof value === "boolean") return value ? "on" : "off";
  if (SETTINGS[name].isJson)
    return value ? `one of ${formatSize(JSON.stringify(value).length)}` : "none";
  const { text, unit } = entryOf(name, value);
  return value === null || !unit ? (unit ?? text) : withUnit(Number(text), unit);
}

export function applyEdits(present: TopicSettings | undefined, edits: Edits): EditedSettings {
  const given: Partial<Record<SettingName, Value>> = {};
  const problems: Problems = {};
  for (const name of SETTING_NAMES) {
    const entry = edits[name];
    const value = entry && valueOf(name, entry);
    if (entry && value === undefined) problems[name] = expectation(name);
    else if (entry && !isSame(value, present?.[name])) given[name] = value;
  }
  const changes = given as Partial<TopicSettings>;
  const settings = present ? { ...present, ...changes } : withDefaults(changes);
  // The server lowers it along with the replicas, unless it was set.
  const mayFollow = present && changes.minInSync === undefined;
  if (settings.minInSync > settings.replicas && !mayFollow) {
    problems.minInSync ??= `No write could succeed. Enter ${settings.replicas} or less, the number of replicas.`;
  }
  if (present && changes.partitions !== undefined) {
    const problem = growthProblem(present, changes.partitions);
    if (problem) problems.partitions = problem;
  }
  return { settings, changes, problems };
}

export function isSame(one: Value | undefined, other: Value | undefined): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}

/** Puts the server's refusal beside the field that it is about, if it is about one. */
export function placeRefusal(error: unknown): Problems {
  const message = messageOf(error);
  if (hasCode(error, "topic_exists")) return { name: "A topic with this name exists already." };
  if (hasCode(error, "not_enough_brokers")) return { replicas: message };
  const name = SETTING_NAMES.find((each) => message.includes(`"${each}"`));
  return name && hasCode(error, "invalid_request") ? { [name]: message } : {};
}

function valueOf(name: SettingName, { text, unit = "" }: Entry): Value | undefined {
  const { choices, least, most = Number.MAX_SAFE_INTEGER, units, none } = SETTINGS[name];
  if (SETTINGS[name].isJson) return text.trim() ? objectIn(text) : null;
  if (choices) return text as Value;
  if (least === undefined) return text === "true";
  if (unit === none) return null;
  if (!(units ? /^\d*\.?\d+$/ : /^\d+$/).test(text.trim())) return undefined;
  const value = Math.round(Number(text) * (units?.[unit] ?? 1));
  return least <= value && value <= most ? value : undefined;
}

function objectIn(text: string): Value | undefined {
  try {
    return text.trim().startsWith("{") ? (JSON.parse(text) as Value) : undefined;
  } catch {
    return undefined;
  }
}

function expectation(name: SettingName): string {
  if (SETTINGS[name].isJson) return "Enter a JSON object, or nothing.";
  const { least = 0, most, units } = SETTINGS[name];
  const [from, kind] = [formatSetting(name, least), units ? "an amount" : "a whole number"];
  if (most === undefined) return `Enter ${kind} of ${from} or more.`;
  return `Enter ${kind} from ${from} to ${formatSetting(name, most)}.`;
}

function growthProblem({ partitions, compact }: TopicSettings, wanted: number): string | undefined {
  if (compact)
    return "A compacted topic cannot grow, since a key's old value would stay behind in its old partition.";
  if (wanted < partitions) return `A topic cannot shrink from its ${partitions} partitions.`;
  if (wanted % partitions === 0) return undefined;
  const multiples = [2, 3]
    .map((times) => times * partitions)
    .filter((count) => count <= (SETTINGS.partitions.most ?? 0));
  const examples = multiples.length > 0 ? `, such as ${listSome(multiples)},` : "";
  return `Only whole multiples of ${partitions}${examples} keep each key's records in order.`;
}
