// How the adapter meets a DynamoDB that misbehaves. test/core/runtime has it against one that works.
import { ListTablesCommand } from "@aws-sdk/client-dynamodb";
import { json } from "node:stream/consumers";
import { createDynamoClient, DynamoTable } from "#adapters/dynamodb-table.ts";
import { cleanUpAfterEach } from "../core/runtime/fixtures.ts";
import { waitFor } from "../processes/processes.ts";
import { mockServer } from "./mock-server.ts";

const cleanUp = cleanUpAfterEach();
const KEY = { partitionKey: "a", sortKey: "b" };
const UNAVAILABLE = { code: "table_unavailable", retryable: true };

async function against(listener, timeoutMs = 30_000) {
  const server = await mockServer(cleanUp, listener);
  const table = new DynamoTable({ tableName: "test", endpoint: server.url, timeoutMs });
  cleanUp.push(() => table.close());
  return { table, ...server };
}

const everyCall = (table) => [
  () => table.get(KEY),
  () => table.query("a"),
  () => table.put({ ...KEY, version: 1, token: "t", format: 1, value: {} }),
  () => table.delete(KEY, 1),
];

test.each([
  [400, "ProvisionedThroughputExceededException"],
  [400, "ResourceNotFoundException"],
  [500, "InternalServerError"],
])("a %i %s is an outage that is named, after one attempt", async (status, name) => {
  const { table, requests } = await against((_, response) => {
    response.writeHead(status).end(JSON.stringify({ __type: `dynamodb#${name}`, message: "No." }));
  });
  for (const call of everyCall(table)) {
    const message = expect.stringContaining(name);
    await expect(call()).rejects.toMatchObject({ ...UNAVAILABLE, message });
  }
  expect(requests).toHaveLength(4);
});

test("the table's time is taken from each answer's Date header", async () => {
  const date = "Tue, 01 Jan 2030 00:00:07 GMT";
  const { table } = await against((_, response) => response.writeHead(200, { date }).end("{}"));
  await table.get(KEY);
  expect(table.answeredAtMs).toBe(Date.UTC(2030, 0, 1, 0, 0, 7, 500));
});

test.each([
  ["no answer", (request) => request.resume()],
  ["half an answer", (_, response) => response.writeHead(200, { "content-length": 9 }).write("{")],
])("%s ends each call and frees its connection", async (_, listener) => {
  const { table, requests } = await against(listener, 200);
  await Promise.all(
    everyCall(table).map((call) => expect(call()).rejects.toMatchObject(UNAVAILABLE)),
  );
  await waitFor("hang-ups", () => requests.every((request) => request.socket.destroyed));
});

test("every read is consistent, and a query goes on past an empty page", async () => {
  const sent = [];
  const { table } = await against(async (request, response) => {
    const isFirst = sent.push(await json(request)) === 1;
    response.end(JSON.stringify(isFirst ? { LastEvaluatedKey: { pk: { S: "a" } } } : {}));
  });
  await table.query("a");
  await table.get(KEY);
  expect(sent.map((input) => input.ConsistentRead)).toEqual([true, true, true]);
});

const OURS = { pk: { S: "a" }, sk: { S: "b" }, version: { N: "1" }, format: { N: "1" } };
test.each([
  ["lacks our fields", OURS],
  ["holds no JSON", { ...OURS, token: { S: "t" }, value: { S: "{edited" } }],
])("an item that %s is named", async (_, Item) => {
  const { table } = await against((_, response) => response.end(JSON.stringify({ Item })));
  await expect(table.get(KEY)).rejects.toMatchObject({
    code: "unsupported_format",
    message: expect.stringContaining('["a","b"]'),
  });
});

test("a connection is closed once it is idle, and not while its answer is slow", async () => {
  const sockets = [];
  const { url } = await mockServer(cleanUp, ({ socket }, response) => {
    sockets.push(socket);
    socket.server.keepAliveTimeout = 0;
    setTimeout(() => response.end("{}"), 200);
  });
  const client = createDynamoClient(url, 50);
  cleanUp.push(() => client.destroy());

  await client.send(new ListTablesCommand());

  await waitFor("the connection to close", () => sockets[0].destroyed);
});
