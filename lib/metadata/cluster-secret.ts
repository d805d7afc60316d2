import { invariant } from "../runtime/errors.ts";
import { randomId } from "../runtime/random.ts";
import { ItemStore, type TableRuntime } from "./item-store.ts";
import { TABLE_KEYS } from "./table-keys.ts";

const SECRET_LENGTH = 52;

/** Gives the secret that closes the RPC port. The first to ask makes it, and it is read once. */
export function clusterSecret(runtime: TableRuntime): () => Promise<string> {
  const store = new ItemStore<{ secret: string }>(runtime, TABLE_KEYS.secret);
  let loading: Promise<string> | undefined;
  const load = async () => {
    const item =
      (await store.get(TABLE_KEYS.secret())) ??
      (await store.write({ secret: randomId(runtime.random, SECRET_LENGTH) }, 0)).item;
    invariant(item, "a secret that cannot be made exists");
    return item.secret;
  };
  return () =>
    (loading ??= load().catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
}
