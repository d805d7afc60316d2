import { BUDGETS } from "./budgets.ts";
import { DAMAGE } from "./damage.ts";
import { FAILOVER } from "./failover.ts";
import { GROUPS } from "./groups.ts";
import { GROWTH } from "./growth.ts";
import { HARM } from "./harm.ts";
import { JOINING } from "./joining.ts";
import { JOURNAL } from "./journal.ts";
import { KAFKA_GROUPS } from "./kafka-groups.ts";
import { KAFKA_TRANSACTIONS } from "./kafka-transactions.ts";
import { PUSH } from "./push.ts";
import { RECOVERY } from "./recovery.ts";
import { RETRIES } from "./retries.ts";
import { SICK_MACHINES } from "./sick-machines.ts";
import type { Scenario } from "./stage.ts";
import { SUBSCRIPTION_CONTROLS } from "./subscription-controls.ts";
import { SUBSCRIPTIONS } from "./subscriptions.ts";
import { TIERING } from "./tiering.ts";
import { TRANSACTIONS } from "./transactions.ts";
import { UNCLEAN } from "./unclean.ts";

export const SCENARIOS: Record<string, Scenario> = {
  ...FAILOVER,
  ...JOINING,
  ...HARM,
  ...JOURNAL,
  ...DAMAGE,
  ...BUDGETS,
  ...UNCLEAN,
  ...GROUPS,
  ...SUBSCRIPTIONS,
  ...SUBSCRIPTION_CONTROLS,
  ...PUSH,
  ...GROWTH,
  ...RETRIES,
  ...SICK_MACHINES,
  ...TIERING,
  ...TRANSACTIONS,
  ...KAFKA_TRANSACTIONS,
  ...KAFKA_GROUPS,
  ...RECOVERY,
};
