import { InvalidArgumentError } from "commander";
import { isPlausibleEpochMs } from "#core/records/time-units.ts";
import { messageOf } from "#core/runtime/errors.ts";

export function integer(least: number, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^\d[\d_]*$/.test(text) ? Number(text.replaceAll("_", "")) : NaN;
    if (value >= least && value <= most) return value;
    const range = most < Number.MAX_SAFE_INTEGER ? `from ${least} to ${most}` : `${least} or more`;
    throw new InvalidArgumentError(`Give a whole number, ${range}.`);
  };
}

/** Commander turns a parser's `null` into "", so "none" stays a word until it is sent. */
export function orNone<T>(parse: (text: string) => T): (text: string) => T | "none" {
  return (text) => {
    if (/^(none|null|forever)$/i.test(text)) return "none";
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error).slice(0, -1)}, or "none" for no limit.`);
    }
  };
}

export function boolean(text: string): boolean {
  if (text === "true" || text === "false") return text === "true";
  throw new InvalidArgumentError('Give "true" or "false".');
}

/** The flag may also be given several times. */
export function names(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(",").map((name) => name.trim())];
}

/** The flag may be given several times. */
export function namedFile(text: string, earlier: Record<string, string> = {}) {
  const [, name, file] = /^([^=]+)=(.+)$/.exec(text) ?? [];
  if (!name || !file) throw new InvalidArgumentError("Give both, as in billing=./billing.mjs.");
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError("Give each name once.");
  return { ...earlier, [name]: file };
}

/** The server checks a word, an ISO 8601 time and a number's unit. */
export function start(text: string): number | string {
  return /^\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

/** Longer ago than any record is the beginning. */
export function timeAgoMs(durationMs: number): number {
  const timeMs = Date.now() - durationMs;
  return isPlausibleEpochMs(timeMs) ? timeMs : 0;
}

export function delimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (/^[^"\r\n]$/u.test(text)) return text;
  throw new InvalidArgumentError('Give one character, or "tab".');
}

const DAY_MS = 86_400_000;
const UNITS_MS = [
  [/^(ms|millis(econds?)?)$/i, 1],
  [/^s(ec(ond)?s?)?$/i, 1000],
  // A capital M alone might be months.
  [/^m$/, 60_000],
  [/^min(ute)?s?$/i, 60_000],
  [/^h(rs?|ours?)?$/i, 3_600_000],
  [/^d(ays?)?$/i, DAY_MS],
  [/^w(eeks?)?$/i, 7 * DAY_MS],
] as const;

export function durationMs(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(text.trim()) ?? [];
  const [, unitMs] = UNITS_MS.find(([pattern]) => pattern.test(unit)) ?? [];
  if (unitMs !== undefined) return Math.round(Number(amount) * unitMs);
  throw new InvalidArgumentError(
    "Give a duration with its unit, such as 500ms, 30s, 5m, 1h or 7d.",
  );
}

const UNIT_BYTES: Record<string, number> = {
  ...{ "": 1, b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12 },
  ...{ kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 },
};

export function sizeBytes(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([kmgt]i?b|b?)$/i.exec(text.trim()) ?? [];
  const unitBytes = UNIT_BYTES[unit.toLowerCase()];
  if (amount && unitBytes) return Math.round(Number(amount) * unitBytes);
  throw new InvalidArgumentError("Give a size with its unit, such as 512KiB, 8MiB, 2GiB or 5GB.");
}
