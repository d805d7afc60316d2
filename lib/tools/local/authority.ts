import fs from "node:fs";
import { join } from "node:path";
import type { KeyPair } from "#adapters/tls/certificates.ts";
import { replacePrivateFile } from "./private-file.ts";

export interface LocalAuthority extends KeyPair {
  /** For the servers. It holds the private key too. */
  readonly file: string;
  /** For their clients. */
  readonly certificateFile: string;
}

/** Gives the authority that is kept in the data directory, or a new one. */
export async function provideAuthority(dataDir: string): Promise<LocalAuthority> {
  const [file, certificateFile] = [join(dataDir, "authority.json"), join(dataDir, "ca.pem")];
  if (!fs.existsSync(file)) {
    const { createAuthority } = await import("#adapters/tls/certificates.ts");
    replacePrivateFile(file, JSON.stringify(await createAuthority()));
  }
  const authority = JSON.parse(fs.readFileSync(file, "utf8")) as KeyPair;
  fs.writeFileSync(certificateFile, authority.certificate);
  return { ...authority, file, certificateFile };
}
