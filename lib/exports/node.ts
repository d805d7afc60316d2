import { carryingTrace } from "#adapters/lambda-trace.ts";
import { nodeClock } from "#adapters/node-clock.ts";
import { nodeCodecs } from "#adapters/node-codecs.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { nodeRandom } from "#adapters/node-random.ts";
import { Millrace as Client } from "#client/millrace.ts";
import type { MillraceOptions } from "#client/options.ts";

export * from "./common.ts";

export class Millrace extends Client {
  constructor(options: MillraceOptions) {
    const transport = carryingTrace(createHttpTransport());
    super(options, {
      clock: nodeClock,
      random: nodeRandom,
      codecs: nodeCodecs,
      transport,
      logger: console,
    });
  }
}
