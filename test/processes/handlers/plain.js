import { Millrace } from "millrace";
import { book } from "./ledger.js";

/** Answers nonsense, with its work undone, wherever the others would throw. */
export function handler({ Records }) {
  const nonsense = { batchItemFailures: [{ id: Records[0].messageId }] };
  return Promise.allSettled(Records.map(book)).then((results) =>
    results.some(({ reason }) => reason) ? nonsense : undefined,
  );
}

export async function feedItself() {
  console.log("once more");
  const queue = new Millrace({ url: process.env.MILLRACE_URL });
  await queue.topic("loop").send({ value: "again ".repeat(100) });
  await queue.close();
}
