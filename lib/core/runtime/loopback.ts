const LOOPBACK_HOST = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i;

/** Takes a host, with or without its port. */
export function isLoopback(host: string): boolean {
  return LOOPBACK_HOST.test(host);
}
