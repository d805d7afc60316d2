// What a pushed function gets and gives. It is SQS's event, with one more field in each record.

export type PushEvent = { Records: PushRecord[] };

export type PushRecord = {
  /** The same at every attempt, and after a redrive. */
  messageId: string;
  receiptHandle: string;
  /** The value's text. Bytes are in base64, and a tombstone is empty. */
  body: string;
  md5OfBody: string;
  attributes: {
    ApproximateReceiveCount: string;
    SenderId: string;
    SentTimestamp: string;
    ApproximateFirstReceiveTimestamp: string;
    SequenceNumber: string;
    /** The record's key, if it has one. Bytes are in base64. */
    MessageGroupId?: string;
    MessageDeduplicationId: string;
    AWSTraceHeader?: string;
  };
  /** The record's headers. Of several with one name, the last counts. */
  messageAttributes: Record<string, MessageAttribute>;
  eventSource: "aws:sqs";
  eventSourceARN: string;
  awsRegion: string;
  millrace: {
    topic: string;
    partition: number;
    offset: number;
    /** The sender's time, in epoch milliseconds. */
    timestamp: number;
    /** How the value was sent. */
    valueType: "json" | "text" | "binary" | "null";
    valueBase64?: string;
    keyBase64?: string;
  };
};

export type MessageAttribute = {
  dataType: "String" | "Binary";
  /** Both are absent for a header whose value is null. */
  stringValue?: string;
  binaryValue?: string;
  stringListValues: string[];
  binaryListValues: string[];
};

/** The records that it lists are retried, and the rest are acknowledged. */
export type PushReply = { batchItemFailures: { itemIdentifier: string }[] };
