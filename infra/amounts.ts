// Settings that are given as a Duration or a Size, in the place of the API's numbers.
import type { Duration, Size } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { badOption } from "./checks.ts";

type Amount = Partial<Pick<Duration, "toMilliseconds"> & Pick<Size, "toBytes">>;

/** `names` gives the API's name for each option. All other options pass as they are. */
export function withNumbers(
  scope: Construct,
  options: object,
  names: Readonly<Record<string, string>>,
): Record<string, unknown> {
  const settings: Record<string, unknown> = { ...options };
  for (const [option, setting] of Object.entries(names)) {
    const amount = settings[option] as Amount | null | undefined;
    delete settings[option];
    if (amount === undefined) continue;
    if (settings[setting] !== undefined)
      throw badOption(scope, `Give ${option} or ${setting}, not both.`);
    const isTime = setting.endsWith("Ms");
    settings[setting] =
      amount === null ? null : isTime ? amount.toMilliseconds?.() : amount.toBytes?.();
    if (settings[setting] !== undefined) continue;
    const example = isTime ? "Duration.days(30)" : "Size.mebibytes(8)";
    throw badOption(scope, `${option} must be such as ${example}. A number goes in ${setting}.`);
  }
  return settings;
}
