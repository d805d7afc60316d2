// It needs Linux, unshare and python3.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build, ROOT } from "./processes.ts";

/** For two records, a key, a token and the cluster's secret: whether any packet held it. */
function overheard(mode: string): boolean[] {
  build();
  const directory = fs.mkdtempSync(join(tmpdir(), "millrace-capture-"));
  const file = join(directory, "packets");
  const work = [process.execPath, "captured-work.js", mode];
  const printed = execFileSync("unshare", ["-rn", "python3", "capture.py", file, ...work], {
    ...{ cwd: join(ROOT, "test/processes"), encoding: "utf8", timeout: 50_000 },
  });
  const packets = fs.readFileSync(file, "latin1").replaceAll("\\", "");
  fs.rmSync(directory, { recursive: true });
  expect(packets.length).toBeGreaterThan(100_000);
  return JSON.parse(printed).map((secret) => packets.includes(secret));
}

test("loopback shows records and keys without TLS, and none with it", () => {
  expect(overheard("plain")).toEqual(Array(5).fill(true));
  expect(overheard("tls")).toEqual(Array(5).fill(false));
}, 120_000);
