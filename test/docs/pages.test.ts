// What can be checked of the docs without running anything. main.ts runs their examples.
import fs from "node:fs";
import { dirname, join } from "node:path";
import manifest from "../../package.json" with { type: "json" };
import { ROOT } from "../processes/processes.ts";
import { PAGES, read } from "./pages.ts";

const exists = (path: string) => fs.existsSync(join(ROOT, path));
const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, it]) => it);

/** As GitHub makes them. */
function anchorsOf(page: string): string[] {
  const headings = found(read(page).replace(/^```.*?^```$/gms, ""), /^#+ (.*)/gm);
  return headings.map((text) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test.each(PAGES)("every link, path and script in %s exists", (page) => {
  const text = read(page);
  const isBroken = (link: string) => {
    const [file, anchor] = link.split("#");
    const target = file === "" ? page : join(dirname(page), file);
    return !exists(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  };
  const paths = found(text, /[` ]((?:bin|infra|lambdas|lib|test)\/[\w./-]*)`/g);

  expect(found(text, /\]\((?!https?:)([^)]+)\)/g).filter(isBroken)).toEqual([]);
  // The benchmark makes its target directories.
  expect(paths.filter((path) => !exists(path) && !path.endsWith("/target"))).toEqual([]);
  expect(found(text, /npm run ([\w:]+)/g).filter((name) => !manifest.scripts[name])).toEqual([]);
  expect(found(text, /millrace-([\d.]+)\.tgz/g).filter((it) => it !== manifest.version)).toEqual(
    [],
  );
});

test("the README's table leads to every page", () => {
  const [, table] = read("README.md").split("## Manual");
  expect(new Set(found(table, /\]\(([^)#]+)/g))).toEqual(new Set(PAGES.slice(1)));
});

test("the page of errors has each code that the client, the command line and a start can give", () => {
  const sources = fs
    .readdirSync(join(ROOT, "lib"), { recursive: true, encoding: "utf8" })
    .filter((name) => /^(client|tools|exports|broker)\/.*\.ts$/.test(name))
    .map((name) => read(`lib/${name}`));
  const codes = new Set(found(sources.join(), /new MillraceError\(\s*"(\w+)"/g));
  // The doctor and the maintenance schedule each throw one to themselves.
  for (const code of ["warning", "skipped", "lambda_limit"]) codes.delete(code);

  expect(codes).toContain("buffer_full");
  expect([...codes].filter((code) => !read("docs/errors.md").includes(`\`${code}\``))).toEqual([]);
});
