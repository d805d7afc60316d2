import fs from "node:fs";

/** Notes each record in the file that the environment names. One in fifty fails at first. */
export async function handler({ Records }) {
  const fails = ({ body, attributes }) =>
    JSON.parse(body).number % 50 === 0 && attributes.ApproximateReceiveCount === "1";
  const lines = Records.filter((record) => !fails(record)).map(({ body }) => `${body}\n`);
  fs.appendFileSync(process.env.SOAK_PUSHED_FILE, lines.join(""));
  const failed = Records.filter(fails);
  return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
}
