// Counts the bytes that cross zones while one client writes and another reads, both beside a broker.
import { range } from "#core/runtime/collections.ts";
import type { MillraceOptions } from "#client/options.ts";
import { simulate } from "./world.ts";

const CITIES = ["Lisbon", "Oslo", "Quito", "Accra", "Hanoi", "Perth", "Boston", "Osaka"];

export interface Traffic extends Partial<MillraceOptions> {
  readonly isKeyless?: boolean;
  /** Six brokers, so that half of the partitions have no replica on the one that is asked. */
  readonly brokers?: number;
}

/** For each byte of values. The values are orders in JSON, with random ids and amounts. */
export async function crossingsOf({ isKeyless, brokers, ...options }: Traffic): Promise<number> {
  await using world = await simulate({ brokers });
  await world.createTopic("orders", { partitions: 6 });
  const { random } = world.simulation;
  const [writer, reader] = range(2).map(() => {
    const host = Object.assign(world.addClientHost(), { zone: "zone-b" });
    return world.client({ url: world.brokers[0].url, ...options }, host).topic("orders");
  });
  const hex = (count: number) => Buffer.from(random.bytes(count)).toString("hex");
  const item = () => ({
    sku: `SKU-${random.integer(1, 5000)}`,
    quantity: random.integer(1, 5),
    cents: random.integer(99, 20_000),
  });
  const order = () => ({
    id: hex(16),
    customer: hex(6),
    city: random.pick(CITIES),
    status: "placed",
    items: range(4).map(item),
  });
  const records = reader.read();
  /** Gives the bytes of its values. */
  async function round(): Promise<number> {
    const values = range(600).map(order);
    await writer.sendAll(
      values.map((value) => ({ value, key: isKeyless ? null : value.id.slice(0, 4) })),
    );
    for (let count = 0; count < values.length; count++) await records.next();
    return JSON.stringify(values).length;
  }

  await round();
  const before = world.network.crossZoneBytes;
  let valueBytes = 0;
  for (let count = 0; count < 5; count++) valueBytes += await round();
  return (world.network.crossZoneBytes - before) / valueBytes;
}
