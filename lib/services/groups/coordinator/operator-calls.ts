// The coordinator's side of a seek, a description and a deletion.
import type { RequestOf, ResponseOf } from "#cluster/rpc/messages.ts";
import { failure } from "#core/protocol/errors.ts";
import type { MemberStatus } from "#core/protocol/groups.ts";
import { groupNotEmpty, groupNotFound, heldByTransaction, unknownMember } from "../errors.ts";
import { erase, remove } from "../membership/membership.ts";
import {
  assignmentOf,
  committedOf,
  hasOffset,
  publicKeyOf,
  slotOf,
  slotsOf,
  standingOf,
  type Group,
} from "../state.ts";
import { checkFits } from "../store/limits.ts";
import { classicStatusOf } from "./classic-calls.ts";
import type { Coordinator, GroupChange } from "./coordinator.ts";
import { overtakenPartitions } from "./expected-moves.ts";
import * as starts from "../membership/starts.ts";

const PENDING_TIMEOUT_MS = 3000;

export async function seek(coordinator: Coordinator, request: RequestOf<"groupSeek">) {
  const { group: name, topicId, places } = request;
  const { store } = coordinator;
  const { router } = coordinator.parts;
  const known = await router.topic(request.topic);
  const isBehind = places.some(({ partition }) => partition >= known.settings.partitions);
  const topic = isBehind ? await router.refreshTopic(request.topic) : known;
  if (topic.id !== topicId) {
    throw failure("unavailable", `Topic "${topic.name}" has just been created again. Retry.`);
  }
  const start: GroupChange = store.latest.kafka
    ? (group) => starts.takeIn(group, [topic], coordinator.nowMs)
    : await coordinator.startIn([topic], "earliest");
  const ids = places.map(({ partition }) => ({ topic: topic.name, topicId, partition }));
  await coordinator.resolver.settle(ids, PENDING_TIMEOUT_MS);
  await (request.dryRun ? store.confirm() : coordinator.awaitTable());
  const created = !store.latest.exists;
  if (created && !request.mayCreate) throw groupNotFound(name);

  const previous = ids.map((id) => {
    const slot = slotOf(store.latest, id);
    if (slot?.pending) throw heldByTransaction(id);
    return slot && hasOffset(slot) ? committedOf(slot).place.offset : null;
  });
  const overtaken = overtakenPartitions(request, previous);
  const due = places.filter(({ partition }) => !overtaken.includes(partition));
  const seek: GroupChange = (group) => starts.seek(start(group), topicId, due, coordinator.nowMs);
  checkFits(seek(store.latest));
  if (request.dryRun) return { previous, overtaken, created };
  if (store.latest.kafka) expelKafkaMembers(coordinator);
  coordinator.apply(seek);
  await store.flush();
  return { previous, overtaken, created };
}

/** ▲ Kafka's clients read the group's offsets only when they join, and would commit over a seek. */
function expelKafkaMembers(coordinator: Coordinator): void {
  const { classic, store } = coordinator;
  classic.expel(classic.roster.all);
  for (const incarnation of store.latest.members.keys())
    coordinator.apply((group) => remove(group, incarnation));
}

export async function describe(coordinator: Coordinator): Promise<ResponseOf<"groupDescribe">> {
  const { store, crossings } = coordinator;
  const group = await confirmedGroup(coordinator);
  const members = membersOf(coordinator, group).sort((one, other) =>
    one.member < other.member ? -1 : 1,
  );
  const holders = new Map(
    members.flatMap(({ member, assigned }) => assigned.map((one) => [publicKeyOf(one), member])),
  );
  const slots = [...slotsOf(group)].filter(({ slot }) => hasOffset(slot));
  return {
    coordinator: store.tenure.broker,
    kafkaProtocol: group.kafka?.protocol,
    members,
    offsets: slots.map(({ slot, ...id }) => {
      const { place: committed, atMs: committedAtMs, note } = committedOf(slot);
      const member = holders.get(publicKeyOf(id)) ?? null;
      const obstacles = {
        waitsFor: crossings.waitsFor(id),
        pendingUnder: slot.pending?.attempt.key,
      };
      return { ...id, committed, committedAtMs, member, ...obstacles, skipped: note?.skipped };
    }),
  };
}

/** A coordinator that was replaced without knowing it would show offsets going back. */
export async function confirmedGroup({ store }: Coordinator): Promise<Group> {
  await store.confirm();
  if (!store.stored.exists) throw groupNotFound(store.tenure.group);
  return store.stored;
}

function membersOf({ memberLiveness, classic }: Coordinator, group: Group): MemberStatus[] {
  const own = Array.from(group.members.values(), ({ name, incarnation, topics }) => ({
    member: name,
    lastPollAt: memberLiveness.get(incarnation)?.lastPollAtMs ?? null,
    topics,
    ...standingOf(assignmentOf(group, incarnation)),
  }));
  return [...own, ...classic.roster.all.map((member) => classicStatusOf(classic, member))];
}

export async function deleteGroup(
  coordinator: Coordinator,
  { onlyIfEmpty = false } = {},
): Promise<void> {
  const { store } = coordinator;
  await coordinator.awaitTable();
  if (!store.latest.exists) {
    await store.confirm();
    throw groupNotFound(store.tenure.group);
  }
  if (onlyIfEmpty && coordinator.hasMembers) throw groupNotEmpty();
  coordinator.classic.end(unknownMember());
  coordinator.apply(erase);
  await store.flush();
}
