import { proofSchema, tokenOptionsSchema } from "#core/protocol/key-schemas.ts";
import { jsonResponse } from "#core/protocol/responses.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import type { TokenIssuer } from "#services/access/token-issuer.ts";
import { bodyInput } from "./input.ts";
import type { Operations } from "./operation.ts";

export function tokenOperations(codecs: Codecs, tokens: TokenIssuer) {
  return {
    describeSigning: () => jsonResponse(200, tokens.signing),

    async createToken(request) {
      return jsonResponse(200, await tokens.forRole(await bodyInput(codecs, request, proofSchema)));
    },

    async createCallerToken(request) {
      const options = await bodyInput(codecs, request, tokenOptionsSchema);
      return jsonResponse(200, await tokens.forCaller(request.caller, options));
    },
  } satisfies Partial<Operations>;
}
