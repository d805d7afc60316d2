import { BackgroundTask } from "#core/runtime/background-task.ts";
import { every, type Cancel } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import type { AdminContext } from "./context.ts";
import { finishIntent } from "./intents.ts";
import { hasIntent } from "./topic-rules.ts";

const SWEEP_INTERVAL_MS = 3000;

/** Finishes the intents that their own brokers have left lying. */
export class IntentSweeper {
  private readonly sweeps: BackgroundTask;
  private readonly stopTicking: Cancel;
  private seen = new Set<object>();

  constructor(
    private readonly context: AdminContext,
    controller: { readonly isActive: boolean },
  ) {
    this.sweeps = new BackgroundTask(context.runtime, () => this.sweep());
    this.stopTicking = every(context.runtime.clock, SWEEP_INTERVAL_MS, () => {
      if (controller.isActive) this.sweeps.request();
    });
  }

  stop(): void {
    this.stopTicking();
    void this.sweeps.stop();
  }

  private async sweep(): Promise<void> {
    const { metadata, runtime } = this.context;
    const intents = metadata.cache.topics().filter(hasIntent);
    const overdue = intents.filter((topic) => this.seen.has(topic));
    this.seen = new Set(intents);
    for (const topic of overdue) {
      try {
        await finishIntent(this.context, topic);
      } catch (error) {
        expectFailure(error);
        const { name, phase } = topic;
        runtime.logger.warn("a topic is stuck", { topic: name, phase, reason: error.message });
      }
    }
  }
}
