import { nodePlatform } from "#adapters/node-platform.ts";
import { Millrace } from "#client/millrace.ts";
import { decodeProduceEnvelope } from "#core/protocol/envelope.ts";
import { groupBy } from "#core/runtime/collections.ts";
import { MillraceError } from "#core/runtime/errors.ts";
import type { World } from "../sim/world.ts";

const { compileSchema } = nodePlatform();

/** A client whose requests are recorded, and pass through `tap.through` if that is set. */
export function tappedClient(world: World, options = {}) {
  const host = world.addClientHost();
  const process = host.start();
  const requests = [];
  const tap = {
    host,
    process,
    through: (_request, send) => send(),
    /** Those whose path ends in this word. */
    requests: (word: string) => requests.filter(({ target }) => target.endsWith(`/${word}`)),
    shipments: () =>
      tap.requests("records").map((request) => ({
        ...request,
        batches: decodeProduceEnvelope(request.body).batches,
      })),
  };
  const transport = (url, request) => {
    // The client uses a body's memory again once it is answered.
    const seen = { ...request, body: request.body.slice(), url, atMs: world.nowMs };
    requests.push(seen);
    return tap.through(seen, () => process.transport(url, request));
  };
  const queue = new Millrace(
    { url: world.url, ...options },
    { ...process.runtime, transport, compileSchema },
  );
  return Object.assign(tap, { queue });
}

export function brokenConnection() {
  return new MillraceError("connection_failed", "The connection broke.", { retryable: true });
}

/** Loses some requests and some responses, and holds others back so that they are overtaken. */
export function unreliable(world: World, share = 0.15) {
  const random = world.simulation.random.fork();
  return async (_request, send) => {
    if (random.chance(share)) await world.sleep(random.between(1, 50));
    if (random.chance(share)) throw brokenConnection();
    const response = await send();
    if (random.chance(share)) throw brokenConnection();
    return response;
  };
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The values under each key, in order. */
export function byKey(records) {
  const groups = [...groupBy(records, ({ key }) => key)];
  return Object.fromEntries(groups.map(([key, own]) => [key, own.map(({ value }) => value)]));
}

export function numbered(count: number, from = 0) {
  return Array.from({ length: count }, (_, index) => ({
    key: `k${(from + index) % 37}`,
    value: from + index,
  }));
}

export async function valuesOf(world: World, topic: string) {
  return (await world.readAll(topic)).map(({ value }) => value);
}
