// Stands in for CloudFormation, and for the brokers' part in an orderly stop.
import { CatalogRevision } from "#cluster/metadata/catalog-revision.ts";
import { ClusterStore } from "#cluster/metadata/cluster-store.ts";
import { Metadata } from "#cluster/metadata/metadata.ts";
import { applyEvent, physicalIdOf } from "#services/admin/stack-events.ts";
import type { World } from "../sim/world.ts";

export const runtimeIn = (world: World) => world.addLambdaHost().start().runtime;

export function stackIn(world: World, name = "Shop") {
  const values = new Map<string, string>();
  const secrets = {
    read: async (arn) => values.get(arn),
    fill: async (arn, value) => void values.set(arn, values.get(arn) ?? value),
  };
  let authorityCount = 0;
  const createAuthority = async () => ({
    certificate: `certificate ${++authorityCount}`,
    privateKey: "private",
  });
  const parts = { runtime: runtimeIn(world), secrets, createAuthority };
  const eventOf = (
    RequestType,
    ResourceProperties,
    LogicalResourceId = "Resource",
    OldResourceProperties?,
    more = {},
  ) => {
    const StackId = `arn:aws:cloudformation:us-east-2:123456789012:stack/${name}/1f3a`;
    return {
      RequestType,
      ResourceProperties,
      OldResourceProperties,
      LogicalResourceId,
      StackId,
      RequestId: "first",
      ...more,
    };
  };
  return {
    values,
    idOf: (properties) => physicalIdOf(parts, eventOf("Create", properties)),
    /** CloudFormation may deliver an event twice, and both may run at once. */
    async send(...event: Parameters<typeof eventOf>) {
      const attempts = [0, 1].map(() => applyEvent(parts, eventOf(...event)));
      await Promise.allSettled(attempts);
      return (await Promise.all(attempts))[0];
    },
  };
}

export async function metadataIn(world: World): Promise<Metadata> {
  const metadata = new Metadata(runtimeIn(world));
  await metadata.loadEverything();
  return metadata;
}

export function setNeedsRecovery(world: World): Promise<void> {
  const needsRecovery = { reason: "The table is older than the bucket." };
  return new ClusterStore(runtimeIn(world)).amend(() => ({ needsRecovery }));
}

/** Once these brokers are told to close, writes what they would when the bucket has everything. */
export async function finishClosing(world: World, nodes = world.brokers): Promise<void> {
  const ids = nodes.map(({ id }) => id);
  await world.until("they are closing", () => ids.every((id) => world.brokerItem(id).closing));
  const metadata = await metadataIn(world);
  for (const { item } of metadata.cache.partitions()) {
    if (!ids.includes(item.leader.broker)) continue;
    await metadata.updatePartition(item, (found) => ({ wholeOffset: 0, ...found, isClosed: true }));
  }
  const revision = new CatalogRevision(runtimeIn(world));
  await revision.markFinal(await revision.take());
}
