import { type ApiName, apiNameOf, APIS, hasVersion, type KafkaRequest } from "#core/kafka/apis.ts";
import {
  decodeRequest,
  encodeResponse,
  type Exchange,
  framed,
  readRequestStart,
} from "#core/kafka/frames.ts";
import { WireReader } from "#core/kafka/wire-reader.ts";
import { failure } from "#core/protocol/errors.ts";
import { totalBytes } from "#core/runtime/bytes.ts";
import type { QuotaKeeper } from "#services/access/quota-keeper.ts";
import { apiVersions, TRY_AN_OLDER_VERSION } from "./api-versions.ts";
import { type KafkaCall, type KafkaHandler, type KafkaHandlers, OPENING_APIS } from "./call.ts";
import type { SignIn } from "./sign-in.ts";
import { throttleMsOf, usageOf } from "./throttle.ts";

/** What a call has from its connection. */
export type CallContext = Omit<KafkaCall, "version" | "clientId">;
type Handlers = { readonly [Name in ApiName]: KafkaHandler<Name> };

/** Turns one connection's frames into calls of handlers, and their answers into frames. */
export class Dispatcher {
  private readonly handlers: Handlers;

  constructor(
    handlers: KafkaHandlers,
    private readonly signIn: SignIn,
    private readonly quotas: QuotaKeeper,
  ) {
    this.handlers = {
      ...handlers,
      apiVersions,
      saslHandshake: ({ mechanism }, { version }) => signIn.handshake(mechanism, version),
      saslAuthenticate: ({ authBytes }) => signIn.authenticate(authBytes),
    };
  }

  /** Gives no chunks if no reply is due. After a failure, the connection must end, as in Kafka. */
  async answer(frame: Uint8Array, context: CallContext): Promise<Uint8Array[]> {
    if (this.signIn.expectsBareToken) {
      await this.signIn.takeToken(frame);
      return framed(() => undefined);
    }
    const { key, version, correlationId } = readRequestStart(new WireReader(frame));
    const name = apiNameOf(key);
    if (name === "apiVersions" && !hasVersion(name, version)) {
      return encodeResponse({ name, version: 0, correlationId }, TRY_AN_OLDER_VERSION);
    }
    if (!name || !hasVersion(name, version)) throw notServed(name ?? `API ${key}`, version);
    if (!OPENING_APIS.some((opening) => opening === name)) this.signIn.require();
    return this.call({ name, version, correlationId }, frame, context);
  }

  private async call<Name extends ApiName>(
    exchange: Exchange<Name>,
    frame: Uint8Array,
    context: CallContext,
  ): Promise<Uint8Array[]> {
    const { name, version } = exchange;
    const handler: KafkaHandler<Name> = this.handlers[name];
    const { clientId, request } = decodeRequest(exchange, frame);
    const response = await handler(request, { version, clientId, ...context });
    const isSilent = name === "produce" && (request as KafkaRequest<"produce">).acks === 0;
    const reply = isSilent ? [] : encodeResponse(exchange, response);
    const { caller } = context;
    if (!caller.details.quota) return reply;
    const usage = usageOf(APIS[name].key, frame.length, totalBytes(reply));
    await this.quotas.charge(caller, usage);
    const throttleTimeMs = throttleMsOf(this.quotas, caller, usage);
    if (isSilent || throttleTimeMs === 0) return reply;
    // The wait depends on the reply's size. Encoding it again copies none of a fetch's batches.
    return encodeResponse(exchange, { ...response, throttleTimeMs });
  }
}

function notServed(api: string, version: number) {
  const message = `Version ${version} of ${api} is not served. ApiVersions lists those that are.`;
  return failure("invalid_request", message);
}
