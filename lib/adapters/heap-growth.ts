import { type NodeGCPerformanceDetail, PerformanceObserver, constants } from "node:perf_hooks";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { MIB } from "../protocol/limits.ts";

/** How much garbage may gather between two full collections. */
const HEADROOM_BYTES = 48 * MIB;
const LEAST_PERCENT = 30;

/**
 * V8 lets memory grow by a factor that it picks. For a small heap that batches stream through, that
 * means a full collection every few megabytes, and for a large one, several times its size in
 * garbage. This makes the allowance about the same number of bytes for both.
 */
export function steadyHeapGrowth(): void {
  // Swept in the background, buffers that a minor collection found dead would count a while longer.
  setFlagsFromString("--no-concurrent-array-buffer-sweeping");
  const adjust = () => {
    const percent = Math.round((100 * HEADROOM_BYTES) / getHeapStatistics().used_heap_size);
    setFlagsFromString(`--heap-growing-percent=${Math.max(LEAST_PERCENT, percent)}`);
  };
  const isFull = (entry: object) =>
    (entry as { detail: NodeGCPerformanceDetail }).detail.kind ===
    constants.NODE_PERFORMANCE_GC_MAJOR;
  new PerformanceObserver((list) => {
    if (list.getEntries().some(isFull)) adjust();
  }).observe({ type: "gc" });
  adjust();
}
