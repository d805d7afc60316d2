// A call passes through three parts:
//
//   1. The broker that it reaches decodes it (consumer/, group-admin.ts) and finds the group's
//      coordinator. A poll reads its records there too.
//   2. The coordinator decides (coordinator/), by the pure steps of membership/ and offsets/.
//   3. It stores the result (store/) before it answers.
import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import type { Router } from "#cluster/routing/router.ts";
import type { GroupCalls } from "#cluster/rpc/group-messages.ts";
import type { Handlers } from "#cluster/rpc/messages.ts";
import type { Notice } from "#core/runtime/events.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import type { PositionReader } from "../reads/position-reader.ts";
import { Consumers } from "./consumer/consumers.ts";
import { CoordinatorClient } from "./coordinator/coordinator-client.ts";
import { CoordinatorDirectory, type PeerHealth } from "./coordinator/coordinator-directory.ts";
import type { CoordinatorParts } from "./coordinator/coordinator.ts";
import { Coordinators } from "./coordinator/coordinators.ts";
import { commit, heartbeat, leave } from "./coordinator/member-calls.ts";
import { deleteGroup, describe, seek } from "./coordinator/operator-calls.ts";
import { sync, watch } from "./coordinator/poll-calls.ts";
import { endOffsets, prepareOffsets } from "./coordinator/transaction-calls.ts";
import { GroupAdmin } from "./group-admin.ts";
import { KafkaGroups } from "./kafka-groups.ts";
import type { LagParts } from "./offsets/lag.ts";
import { Logs } from "./offsets/logs.ts";
import { GroupItems } from "./store/items.ts";

export interface GroupServiceParts {
  readonly runtime: Pick<Runtime, "clock" | "codecs" | "logger" | "random" | "table">;
  readonly broker: string;
  readonly router: Pick<
    Router,
    "call" | "cache" | "leaderOf" | "learnFrom" | "refreshTopic" | "topic"
  >;
  readonly liveness: PeerHealth;
  readonly formatLevel: FormatLevel;
  readonly positions: Pick<PositionReader, "read" | "start">;
  readonly transactions: CoordinatorParts["transactions"] & LagParts["transactions"];
}

/** One broker's part in consumer groups: it serves every group's calls, and coordinates some. */
export class GroupService {
  readonly consumers: Consumers;
  readonly admin: GroupAdmin;
  readonly kafka: KafkaGroups;
  readonly handlers: Pick<Handlers, keyof GroupCalls>;
  /** A group has its first offsets in some topic. */
  readonly started: Notice;
  private readonly coordinators: Coordinators;

  constructor(parts: GroupServiceParts) {
    const { runtime, broker, router, liveness, positions, transactions, formatLevel } = parts;
    const { clock } = runtime;
    const directory = new CoordinatorDirectory(router.cache, liveness);
    const client = new CoordinatorClient(runtime, router, directory, liveness);
    const logs = new Logs(clock, router, positions);
    const items = new GroupItems(runtime);
    const reads = { runtime, router, positions, logs };
    const coordination = { broker, liveness, directory, items, transactions };
    const isStopping = () => this.coordinators.isStopping;
    this.started = items.started;
    this.coordinators = new Coordinators({ ...reads, ...coordination });
    this.consumers = new Consumers({ ...reads, clock, client, isStopping });
    this.admin = new GroupAdmin({
      ...reads,
      client,
      items,
      transactions,
      formatLevel,
    });
    this.kafka = new KafkaGroups({ ...reads, ...coordination, coordinators: this.coordinators });
    this.handlers = handlersFor(this.coordinators, this.consumers);
  }

  /** Moves the running groups to other brokers. Call it once this one no longer counts as healthy. */
  handOver(): Promise<void> {
    return this.coordinators.handOver();
  }

  stop(): Promise<void> {
    return this.coordinators.stop();
  }
}

function handlersFor(coordinators: Coordinators, consumers: Consumers): GroupService["handlers"] {
  return {
    async groupSync(request) {
      const mayCreate = !("incarnation" in request.caller);
      return sync(await coordinators.get(request.group, { mayCreate }), request);
    },
    groupWatch: async (request, { signal }) =>
      done(watch(await coordinators.get(request.group), request, signal)),
    groupCommit: async (request) => commit(await coordinators.get(request.group), request),
    groupLeave: async (request) => leave(await coordinators.get(request.group), request),
    groupHeartbeat: async ({ group, session }) => heartbeat(await coordinators.get(group), session),
    groupSeek: async (request) => seek(await coordinators.get(request.group, request), request),
    groupDescribe: async ({ group }) => describe(await coordinators.get(group)),
    groupDelete: async ({ group }) => done(deleteGroup(await coordinators.get(group))),
    groupPrepare: async (request) =>
      done(prepareOffsets(await coordinators.get(request.group), request)),
    groupEnd: async (request) => done(endOffsets(await coordinators.get(request.group), request)),
    prepareOffsets: (request) => done(consumers.prepareOffsets(request)),
    endOffsets: (request) => done(consumers.endOffsets(request)),
    groupAdopt: (tenure) => coordinators.adopt(tenure),
    groupTenures({ tenures }) {
      for (const tenure of tenures) coordinators.hear(tenure);
      return {};
    },
  };
}

async function done(work: Promise<void>): Promise<object> {
  await work;
  return {};
}
