/** Sends a record that gzip shrinks and that doubles would round, and gives what a group gets. */
exports.roundTrip = async ({ Millrace, MillraceError, RawJson }, url, name) => {
  const queue = new Millrace({ url });
  await queue.topics.create(name, { partitions: 1, compression: "gzip" });
  const text = "é".repeat(5000);
  await queue.topic(name).send({ value: new RawJson(`{"id":9007199254740993,"text":"${text}"}`) });

  const values = [];
  await queue.group(name).run([name], ({ value }) => values.push(value), { until: "end" });
  const refusal = await queue.topics.describe("missing").catch((error) => error);
  await queue.close();
  return {
    records: values.map((value) => [String(value.id), value.text === text]),
    refusal: refusal instanceof MillraceError && refusal.code,
  };
};
