// Makes all that the package ships. npm runs this at every install in a checkout, to pack, and to
// install from git, so it does only what is out of date.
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
