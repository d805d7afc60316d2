// Loaded into each process of a cluster. On SIGUSR2 it writes down what the process holds.
import fs from "node:fs";
import { join } from "node:path";
import v8 from "node:v8";
import vm from "node:vm";

v8.setFlagsFromString("--expose-gc");
const collect = vm.runInNewContext("gc");

process.on("SIGUSR2", () => {
  // The second collection waits for the buffers that the first found dead to be freed.
  collect();
  collect();
  const { heapUsed, external, rss } = process.memoryUsage();
  const handles = fs.readdirSync("/dev/fd").length;
  const path = join(process.env.FOOTPRINT_DIRECTORY, String(process.pid));
  const footprint = { heldBytes: heapUsed + external, residentBytes: rss, handles };
  fs.writeFileSync(`${path}.new`, JSON.stringify(footprint));
  fs.renameSync(`${path}.new`, path);
});
