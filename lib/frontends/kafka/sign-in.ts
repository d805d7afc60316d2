import type { KafkaResponse } from "#core/kafka/apis.ts";
import { KAFKA_ERROR } from "#core/kafka/error-codes.ts";
import { failure } from "#core/protocol/errors.ts";
import { decodeText } from "#core/runtime/bytes.ts";
import { hasCode, type MillraceError } from "#core/runtime/errors.ts";
import { quote } from "#core/runtime/quote.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { authenticate, type KeyLookup } from "#services/access/authentication.ts";
import { type Caller, NOBODY } from "#services/access/caller.ts";
import { refusal, SUCCESS } from "./errors.ts";

const MECHANISM = "PLAIN";
const REMEDY = `Sign in with SASL/${MECHANISM}, and an API key or a token as the password.`;

/** One connection's SASL/PLAIN exchange, and the key that it gave. */
export class SignIn {
  /** The connection must end, once the reply that says so has been sent. */
  failure: MillraceError | undefined;
  private expects: "handshake" | "request" | "bareToken" | "nothing" = "handshake";
  private key: string | undefined;

  constructor(
    private readonly runtime: Pick<Runtime, "clock" | "codecs">,
    private readonly keys: KeyLookup,
  ) {}

  get isStranger(): boolean {
    return this.keys !== "open" && this.key === undefined;
  }

  /** After version 0 of the handshake, the token comes in a frame that has no header. */
  get expectsBareToken(): boolean {
    return this.expects === "bareToken";
  }

  /** Checks the key anew, since it may have been revoked or have expired. */
  caller(): Promise<Caller> {
    if (this.isStranger) return Promise.resolve(NOBODY);
    return authenticate(this.runtime, this.keys, this.key ?? "");
  }

  require(): void {
    if (this.isStranger) throw failure("unauthorized", `The client has not signed in. ${REMEDY}`);
  }

  handshake(mechanism: string, version: number): KafkaResponse<"saslHandshake"> {
    if (this.expects !== "handshake") return this.outOfTurn();
    if (mechanism === MECHANISM) {
      this.expects = version === 0 ? "bareToken" : "request";
      return { mechanisms: [MECHANISM] };
    }
    this.failure = failure("unauthorized", `There is no mechanism ${quote(mechanism)}. ${REMEDY}`);
    return { errorCode: KAFKA_ERROR.unsupportedSaslMechanism, mechanisms: [MECHANISM] };
  }

  async authenticate(token: Uint8Array): Promise<KafkaResponse<"saslAuthenticate">> {
    if (this.expects !== "request") return this.outOfTurn();
    try {
      await this.takeToken(token);
      return SUCCESS;
    } catch (error) {
      // Clients give up for good on this answer, so a key that cannot be checked yet gets none.
      if (!hasCode(error, "unauthorized")) throw error;
      this.failure = error;
      return refusal("saslAuthenticationFailed", `Authentication failed: ${error.message}`);
    }
  }

  /** A token is an identity to act as, a user name and a password, with a zero byte between. */
  async takeToken(token: Uint8Array): Promise<void> {
    const [, , password, excess] = decodeText(token).split("\0", 4);
    if (password === undefined || excess !== undefined) {
      throw failure("unauthorized", `That is not a token of SASL/${MECHANISM}. ${REMEDY}`);
    }
    await authenticate(this.runtime, this.keys, password);
    this.key = password;
    this.expects = "nothing";
  }

  private outOfTurn() {
    const message = "A connection signs in once: SaslHandshake, and then SaslAuthenticate.";
    if (this.isStranger) this.failure = failure("unauthorized", message);
    return refusal("illegalSaslState", message);
  }
}
