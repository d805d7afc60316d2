import fs from "node:fs";
import ts from "typescript";
import type { Project } from "./project.ts";

export interface Setup {
  /** It decides whether Node's resolutions take the files as ES modules or as CommonJS. */
  readonly extension: ".ts" | ".mts" | ".cts";
  /** As in tsconfig.json. */
  readonly options: object;
}

/** Parsing the declarations of the CDK takes seconds, so the programs share what they parse. */
const parsed = new Map<string, ts.SourceFile>();

/** Compiles these files of the project strictly, and Millrace's declarations with them. */
export function compile(project: Project, names: string[], { extension, options }: Setup) {
  const files = names.map((name) => project.path(`compiled-${name}${extension}`));
  names.forEach((name, at) => fs.copyFileSync(project.path(`${name}.ts`), files[at]));
  const json = { strict: true, noEmit: true, target: "es2022", ...options };
  const settings = ts.convertCompilerOptionsFromJson(json, project.directory).options;
  const host = ts.createCompilerHost(settings);
  const { getSourceFile } = host;
  host.getCurrentDirectory = () => project.directory;
  host.getSourceFile = (path, ...rest) => {
    if (path.startsWith(project.directory)) return getSourceFile(path, ...rest);
    if (!parsed.has(path)) parsed.set(path, getSourceFile(path, ...rest));
    return parsed.get(path);
  };
  const program = ts.createProgram(files, settings, host);
  const own = program
    .getSourceFiles()
    .filter(({ fileName }) => /\/compiled-|\/node_modules\/millrace\//.test(fileName));
  const diagnostics = [
    ...program.getOptionsDiagnostics(),
    ...own.flatMap((file) => program.getSyntacticDiagnostics(file)),
    ...own.flatMap((file) => program.getSemanticDiagnostics(file)),
  ];
  return { errors: ts.formatDiagnostics(diagnostics, host), exported: exportsIn(program, files) };
}

/** The names, types included, of each entry point of Millrace that the files import. */
function exportsIn(program: ts.Program, files: string[]): Record<string, string[]> {
  const checker = program.getTypeChecker();
  const entryPoints = files
    .flatMap((file) => program.getSourceFile(file).statements.filter(ts.isImportDeclaration))
    .map(({ moduleSpecifier }) => moduleSpecifier as ts.StringLiteral)
    .filter(({ text }) => text.startsWith("millrace"));
  return Object.fromEntries(
    entryPoints.map((entryPoint) => {
      const module = checker.getSymbolAtLocation(entryPoint);
      const symbols = module ? checker.getExportsOfModule(module) : [];
      return [entryPoint.text, symbols.map(({ name }) => name).sort()];
    }),
  );
}
