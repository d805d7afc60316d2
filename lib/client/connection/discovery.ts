import type { ConnectionDetails } from "#core/protocol/cluster.ts";
import type { TopicDescription } from "#core/protocol/topics.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { type ApiClient, topicPath } from "./api-client.ts";

const BROKERS_FRESH_MS = 10_000;

/** Learns where the brokers are, so that the client has others to turn to when one fails. */
export class Discovery {
  private askedAtMs = -Infinity;
  private answered = false;

  constructor(private readonly api: ApiClient) {}

  async describe(topic: string, retryForMs?: number): Promise<TopicDescription> {
    this.refreshBrokers();
    const call = { method: "GET", target: topicPath(topic), retryForMs };
    const description = await this.api.json<TopicDescription>(call);
    const { status } = description;
    this.api.endpoints.addBrokers(status.flatMap(({ leaderUrl }) => leaderUrl ?? []));
    return description;
  }

  /** Works in the background. Nothing depends on its success. */
  refreshBrokers(): void {
    const { endpoints, settings, platform } = this.api;
    if (settings.direct === false || (this.answered && !endpoints.direct)) return;
    const nowMs = platform.clock.monotonicMs();
    if (nowMs - this.askedAtMs < BROKERS_FRESH_MS) return;
    this.askedAtMs = nowMs;
    const call = { method: "GET", target: "/v1/connection", retryForMs: 0 };
    this.api.json<ConnectionDetails>(call).then((details) => {
      if (!Array.isArray(details.brokers)) return;
      this.answered = true;
      endpoints.setBrokers(details);
    }, expectFailure);
  }
}
