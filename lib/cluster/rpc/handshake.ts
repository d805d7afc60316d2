import { encodeText, toHex } from "#core/runtime/bytes.ts";
import { randomId } from "#core/runtime/random.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { rpcFailure } from "./errors.ts";
import { OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION, type FrameHead, type Hello } from "./frames.ts";

/** Whoever knows the cluster's secret belongs to it. Fails if the table cannot give it. */
export type SecretSource = () => Promise<string>;

/** For TLS between processes, which so needs no certificates. */
export function presharedKeyOf({ codecs }: Pick<Runtime, "codecs">, secret: string): Uint8Array {
  return codecs.hmacSha256(secret, "TLS between processes");
}

type Role = "caller" | "broker";
const NONCE_LENGTH = 26;

/** One end of a connection's opening, in which both prove that they know the secret unsent. */
export class Handshake {
  readonly hello: Hello;
  isDone = false;
  private isGreeted = false;

  constructor(
    private readonly runtime: Pick<Runtime, "codecs" | "random">,
    private readonly secret: string,
    private readonly role: Role,
    private readonly broker: string,
  ) {
    const nonce = randomId(runtime.random, NONCE_LENGTH);
    this.hello = { kind: "hello", version: PROTOCOL_VERSION, broker, nonce };
  }

  /** Gives the frame to answer with, if any. It throws if the connection must end. */
  receive(head: FrameHead): FrameHead | undefined {
    // ▲ Each hello is answered, so a stranger who could repeat it could pile up answers unread.
    if (head.kind === "hello" && !this.isGreeted) {
      this.isGreeted = true;
      // The caller is the one who can act on a mismatch, so a broker just says who it is.
      if (this.role === "caller") this.checkBroker(head);
      if (head.version < OLDEST_PROTOCOL_VERSION) {
        const message = `A peer speaks protocol ${head.version}, which is too old. Upgrade it.`;
        throw rpcFailure("protocol_mismatch", message);
      }
      return { kind: "proof", proof: this.proof(this.role, head.nonce) };
    }
    const expected = this.proof(this.role === "caller" ? "broker" : "caller", this.hello.nonce);
    if (head.kind !== "proof" || head.proof !== expected) {
      const message = "A peer does not know this cluster's secret. Check that both use one table.";
      throw rpcFailure("wrong_secret", message);
    }
    this.isDone = true;
    return undefined;
  }

  private checkBroker({ broker }: Hello): void {
    if (broker === this.broker) return;
    throw rpcFailure("connection_refused", `Broker ${this.broker} is gone: another has its port.`);
  }

  /** Worthless on another connection, to another broker, or in the other direction. */
  private proof(role: Role, nonce: string): string {
    const claim = JSON.stringify([role, this.broker, nonce, this.secret]);
    return toHex(this.runtime.codecs.sha256(encodeText(claim)));
  }
}
