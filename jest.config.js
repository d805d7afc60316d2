import { availableParallelism } from "node:os";

export default {
  roots: ["test"],
  modulePathIgnorePatterns: ["/target/"],
  testMatch: ["**/*.test.ts"],
  setupFiles: ["./.tools/test-environment.cjs"],
  testTimeout: 60_000,
  // Tests of real processes often wait, and the extra worker takes the core meanwhile.
  maxWorkers: availableParallelism() + 1,
  transform: {
    "\\.[jt]s$": ["@swc/jest", { jsc: { target: "es2022", parser: { syntax: "typescript" } } }],
  },
  transformIgnorePatterns: [
    "/node_modules/(?!@middy/|@peculiar/|@exodus/|@hpcc-js/|asn1js/|pvtsutils/|pvutils/|p-limit/|tinyqueue/|yocto-queue/)",
  ],
  // Inside Jest's sandbox a global is slow to look up, and the simulator uses these all the time.
  sandboxInjectedGlobals: [
    ...["Array", "DataView", "JSON", "Map", "Math", "Number"],
    ...["Object", "Promise", "Set", "String", "Symbol", "Uint8Array"],
  ],
};
