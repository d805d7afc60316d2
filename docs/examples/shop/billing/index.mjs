// An ordinary SQS handler. It lists the records that failed, and those are retried.
export async function handler(event) {
  const batchItemFailures = [];
  for (const { messageId, body, attributes } of event.Records) {
    try {
      await charge(attributes.MessageGroupId, JSON.parse(body));
    } catch (error) {
      console.error(error.message);
      batchItemFailures.push({ itemIdentifier: messageId });
    }
  }
  return { batchItemFailures };
}

async function charge(customer, { total }) {
  if (!(total > 0)) throw new Error(`The order of ${customer} has no total.`);
  console.log(`Charged ${customer} ${total}.`);
}
