import { type ApiName, APIS, type ClientRequest, type ClientResponse } from "#core/kafka/apis.ts";
import { decodeResponse, encodeRequest } from "#core/kafka/frames.ts";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { encodeText, joinBytes } from "#core/runtime/bytes.ts";
import { type Clock, within } from "#core/runtime/clock.ts";
import type { Connection } from "#core/runtime/network.ts";
import { deferred } from "#core/runtime/tasks.ts";
import { Inbox } from "#frontends/kafka/inbox.ts";
import { counted } from "../terminal.ts";
import { reach } from "./access-checks.ts";
import { type Check, type CheckContext, wrong } from "./check.ts";

const REPLY_TIMEOUT_MS = 5000;

export const checkKafka: Check = async (context) => {
  const { queue, caller, topic } = context;
  const { brokers, certificate } = await queue.cluster.connection();
  const addresses = brokers.flatMap(({ kafkaAddress }) => kafkaAddress ?? []);
  if (addresses.length === 0) throw wrong("No broker has a Kafka listener. Finish the upgrade.");
  const { key } = caller.settings;
  const password =
    typeof key === "string" && key.startsWith(TOKEN_PREFIX) ? key : await tokenFor(context);
  const connections = await reach(context, addresses, certificate);
  try {
    for (const connection of connections) {
      const call = callsOn(caller.platform.clock, connection);
      await call("saslHandshake", { mechanism: "PLAIN" });
      const { errorCode, errorMessage } = await call("saslAuthenticate", {
        authBytes: encodeText(`\0doctor\0${password}`),
      });
      if (errorCode !== 0) throw wrong(`A token was refused as a password. ${errorMessage}`);
      const { topics } = await call("metadata", {
        topics: [{ name: topic }],
        allowAutoTopicCreation: false,
      });
      if (topics[0]?.errorCode !== 0) throw wrong(`A broker's metadata lacks ${topic}.`);
    }
  } finally {
    for (const connection of connections) connection.close();
  }
  return `${counted(connections.length, "broker")} took a sign-in${certificate ? " over TLS" : ""}, and gave metadata.`;
};

/** A cluster that asks for no key takes any password. */
async function tokenFor({ queue }: CheckContext): Promise<string> {
  const { id } = await queue.keys.caller();
  return id === null ? "" : (await queue.keys.token({ lifetimeMs: 60_000 })).token;
}

function callsOn(clock: Clock, connection: Connection) {
  const inbox = new Inbox(joinBytes);
  let reply = deferred<Uint8Array | undefined>();
  connection.receive({
    data(chunk) {
      inbox.add(chunk);
      const start = inbox.peek();
      if (start?.isWhole) reply.resolve(inbox.take(start));
    },
    closed: () => reply.resolve(undefined),
  });
  return async <Name extends ApiName>(
    name: Name,
    request: ClientRequest<Name>,
  ): Promise<ClientResponse<Name>> => {
    const exchange = { name, version: APIS[name].versions[1], correlationId: 0 };
    reply = deferred();
    connection.send(encodeRequest(exchange, "millrace-doctor", request));
    const frame = await within(clock, REPLY_TIMEOUT_MS, reply.promise);
    if (frame) return decodeResponse(exchange, frame).response;
    throw wrong(
      `The listener at ${connection.peerHost} did not answer ${name}. Its broker's log says why.`,
    );
  };
}
