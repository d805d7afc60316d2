// Makes all that the package ships. npm runs this to pack, to install from git, and for `npx
// millrace` in a checkout, so it must take no time when nothing has changed.
import {
  BUILD_STAMP,
  IS_PACKING,
  PACKAGE_STAMP,
  isCurrent,
  replaceFile,
  sourcesDigest,
} from "./stamps.js";

const digest = sourcesDigest();
// A build for packing also clears out the chunks of earlier ones.
if (IS_PACKING || !isCurrent(BUILD_STAMP)) await import("./build.js");
if (!isCurrent(PACKAGE_STAMP)) {
  await import("../infra/package.js");
  await import("./types.js");
  replaceFile(PACKAGE_STAMP, digest);
}
