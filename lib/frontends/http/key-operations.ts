import type { KeyItem, KeyStore } from "#cluster/metadata/key-store.ts";
import { isKeyId, mintKey } from "#cluster/metadata/key-text.ts";
import { failure } from "#core/protocol/errors.ts";
import { keyPatchSchema, newKeySchema } from "#core/protocol/key-schemas.ts";
import {
  type CallerDescription,
  type CreatedKey,
  type KeyDescription,
  type KeyList,
  MAX_KEYS,
} from "#core/protocol/keys.ts";
import { toEpochMs } from "#core/protocol/request-schemas.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import { within } from "#core/runtime/clock.ts";
import { expectFailure } from "#core/runtime/errors.ts";
import { randomId } from "#core/runtime/random.ts";
import type { Runtime } from "#core/runtime/runtime.ts";
import { bodyInput } from "./input.ts";
import { listPage } from "./list-page.ts";
import type { Operations } from "./operation.ts";

const CATALOG_TIMEOUT_MS = 2000;

export function keyOperations(
  { clock, codecs, random }: Pick<Runtime, "clock" | "codecs" | "random">,
  store: Pick<KeyStore, "install" | "installRole" | "amend" | "list" | "revoke">,
  catalogWriter: { write(): Promise<void> },
) {
  const listUnrevoked = async () => (await store.list()).filter(({ revoked }) => !revoked);

  return {
    describeCaller(request) {
      const { keyId, keyName, grants, details } = request.caller;
      const { role, quota } = details;
      const caller: CallerDescription = {
        id: keyId || null,
        name: keyName || null,
        grants,
        role,
        quota,
      };
      return jsonResponse(200, caller);
    },

    async createKey(request) {
      const input = await bodyInput(codecs, request, newKeySchema);
      const expiresAt = input.expiresAt === undefined ? undefined : toEpochMs(input.expiresAt);
      if (expiresAt !== undefined && expiresAt <= clock.nowMs()) {
        const message = `The field "expiresAt" is ${new Date(expiresAt).toISOString()}, which has passed. Send a later time, in milliseconds if it is a number.`;
        throw failure("invalid_request", message);
      }
      const { length } = await listUnrevoked();
      if (length >= MAX_KEYS) {
        const message = `There are ${length} keys, and the limit is ${MAX_KEYS}. Revoke some, the expired ones first.`;
        throw failure("invalid_request", message);
      }
      const [key, terms] = [input.role ? "" : mintKey(random), { ...input, expiresAt }];
      const item = await (key
        ? store.install(key, terms)
        : store.installRole(randomId(random), terms));
      const description = describe(item);
      request.note({ created: description });
      return jsonResponse(201, { ...description, key } satisfies CreatedKey);
    },

    async listKeys(request) {
      const { items, next } = await listPage(request, listUnrevoked, ({ id }) => id);
      return jsonResponse(200, { keys: items.map(describe), next } satisfies KeyList);
    },

    async updateKey(request) {
      const { id = "" } = request.parameters;
      const { quota } = await bodyInput(codecs, request, keyPatchSchema);
      request.note({ quota });
      const item = isKeyId(id) && (await store.amend(id, () => ({ quota: quota ?? undefined })));
      if (!item || item.revoked) throw keyNotFound();
      return jsonResponse(200, describe(item));
    },

    async revokeKey(request) {
      const { id = "" } = request.parameters;
      if (!isKeyId(id) || !(await store.revoke(id))) throw keyNotFound();
      // So that a recovery from the bucket knows of it. While that is down, the controller goes on trying.
      await within(clock, CATALOG_TIMEOUT_MS, catalogWriter.write().catch(expectFailure));
      return jsonResponse(200, { id, revoked: true });
    },
  } satisfies Partial<Operations>;
}

function describe({
  id,
  name,
  grants,
  createdAt,
  expiresAt,
  role,
  quota,
}: KeyItem): KeyDescription {
  return { id, name, grants, createdAt, expiresAt, role, quota };
}

/** What was sent is not repeated, since it may be a whole key. */
function keyNotFound() {
  const message =
    "No key has this id. It is the middle part of a key, and GET /v1/keys lists them.";
  return failure("key_not_found", message);
}
