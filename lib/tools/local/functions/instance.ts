import { createInterface } from "node:readline";
import { Worker } from "node:worker_threads";
import { messageOf } from "#core/runtime/errors.ts";
import type { FunctionReply } from "#core/runtime/functions.ts";
import { deferred } from "#core/runtime/tasks.ts";
import { programPath } from "../child.ts";
import { callHandler, failedReply, type HandlerCall } from "./handler-call.ts";
import type { FunctionPlan, HandlerFile } from "./options.ts";

/** What Lambda calls an execution environment. It takes one call at a time, and none rejects. */
export interface Instance {
  /** Gives the reply to any call, if the code could not be loaded. */
  readonly loaded: Promise<FunctionReply | undefined>;
  readonly isAlive: boolean;
  call(call: HandlerCall): Promise<FunctionReply>;
  end(): Promise<unknown>;
}

export interface Surroundings {
  readonly environment: () => NodeJS.ProcessEnv;
  readonly log: (line: string) => void;
}

export function startInstance({ code, name }: FunctionPlan, around: Surroundings): Instance {
  if (typeof code !== "function") return new Thread(code, name, around);
  const nothing = Promise.resolve(undefined);
  const call = (one: HandlerCall) => callHandler(code, one);
  return { loaded: nothing, isAlive: true, call, end: () => nothing };
}

/** It has modules of its own, and can be ended in the middle of a loop. */
class Thread implements Instance {
  readonly loaded: Promise<FunctionReply | undefined>;
  isAlive = true;
  private readonly worker: Worker;
  private answer = deferred<FunctionReply | "ready">();

  constructor(file: HandlerFile, name: string, { environment, log }: Surroundings) {
    const env = { ...environment(), AWS_LAMBDA_FUNCTION_NAME: name };
    const options = { workerData: file, env, execArgv: [], stdout: true, stderr: true };
    const worker = (this.worker = new Worker(programPath("function-thread"), options));
    for (const input of [worker.stdout, worker.stderr]) createInterface({ input }).on("line", log);
    const die = (reason: string) => {
      this.isAlive = false;
      this.answer.resolve(failedReply("Runtime.ExitError", reason));
    };
    worker.on("message", (message: FunctionReply | "ready") => this.answer.resolve(message));
    worker.on("error", (error) => die(messageOf(error)));
    worker.on("exit", (status) => die(`The function exited with status ${status}`));
    this.loaded = this.answer.promise.then((first) => (first === "ready" ? undefined : first));
  }

  call(call: HandlerCall): Promise<FunctionReply> {
    this.answer = deferred();
    this.worker.postMessage(call);
    return this.answer.promise as Promise<FunctionReply>;
  }

  end(): Promise<unknown> {
    return this.worker.terminate();
  }
}
