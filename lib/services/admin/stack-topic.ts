// Topics that a stack declares. These only write intents, which the controller carries out.
import type * as z from "zod";
import { ChangeFeed, topicScope } from "#cluster/metadata/change-feed.ts";
import type { FormatLevel } from "#cluster/metadata/format-level.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import { failure } from "#core/protocol/errors.ts";
import { countsOf } from "#core/protocol/lineage.ts";
import { settingsSchema } from "#core/protocol/request-schemas.ts";
import type { TopicState } from "#core/protocol/state.ts";
import { withDefaults } from "#core/protocol/topic-defaults.ts";
import type { TopicSettings } from "#core/protocol/topics.ts";
import { randomId } from "#core/runtime/random.ts";
import { checkSchema } from "../produce/schemas.ts";
import { isStopped } from "./stack-gate.ts";
import { repeatUntilDone, type StackRuntime } from "./stack-wait.ts";
import {
  checkFormatLevel,
  checkIntentLevel,
  checkSettings,
  differences,
  hasIntent,
  intendedSettings,
  patched,
} from "./topic-rules.ts";

/** One resource in one stack. */
export interface Claimant {
  readonly stack: string;
  readonly resource: string;
}

export interface Declaration extends Claimant {
  readonly name: string;
  readonly settings: TopicSettings;
}

const TOPIC_TIMEOUT_MS = 180_000;

/** Checks a stack's settings as the API would. `what` starts a sentence. */
export function declared<Schema extends z.ZodType>(
  what: string,
  schema: Schema,
  given: object,
): z.output<Schema> {
  const present = Object.entries(given).filter(([, value]) => value !== undefined);
  const parsed = schema.safeParse(Object.fromEntries(present));
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map((issue) =>
    issue.code === "unrecognized_keys" && issue.path.length === 0
      ? `${what} has no setting "${issue.keys.join('" or "')}".`
      : `"${issue.path.join(".")}" must be ${issue.message}.`,
  );
  throw failure("invalid_request", problems.join(" "));
}

/** The rules of `POST /v1/topics`. They run at synthesis, and again at the deploy. */
export function declaredSettings(given: object): TopicSettings {
  const settings = withDefaults(declared("A topic", settingsSchema.partial(), given));
  checkSettings(settings);
  return settings;
}

/** Creates, takes over or changes a topic, and waits until it is ready, if brokers can see to that. */
export async function declareTopic(runtime: StackRuntime, declaration: Declaration): Promise<void> {
  const { name, settings } = declaration;
  await checkSchema(settings.schema);
  return changeTopic(runtime, name, {
    checkLevel: (formatLevel) => checkFormatLevel(formatLevel, name, settings),
    // A new id each time, since an earlier one may have been stored and deleted meanwhile.
    decide: (found, isTableOld) =>
      (isTableOld ? withClaimOnly : withDeclaration)(found, declaration, randomId(runtime.random)),
    obstacle: whyUnready,
  });
}

export function whyUnready(topic: TopicState | undefined): string | undefined {
  if (topic && !hasIntent(topic)) return undefined;
  const change = topic?.growingTo ? "growing" : "changing its replicas";
  return `The topic "${topic?.name}" is still ${topic?.phase === "ready" ? change : topic?.phase}. Check that enough brokers are live.`;
}

/** Ends a resource's claim. Without one, as after a creation that was refused, it does nothing. */
export function releaseTopic(
  runtime: StackRuntime,
  name: string,
  claimant: Claimant,
  { deletes }: { readonly deletes: boolean },
): Promise<void> {
  return changeTopic(runtime, name, {
    decide: (found, isTableOld) => found && withoutClaim(found, claimant, deletes && !isTableOld),
    obstacle: () => undefined,
  });
}

interface TopicChange {
  checkLevel?(formatLevel: FormatLevel): void;
  /** The table is old while the cluster needs recovery. */
  decide(found: TopicState | undefined, isTableOld: boolean): TopicState | undefined;
  obstacle(topic: TopicState | undefined): string | undefined;
}

