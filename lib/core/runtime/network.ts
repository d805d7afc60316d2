/** Byte streams between processes, as TCP gives them. An address is `host:port`. */
export interface Network {
  /**
   * Fails with a retryable `connection_refused` when the host answers that nothing listens there,
   * which proves that the process is gone, and with `connection_failed` for anything else.
   * Given a key, it speaks TLS, and fails with `wrong_secret` unless the listener has the same.
   */
  connect(address: string, timeoutMs: number, presharedKey?: Uint8Array): Promise<Connection>;
  /** Port 0 picks a free one. Fails with `address_in_use`. */
  listen(
    address: string,
    accept: (connection: Connection) => void,
    tls?: ListenerTls,
  ): Promise<Listener>;
}

export interface ListenerTls {
  /** The pre-shared key. */
  readonly proof: Uint8Array;
  /** Asked of each connection that does not start with TLS. */
  readonly acceptsPlain: () => boolean;
}

export interface Listener {
  readonly address: string;
  /** Stops accepting. Open connections stay open. */
  close(): Promise<void>;
}

export interface Connection {
  /** Starts delivery. The receiver owns each chunk. `closed` is called once, whoever closed. */
  receive(handlers: { data(chunk: Uint8Array): void; closed(): void }): void;
  /** Queues the chunks in order without copying them. Does nothing once closed. */
  send(chunks: readonly Uint8Array[]): void;
  /** Sends what is queued at once, where it would wait for more until the turn ends. */
  flush(): void;
  /** Bytes queued here that the operating system has not taken yet. */
  readonly queuedBytes: number;
  /** Resolves once the operating system has taken all that is queued now, or the connection ends. */
  flushed(): Promise<void>;
  /** Stops delivery, so that the peer must wait. Its close may go unnoticed until `resume`. */
  pause(): void;
  resume(): void;
  /** The other end's host, without its port. */
  readonly peerHost: string;
  /** Closes at once, dropping whatever is queued. */
  close(): void;
}
