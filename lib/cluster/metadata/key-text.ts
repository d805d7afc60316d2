// A key is `millrace_<id>_<secret>`. The prefix lets a scanner find one that has leaked.
import { toBase64 } from "@exodus/bytes/base64.js";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import type { Codecs } from "#core/runtime/codecs.ts";
import { type Random, randomId } from "#core/runtime/random.ts";

/** 160 bits. Nobody can search that many, so a plain hash protects it. */
const SECRET_LENGTH = 32;
const ID = "[0-9a-z]{16}";
const ID_PATTERN = new RegExp(`^${ID}$`);
const KEY_PATTERN = new RegExp(`^millrace_(${ID})_[0-9a-z]{${SECRET_LENGTH}}$`);
const SECRET_PATTERN = new RegExp(
  `(?<=millrace_${ID}_)[0-9a-z]+|(?<=${TOKEN_PREFIX})[\\w.-]+`,
  "g",
);

export function mintKey(random: Random, id = randomId(random)): string {
  return `millrace_${id}_${randomId(random, SECRET_LENGTH)}`;
}

export function isKeyId(text: string): boolean {
  return ID_PATTERN.test(text);
}

/** `undefined` for what is not a key. */
export function idOfKey(key: string): string | undefined {
  return KEY_PATTERN.exec(key)?.[1];
}

export function redactKeys(text: string): string {
  return text.replace(SECRET_PATTERN, "…");
}

export function hashOfKey(codecs: Pick<Codecs, "sha256">, key: string): string {
  return toBase64(codecs.sha256(encodeText(key)));
}
