import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import { failure } from "#core/protocol/errors.ts";
import { Deadline } from "#core/runtime/clock.ts";
import { InvariantError, messageOf, MillraceError } from "#core/runtime/errors.ts";
import type { Connection } from "#core/runtime/network.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { TurnQueue } from "#core/runtime/turn-queue.ts";
import { KAFKA_LIMITS, type KafkaLimits } from "./limits.ts";
import { MemoryBudget, WriteGate } from "./memory.ts";
import { Session, type SessionParts } from "./session.ts";

/** More promise callbacks than lie between a request's start and its reply, if it waits for nothing. */
const SETTLING_STEPS = 32;
const TURN_SHARE = {
  count: 256,
  durationMs: 10,
  async settle() {
    for (let step = 0; step < SETTLING_STEPS; step++) await Promise.resolve();
  },
};
/** Anyone can be refused as often as they like. */
const WARNINGS_PER_SECOND = 20;

export interface KafkaServerParts extends Pick<SessionParts, "keys" | "quotas" | "handlers"> {
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger">;
  readonly formatLevel: Pick<FormatLevel, "require">;
}

/** Serves Kafka's protocol on the connections that it is given. */
export class KafkaServer {
  private readonly shared: SessionParts;
  /** Oldest first. */
  private readonly sessions = new Set<Session>();
  private connectionCount = 0;
  private warnings: { readonly second: Deadline; count: number } | undefined;

  constructor(
    private readonly parts: KafkaServerParts,
    limits: KafkaLimits = KAFKA_LIMITS,
  ) {
    const { clock } = parts.runtime;
    this.shared = {
      ...parts,
      limits,
      budget: new MemoryBudget(clock, limits.heldBytes),
      writes: new WriteGate(limits.writingBytes),
      turns: new TurnQueue(clock, TURN_SHARE),
      report: (clientHost, error) => this.report(clientHost, error),
    };
  }

  accept(connection: Connection): void {
    try {
      this.parts.formatLevel.require("Kafka's protocol");
      this.makeRoom();
    } catch (error) {
      this.report(connection.peerHost, error);
      return connection.close();
    }
    const session = new Session(this.shared, connection, ++this.connectionCount);
    this.sessions.add(session);
    void session.run().then(() => this.sessions.delete(session));
  }

  stop(): void {
    for (const session of this.sessions) session.hangUp();
  }

  /** Those who never sign in must not keep out those who would. */
  private makeRoom(): void {
    const { connections } = this.shared.limits;
    if (this.sessions.size < connections) return;
    for (const session of this.sessions) {
      if (!session.isStranger) continue;
      this.sessions.delete(session);
      return session.hangUp();
    }
    const message = `This broker has its limit of ${connections} Kafka connections. Use fewer clients, or add brokers.`;
    throw failure("overloaded", message);
  }

  private report(clientHost: string, error: unknown): void {
    const { clock, logger } = this.parts.runtime;
    // A process that cannot trust its own state must stop.
    if (error instanceof InvariantError) void Promise.reject(error);
    if (!this.warnings || this.warnings.second.passed) {
      this.warnings = { second: new Deadline(clock, 1000), count: 0 };
    }
    if (error instanceof MillraceError) {
      if (++this.warnings.count > WARNINGS_PER_SECOND) return;
      logger.warn("closed a Kafka connection", { clientHost, reason: error.message });
    } else {
      const stack = error instanceof Error ? error.stack : undefined;
      logger.error("request failed unexpectedly", { clientHost, error: messageOf(error), stack });
    }
  }
}
