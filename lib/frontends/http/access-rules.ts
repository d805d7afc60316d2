import type { Kind, Right } from "#core/protocol/grants.ts";
import type { OperationName } from "#core/protocol/routes.ts";
import type { Caller } from "#services/access/caller.ts";

export interface AccessRule {
  /**
   * A right is on the topic or group in the path. `key` is any valid key: the operation itself then
   * checks whatever the body names, or leaves out of its answer what the key may not see.
   */
  readonly needs: "nothing" | "key" | "cluster" | readonly [Right, Kind];
  /** An admin change, which is logged with its key. */
  readonly isLogged?: true;
  /** Beside being a request, it spends a quota's bytes. */
  readonly moves?: "writes" | "reads";
}

const change = (needs: AccessRule["needs"]): AccessRule => ({ needs, isLogged: true });

/** The compiler lets no route go without one. */
export const ACCESS_RULES: Record<OperationName, AccessRule> = {
  produce: { needs: ["produce", "topic"], moves: "writes" },
  transact: { needs: "key", moves: "writes" },
  listTransactions: { needs: "key" },
  read: { needs: ["consume", "topic"], moves: "reads" },
  readByBody: { needs: ["consume", "topic"], moves: "reads" },
  countRecords: { needs: ["describe", "topic"] },
  createTopic: change("key"),
  listTopics: { needs: "key" },
  describeTopic: { needs: ["describe", "topic"] },
  updateTopic: change(["admin", "topic"]),
  deleteTopic: change(["admin", "topic"]),
  truncateTopic: change(["admin", "topic"]),
  poll: { needs: ["consume", "group"], moves: "reads" },
  commit: { needs: ["consume", "group"] },
  heartbeat: { needs: ["consume", "group"] },
  leave: { needs: ["consume", "group"] },
  seek: change(["admin", "group"]),
  listGroups: { needs: "key" },
  describeGroup: { needs: ["describe", "group"] },
  deleteGroup: change(["admin", "group"]),
  createSubscription: change("key"),
  listSubscriptions: { needs: "key" },
  describeSubscription: { needs: ["describe", "group"] },
  updateSubscription: change(["admin", "group"]),
  deleteSubscription: change(["admin", "group"]),
  receive: { needs: ["consume", "group"], moves: "reads" },
  settle: { needs: ["consume", "group"] },
  redrive: change(["admin", "group"]),
  seekSubscription: change(["admin", "group"]),
  createKey: change("cluster"),
  listKeys: { needs: "cluster" },
  describeCaller: { needs: "key" },
  createCallerToken: { needs: "key" },
  describeSigning: { needs: "nothing" },
  createToken: { needs: "nothing" },
  connection: { needs: "key" },
  updateKey: change("cluster"),
  revokeKey: change("cluster"),
  elect: change("cluster"),
  recover: change("cluster"),
  drain: change("cluster"),
  undrain: change("cluster"),
  cluster: { needs: "cluster" },
  throughput: { needs: "cluster" },
  metrics: { needs: "cluster" },
  health: { needs: "nothing" },
  openApi: { needs: "key" },
};

export function authorize(
  { needs }: AccessRule,
  caller: Caller,
  parameters: Readonly<Record<string, string>>,
): void {
  if (needs === "cluster") return caller.requireCluster();
  if (typeof needs === "string") return;
  const [right, kind] = needs;
  // Grants name subscriptions among their groups.
  caller.require(right, kind, parameters[kind] ?? parameters.subscription ?? "");
}
