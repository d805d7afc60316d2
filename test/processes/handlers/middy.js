import middy from "@middy/core";
import partialBatch from "@middy/sqs-partial-batch-failure";
import { book } from "./ledger.js";

export const handler = middy()
  .use(partialBatch({ logger: false }))
  .handler(({ Records }) => Promise.allSettled(Records.map(book)));
