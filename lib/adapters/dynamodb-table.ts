import {
  type AttributeValue,
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
} from "@aws-sdk/client-dynamodb";
import { failure } from "#core/protocol/errors.ts";
import { MillraceError, hasCode, messageOf } from "#core/runtime/errors.ts";
import type { Table, TableKey, TableRow } from "#core/runtime/table.ts";
import { localConfig } from "./local-aws.ts";

export interface TableOptions {
  readonly tableName: string;
  /** A local stand-in for DynamoDB. Without it, the region and credentials are the process's. */
  readonly endpoint?: string | undefined;
  /** For each request, from the call to the answer's last byte. */
  readonly timeoutMs?: number;
}

type Item = Record<string, AttributeValue>;

/** Without it, a process keeps every connection that its busiest moment needed. */
const IDLE_CONNECTION_MS = 30_000;

export function createDynamoClient(
  endpoint: string | undefined,
  idleMs = IDLE_CONNECTION_MS,
): DynamoDBClient {
  return new DynamoDBClient({
    requestHandler: { httpAgent: { timeout: idleMs }, httpsAgent: { timeout: idleMs } },
    // The SDK's retries would hide whether a write landed, and outlast their callers.
    maxAttempts: 1,
    retryMode: "standard",
    defaultsMode: "standard",
    ...localConfig(endpoint),
  });
}

export class DynamoTable implements Table {
  answeredAtMs: number | undefined;
  private readonly client: DynamoDBClient;
  private readonly tableName: string;
  private readonly timeoutMs: number;

  constructor({ tableName, endpoint, timeoutMs = 3000 }: TableOptions) {
    this.client = createDynamoClient(endpoint);
    this.tableName = tableName;
    this.timeoutMs = timeoutMs;
    this.client.middlewareStack.add(
      (next) => async (request) => {
        const answer = await next(request);
        const { headers } = answer.response as { headers: Record<string, string | undefined> };
        // The header is cut to whole seconds, so the middle of that second is the best guess.
        this.answeredAtMs = Date.parse(headers.date ?? "") + 500 || undefined;
        return answer;
      },
      { step: "deserialize" },
    );
  }

  async get(key: TableKey): Promise<TableRow | undefined> {
    const command = new GetItemCommand({
      TableName: this.tableName,
      Key: keyOf(key),
      ConsistentRead: true,
    });
    const { Item: item } = await this.attempt((options) => this.client.send(command, options));
    return item && rowOf(item);
  }

  async query(partitionKey: string): Promise<TableRow[]> {
    const rows: TableRow[] = [];
    let after: Item | undefined;
    do {
      const command = new QueryCommand({
        TableName: this.tableName,
        KeyConditionExpression: "pk = :pk",
        ExpressionAttributeValues: { ":pk": { S: partitionKey } },
        ExclusiveStartKey: after,
        ConsistentRead: true,
      });
      const page = await this.attempt((options) => this.client.send(command, options));
      for (const item of page.Items ?? []) rows.push(rowOf(item));
      after = page.LastEvaluatedKey;
    } while (after);
    return rows;
  }

  put(row: TableRow, overVersion = row.version - 1): Promise<"written" | "conflict"> {
    const command = new PutItemCommand({
      TableName: this.tableName,
      Item: itemOf(row),
      ...(overVersion === 0 ? IF_ABSENT : ifVersion(overVersion)),
    });
    const written = this.attempt((options) => this.client.send(command, options));
    return written.then(() => "written", asConflict);
  }

  delete(key: TableKey, version: number): Promise<"deleted" | "conflict"> {
    const command = new DeleteItemCommand({
      TableName: this.tableName,
      Key: keyOf(key),
      ...ifVersion(version),
    });
    const deleted = this.attempt((options) => this.client.send(command, options));
    return deleted.then(() => "deleted", asConflict);
  }

  /** Drops the open connections. */
  close(): void {
    this.client.destroy();
  }

  /** The SDK's own timeouts leave out fetching credentials and reading the body, so we keep time. */
  private attempt<T>(send: (options: { abortSignal: AbortSignal }) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const controller = new AbortController();
      const timer = setTimeout(() => {
        reject(unavailable(`no answer in ${this.timeoutMs} ms`));
        controller.abort();
      }, this.timeoutMs);
      void send({ abortSignal: controller.signal })
        .then(resolve, (error: unknown) => reject(tableFailure(error)))
        .finally(() => clearTimeout(timer));
    });
  }
}

const IF_ABSENT = { ConditionExpression: "attribute_not_exists(pk)" };

function ifVersion(version: number) {
  return {
    ConditionExpression: "#version = :version",
    ExpressionAttributeNames: { "#version": "version" },
    ExpressionAttributeValues: { ":version": { N: String(version) } },
  };
}

function keyOf({ partitionKey, sortKey }: TableKey): Item {
  return { pk: { S: partitionKey }, sk: { S: sortKey } };
}

function itemOf(row: TableRow): Item {
  return {
    ...keyOf(row),
    version: { N: String(row.version) },
    token: { S: row.token },
    format: { N: String(row.format) },
    value: { S: JSON.stringify(row.value) },
    // The attribute that the table's TTL is set to.
    ...(row.expiresAtSeconds !== undefined && { expiresAt: { N: String(row.expiresAtSeconds) } }),
  };
}

function rowOf({ pk, sk, version, token, format, value, expiresAt }: Item): TableRow {
  const parsed = parseJson(value?.S ?? "");
  if (!pk?.S || !sk?.S || !version?.N || !token?.S || !format?.N || parsed === undefined) {
    const key = JSON.stringify([pk?.S, sk?.S]);
    const message = `The table's item ${key} was not written by Millrace. Remove or restore it.`;
    throw failure("unsupported_format", message);
  }
  return {
    partitionKey: pk.S,
    sortKey: sk.S,
    version: Number(version.N),
    token: token.S,
    format: Number(format.N),
    value: parsed,
    ...(expiresAt?.N && { expiresAtSeconds: Number(expiresAt.N) }),
  };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function asConflict(error: unknown): "conflict" {
  if (hasCode(error, "condition_failed")) return "conflict";
  throw error;
}

function tableFailure(cause: unknown): MillraceError {
  const name = (cause as { name?: string } | undefined)?.name;
  switch (name) {
    case "ConditionalCheckFailedException":
      return new MillraceError("condition_failed", "The item has another version.");
    case "ValidationException":
      // An item that is too large, say. No repeat would fare better.
      return new MillraceError("table_refused", `The table refused: ${messageOf(cause)}`, {
        cause,
      });
    default:
      return unavailable(`${name}: ${messageOf(cause)}`);
  }
}

function unavailable(reason: string): MillraceError {
  return failure("table_unavailable", `The table is unavailable (${reason}). Try again.`);
}