export function changeTopic(runtime: StackRuntime, name: string, work: TopicChange): Promise<void> {
  const metadata = new Metadata(runtime);
  let announcedVersion = 0;
  return repeatUntilDone(runtime, { limitMs: TOPIC_TIMEOUT_MS }, async () => {
    const isTableOld = (await metadata.cluster.load()).needsRecovery !== undefined;
    // A recovery raises the level.
    if (!isTableOld) work.checkLevel?.(metadata.formatLevel);
    await Promise.all([metadata.loadTopic(name), metadata.loadBrokers()]);
    const topic = await metadata.updateTopic(name, (found) => {
      const next = work.decide(found, isTableOld);
      checkIntentLevel(metadata.formatLevel, next);
      return next;
    });
    // Also what was found, since the attempt that wrote it may have died before it told anyone.
    if (topic && topic.version !== announcedVersion) {
      await new ChangeFeed(runtime).announce([topicScope(name)]);
      announcedVersion = topic.version;
    }
    // The intent waits for the recovery, or for the brokers that wake the cluster.
    const isDeferred = isTableOld || (isStopped(metadata.cache) && topic?.phase !== "deleting");
    return isDeferred ? undefined : work.obstacle(topic);
  });
}

/**
 * An old table knows neither the topic's settings nor its stack, so nothing is refused or changed.
 * The claim names no creator, since the topic that the recovery brings back is not its to delete.
 */
function withClaimOnly(
  found: TopicState | undefined,
  { name, settings, stack, resource }: Declaration,
  id: string,
): TopicState | undefined {
  const claim = { stack, resources: [resource] };
  if (!found || found.phase === "deleted") return { name, id, phase: "creating", settings, claim };
  const isClaimed = found.claim?.stack === stack && found.claim.resources.includes(resource);
  return isClaimed ? undefined : { ...found, claim };
}

function withDeclaration(
  found: TopicState | undefined,
  declaration: Declaration,
  id: string,
): TopicState | undefined {
  const { name, settings, stack, resource } = declaration;
  if (!found || found.phase === "deleted") {
    const claim = { stack, resources: [resource], creator: resource };
    return { name, id, phase: "creating", settings, claim };
  }
  if (found.phase === "deleting") return undefined;
  const { claim = { stack, resources: [] } } = found;
  if (claim.stack !== stack) {
    const message = `The topic "${name}" is managed by the stack ${claim.stack}. Remove it there first.`;
    throw failure("topic_exists", message);
  }
  if (claim.resources.includes(resource)) return changed(found, settings);
  const unlike = differences(intendedSettings(found), settings);
  // A rollback could not undo a change made here, and a shorter retention would lose records.
  if (unlike.length > 0) {
    const message = `The topic "${name}" exists with other settings: ${unlike.join("; ")}. Declare it as it is, and change it in a later deploy.`;
    throw failure("topic_exists", message);
  }
  return { ...found, claim: { ...claim, resources: [...claim.resources, resource] } };
}

function changed(topic: TopicState, wanted: TopicSettings): TopicState | undefined {
  const { name, settings } = topic;
  // A rollback asks for the count from before a growth. A refusal would leave the stack stuck.
  const isOutgrown = countsOf(topic).includes(wanted.partitions);
  const { partitions } = isOutgrown ? intendedSettings(topic) : wanted;
  if (settings.compact === wanted.compact) return patched(topic, { ...wanted, partitions });
  const message = `"compact" of the topic "${name}" is ${settings.compact}, and cannot be changed. Declare a new topic, and copy the records to it.`;
  throw failure("invalid_request", message);
}

function withoutClaim(
  found: TopicState,
  { stack, resource }: Claimant,
  deletes: boolean,
): TopicState | undefined {
  const { name, claim, phase, settings } = found;
  if (claim?.stack !== stack || !claim.resources.includes(resource)) return undefined;
  const resources = claim.resources.filter((other) => other !== resource);
  if (resources.length > 0) return { ...found, claim: { ...claim, resources } };
  const released = { ...found, claim: undefined };
  // A rollback looks like a removal, and must not delete a topic that was there before.
  if (claim.creator !== resource) return released;
  if (phase === "creating") return { ...released, phase: "deleting" };
  if (phase !== "ready" || !deletes) return released;
  if (!settings.deletionProtection) return { ...released, phase: "deleting" };
  const message = `The topic "${name}" has deletionProtection. Turn that off first.`;
  throw failure("topic_protected", message);
}
