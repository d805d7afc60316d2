/**
 * The same memory as a plain array. A `Buffer` must not reach the core: its `slice` does not
 * copy, and a second kind of array would slow every loop over bytes.
 */
export function plainBytes(buffer: Uint8Array, lengthBytes = buffer.length): Uint8Array {
  return new Uint8Array(buffer.buffer, buffer.byteOffset, lengthBytes);
}

/** The code on one of Node's errors, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

/** Whether TLS failed because the server's certificate is not to be trusted. */
export function isCertificateFault(error: unknown): boolean {
  return /CERT|^UNABLE_TO_VERIFY_LEAF_SIGNATURE$/.test(systemCode(error) ?? "");
}
