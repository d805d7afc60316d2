// What the handlers share: each notes what it has done, and misbehaves where a record says so.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export async function book(record) {
  const { count, trouble } =
    typeof record.body === "string" ? JSON.parse(record.body) : record.body;
  const isFirst = record.attributes.ApproximateReceiveCount === "1";
  if (trouble === "poison" || (isFirst && trouble === "throw")) throw new Error("It is bad.");
  while (isFirst && trouble === "spin");
  if (isFirst && trouble === "hang") await new Promise(() => undefined);
  if (isFirst && trouble === "exit") process.exit(1);
  await sleep(20 * Math.random());
  const line = [process.env.AWS_LAMBDA_FUNCTION_NAME, record.attributes.MessageGroupId, count];
  fs.appendFileSync(process.env.LEDGER, `${JSON.stringify(line)}\n`);
}
