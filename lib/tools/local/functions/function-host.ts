import { join } from "node:path";
import { type HttpServer, serveHttp } from "#adapters/node-http-server.ts";
import type { ServerIdentity } from "#adapters/tls/identity.ts";
import { MIB } from "#core/protocol/limits.ts";
import { LogFile } from "../log-file.ts";
import type { Plan } from "../options.ts";
import { lambdaApi } from "./lambda-api.ts";
import { LocalFunction } from "./local-function.ts";
import { functionPlansOf } from "./options.ts";

/** Room for Lambda's largest event, and for all that three brokers may have open. */
const LIMITS = { requestBytes: 6 * MIB, bufferedBytes: 512 * MIB };

export const PROBE_FUNCTION = "millrace-probe";

/** Stands in for Lambda. Without it, a local cluster's brokers would turn to AWS. */
export class FunctionHost {
  private readonly functions: readonly LocalFunction[];
  private server: HttpServer | undefined;

  constructor({ functions, dataDir, onFunctionLog }: Plan, environment: () => NodeJS.ProcessEnv) {
    this.functions = [...functions, ...functionPlansOf({ [PROBE_FUNCTION]: () => undefined })].map(
      (plan) => {
        const file = new LogFile(join(dataDir, "logs", `function-${plan.name}.log`));
        const log = (line: string) => {
          file.append(`${line}\n`);
          onFunctionLog(plan.name, line);
        };
        return new LocalFunction(plan, { environment, log });
      },
    );
  }

  get url(): string | undefined {
    return this.server?.url;
  }

  async start(identity: ServerIdentity | undefined): Promise<void> {
    this.server = await serveHttp("127.0.0.1:0", lambdaApi(this.functions), {
      identity,
      ...LIMITS,
    });
  }

  /** Once the cluster's address is known, which a function's code may read as it loads. */
  async warmUp(): Promise<void> {
    await Promise.all(this.functions.map((one) => one.warmUp()));
  }

  async stop(): Promise<void> {
    await this.server?.close({ graceMs: 0 });
    await Promise.all(this.functions.map((one) => one.stop()));
  }
}
