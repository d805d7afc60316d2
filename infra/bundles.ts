import { fileURLToPath } from "node:url";

export type BundleName =
  "broker" | "console" | "ingest" | "maintenance" | "probe" | "stack-resources";

/** A directory that infra/package.js made. The path holds from infra/ and from dist/ alike. */
export function bundlePath(name: BundleName): string {
  return fileURLToPath(new URL(`../dist/aws/${name}`, import.meta.url));
}
