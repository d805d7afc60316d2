import { Millrace, MillraceError, type StoredRecord } from "millrace";

export async function firstTotal(url: string): Promise<number | undefined> {
  await using queue = new Millrace({ url });
  const orders = queue.topic<{ total: number }>("orders");
  // @ts-expect-error The topic's type is enforced.
  await orders.send({ value: { total: "42" } });
  for await (const record of orders.read()) return totalOf(record);
  throw new MillraceError("empty", "There are no orders.");
}

const totalOf = ({ value }: StoredRecord<{ total: number }>) => value.total;
