// What is shown is named after the "#", so a filter's words never reach a server's log.
import { useLayoutEffect, useState } from "preact/hooks";

export type Path = readonly (string | number)[];
export type Query = Readonly<Record<string, string | number | undefined>>;

export interface Address {
  readonly path: readonly string[];
  readonly query: Readonly<Record<string, string | undefined>>;
}

/** An empty parameter is left out. */
export function href(path: Path, query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `#/${path.map(encodeURIComponent).join("/")}${given.length > 0 ? `?${search}` : ""}`;
}

export function recordHref(
  topic: string,
  at: { partition: number; offset: number },
  query?: Query,
) {
  return href(["topics", topic, "records", at.partition, at.offset], query);
}

export function go(target: string): void {
  location.hash = target;
}

/** Goes on once the work is done, unless the person has gone elsewhere meanwhile. */
export async function goAfter(work: Promise<unknown>, target: string): Promise<void> {
  const origin = location.hash;
  await work;
  if (location.hash === origin) go(target);
}

/** Changes parameters without adding to the history, and at once, so that typing is not overtaken. */
export function setQuery(changes: Query): void {
  const { path, query } = currentAddress();
  history.replaceState(null, "", href(path, { ...query, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

export function useAddress(): Address {
  const [, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return currentAddress();
}

/** For a part of an address, which can be anything. */
export function wholeNumber(text: string | undefined): number | undefined {
  return text !== undefined && /^\d{1,16}$/.test(text) ? Number(text) : undefined;
}

export function currentAddress(): Address {
  const [, path = "", search = ""] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  return {
    path: path
      .split("/")
      .filter((part) => part !== "")
      .map(decoded),
    query,
  };
}

/** A stray "%" in an address that was typed stays itself. */
function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
