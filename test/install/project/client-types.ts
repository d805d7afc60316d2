import { Millrace, MillraceError, type StandardSchema, type StoredRecord } from "millrace";

export async function firstTotal(url: string): Promise<number | undefined> {
  await using queue = new Millrace({ url });
  const orders = queue.topic<{ total: number }>("orders");
  // @ts-expect-error The topic's type is enforced.
  await orders.send({ value: { total: "42" } });
  for await (const record of orders.read()) return totalOf(record);
  throw new MillraceError("empty", "There are no orders.");
}

const totalOf = ({ value }: StoredRecord<{ total: number }>) => value.total;

export async function firstDate(
  queue: Millrace,
  schema: StandardSchema<string, Date>,
): Promise<void> {
  const dates = queue.topic("dates", { schema });
  // @ts-expect-error The schema's input is what is sent.
  await dates.send({ value: new Date() });
  await queue.transaction((tx) => tx.send(dates, { value: "2026-01-31" }));
  await queue.group("readers").run([dates], ({ value }) => value.getTime());
}
