import { InvalidArgumentError } from "commander";

export function parseSeed(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

export function parseDurationMs(text: string): number {
  const [, count, unit] = /^([1-9]\d*)(s|m)?$/.exec(text) ?? [];
  if (count) return Number(count) * (unit === "m" ? 60_000 : 1000);
  throw new InvalidArgumentError("Give seconds or minutes, such as 90s or 20m.");
}
