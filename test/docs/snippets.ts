import { join } from "node:path";
import ts from "typescript";
import { ROOT } from "../processes/processes.ts";

/** What the snippets take for granted. Each may declare these names again for itself. */
const SURROUNDINGS = `
import type { Millrace, TopicClient, TopicMap } from "millrace";
import type { Stack, aws_ecs, aws_lambda, aws_sns } from "aws-cdk-lib";
declare global {
  const stack: Stack, alarmTopic: aws_sns.ITopic;
  const checkout: aws_lambda.Function, billingFunction: aws_lambda.Function, billing: aws_ecs.FargateService;
  interface Order { id: number; total: number }
  const queue: Millrace, orders: TopicClient<Order>, prices: TopicMap<number>;
  const backlog: Order[], savedCursor: string | undefined, signal: AbortSignal;
  function charge(order: Order): Promise<void>;
  function insert(rows: readonly unknown[]): Promise<void>;
  function store(rows: readonly unknown[], cursor: string): Promise<void>;
}`;

/** Compiles each snippet as a module that uses this package. */
export function typeErrorsIn(snippets: string[]): string[] {
  const files = new Map(
    [SURROUNDINGS, ...snippets].map((code, at) => [join(ROOT, `docs/snippet-${at}.ts`), code]),
  );
  const { config } = ts.readConfigFile(join(ROOT, "tsconfig.json"), ts.sys.readFile);
  const options = {
    ...ts.parseJsonConfigFileContent(config, ts.sys, ROOT).options,
    paths: {
      millrace: [join(ROOT, "lib/exports/node.ts")],
      "millrace/cdk": [join(ROOT, "infra/index.ts")],
      "millrace/testing": [join(ROOT, "lib/exports/testing.ts")],
    },
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => files.get(path) ?? ts.sys.readFile(path);
  const program = ts.createProgram([...files.keys()], options, host);
  return [...files.keys()]
    .flatMap((path) => ts.getPreEmitDiagnostics(program, program.getSourceFile(path)))
    .map((diagnostic) => ts.formatDiagnostic(diagnostic, host));
}
