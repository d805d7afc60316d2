import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { Rights } from "#core/protocol/grants.ts";
import type { CallerDescription } from "#core/protocol/keys.ts";
import { TOKEN_PREFIX } from "#core/protocol/tokens.ts";
import { invariant, ignoring } from "#core/runtime/errors.ts";
import { Api } from "../model/api.ts";
import { countedGroup } from "../model/counts.ts";
import { currentAddress, setQuery } from "./address.ts";
import { type Loaded, useResource } from "./resource.ts";
import { transportWith } from "./transport.ts";

/** In the tab's own storage, the key survives a reload and goes with the tab. */
const STORED_KEY = "millrace.key";

export interface SignIn {
  readonly api: Api;
  readonly caller: CallerDescription;
  readonly rights: Rights;
}

export interface Access {
  /** Its data is `null` while a key is needed. */
  readonly session: Loaded<SignIn | null>;
  /** Why the last session ended, unless its owner ended it. */
  readonly notice: string | undefined;
  /** Rejects if the key is refused. */
  readonly signIn: (key: string) => Promise<void>;
  readonly signOut: () => void;
}

export const SessionContext = createContext<SignIn | undefined>(undefined);

export function useSession(): SignIn {
  const session = useContext(SessionContext);
  invariant(session, "pages are shown only in a session");
  return session;
}

/** Describes a group, with its lag in records wherever the key may count them. */
export function useGroupLoader() {
  const { api, rights } = useSession();
  const mayCount = (topic: string) => rights.may("describe", "topic", topic);
  return (name: string, signal: AbortSignal) => countedGroup(api, name, mayCount, signal);
}

/** `millrace console` passes a token in the address, where it must not stay. */
export function takeToken(): void {
  const token = currentAddress().query.token;
  if (token === undefined) return;
  setQuery({ token: undefined });
  if (token.startsWith(TOKEN_PREFIX) && /^[!-~]+$/.test(token))
    sessionStorage.setItem(STORED_KEY, token);
}

export function useAccess(): Access {
  const [key, setKey] = useState(sessionStorage.getItem(STORED_KEY) ?? undefined);
  const [notice, setNotice] = useState<string>();
  const forget = (reason?: string) => {
    sessionStorage.removeItem(STORED_KEY);
    setNotice(reason);
    setKey(undefined);
  };
  const session = useResource(
    async (signal) => {
      const send = transportWith(key);
      const api = new Api(async (request) => {
        const response = await send(request);
        if (response.status === 401 && key)
          forget("Your key was revoked or has expired. Sign in with another.");
        return response;
      });
      const caller = await api.caller(signal).catch(ignoring("unauthorized"));
      return caller ? { api, caller, rights: new Rights(caller.grants) } : null;
    },
    [key],
  );

  async function signIn(candidate: string): Promise<void> {
    // `fetch` would refuse it as a header, which would look like a failure of the network.
    if (!/^[!-~]+$/.test(candidate)) {
      throw new Error(
        'That is not an API key, which starts with "millrace_". Paste the whole of one.',
      );
    }
    await new Api(transportWith(candidate)).caller();
    sessionStorage.setItem(STORED_KEY, candidate);
    setKey(candidate);
  }
  return { session, notice, signIn, signOut: () => forget() };
}
