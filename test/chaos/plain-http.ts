import { request } from "undici";

/** Longer than the gateway's own. */
const REQUEST_LIMIT_MS = 35_000;

export interface Reply {
  /** 0 if no answer came. */
  readonly status: number;
  readonly text: string;
  /** Parsed, or empty if it is not JSON. */
  readonly body: ReturnType<typeof JSON.parse>;
}

export interface SendOptions {
  readonly key?: string;
  readonly signal?: AbortSignal;
  readonly headers?: Record<string, string>;
}

/** One request as `curl` would send it: JSON, and never repeated. It costs far less than `fetch`. */
export async function send(
  method: string,
  url: string,
  json?: unknown,
  { key, signal, headers }: SendOptions = {},
): Promise<Reply> {
  try {
    const body = json === undefined ? undefined : JSON.stringify(json);
    const response = await request(url, {
      signal,
      headers: key ? { authorization: `Bearer ${key}`, ...headers } : headers,
      method,
      body,
      headersTimeout: REQUEST_LIMIT_MS,
    });
    const text = await response.body.text();
    const isJson = response.headers["content-type"] === "application/json";
    return { status: response.statusCode, text, body: isJson ? JSON.parse(text) : {} };
  } catch (error) {
    return { status: 0, text: String(error), body: {} };
  }
}
