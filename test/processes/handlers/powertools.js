import {
  BatchProcessor,
  EventType,
  processPartialResponse,
  SqsFifoPartialProcessorAsync,
} from "@aws-lambda-powertools/batch";
import { SqsSchema } from "@aws-lambda-powertools/parser/schemas/sqs";
import { book } from "./ledger.js";

const handlerWith = (processor) => (event, context) =>
  processPartialResponse(SqsSchema.parse(event), book, processor, { context });

export const handler = handlerWith(new BatchProcessor(EventType.SQS));
export const fifo = handlerWith(new SqsFifoPartialProcessorAsync());
