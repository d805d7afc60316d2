// Prints what each entry point exports, and whether `require` gives the very same things.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const found = {};
for (const entryPoint of process.argv.slice(2)) {
  const exported = Object.entries(await import(entryPoint));
  const shared = exported.map(([name, value]) => [name, require(entryPoint)[name] === value]);
  found[entryPoint] = Object.fromEntries(shared);
}
console.log(JSON.stringify(found));
