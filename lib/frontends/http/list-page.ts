import { MAX_RESPONSE_BYTES } from "#core/protocol/limits.ts";
import { pageSchema } from "#core/protocol/request-schemas.ts";
import { queryInput } from "./input.ts";
import type { ApiRequest } from "./operation.ts";

/** The part of a list that the query asks for. The list is in order of name. */
export async function listPage<T>(
  request: ApiRequest,
  list: () => Promise<readonly T[]>,
  nameOf: (item: T) => string,
): Promise<{ items: T[]; next: string | undefined }> {
  const { after = "", limit } = queryInput(request, pageSchema);
  const remaining = (await list()).filter((item) => nameOf(item) > after);
  // Schemas and grants are large, and a thousand of them would not pass the gateway.
  let length = 0;
  const fits = (item: T) => (length += JSON.stringify(item).length) <= MAX_RESPONSE_BYTES;
  const items = remaining.slice(0, limit).filter(fits);
  return { items, next: remaining.length > items.length ? items.map(nameOf).at(-1) : undefined };
}
