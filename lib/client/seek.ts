import type { SeekTarget } from "#core/protocol/groups.ts";
import { CALL_OPTIONS, type CallOptions } from "./connection/api-client.ts";
import { checkOptions, type OptionKinds } from "./option-check.ts";

export interface SeekOptions extends CallOptions {
  /** @default every partition */
  readonly partition?: number | undefined;
  readonly dryRun?: boolean | undefined;
}

const SEEK_OPTIONS: OptionKinds<SeekOptions> = {
  partition: "any",
  dryRun: "boolean",
  ...CALL_OPTIONS,
};
const SEEK_TARGETS = { time: "any", timestamp: "any", offset: "any", cursor: "any" } as const;

/** The fields of a group's or a subscription's seek. */
export function seekFields(to: SeekTarget | Date, options: SeekOptions) {
  checkOptions("seek", options, SEEK_OPTIONS);
  const where = typeof to === "object" && "getTime" in Object(to) ? { time: to.valueOf() } : to;
  if (typeof where === "object") checkOptions("The target of a seek", where, SEEK_TARGETS);
  return { partition: options.partition, to: where, dryRun: options.dryRun };
}
