import { nodePlatform } from "#adapters/node-platform.ts";
import { installedOpenTelemetry } from "#adapters/open-telemetry.ts";
import { Millrace as Client } from "#client/millrace.ts";
import type { MillraceOptions } from "#client/options.ts";

export * from "./common.ts";

export class Millrace extends Client {
  constructor(options: MillraceOptions) {
    const platform = nodePlatform({ ca: options?.ca, iam: options?.iam });
    super(options, { ...platform, logger: console, openTelemetry: installedOpenTelemetry });
  }
}
