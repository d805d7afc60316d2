import { nodePlatform } from "#adapters/node-platform.ts";
import { Millrace as Client } from "#client/millrace.ts";
import type { MillraceOptions } from "#client/options.ts";

export * from "./common.ts";

export class Millrace extends Client {
  constructor(options: MillraceOptions) {
    super(options, { ...nodePlatform({ ca: options?.ca, iam: options?.iam }), logger: console });
  }
}
