import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { parseAddress } from "#adapters/addresses.ts";
import { serveHttp } from "#adapters/node-http-server.ts";
import { createHttpTransport } from "#adapters/node-http-transport.ts";
import { listenTcp, nodeNetwork } from "#adapters/node-network.ts";
import { createAuthority } from "#adapters/tls/certificates.ts";
import { ServerIdentity } from "#adapters/tls/identity.ts";
import { decodeText, encodeText, NO_BYTES } from "#core/runtime/bytes.ts";
import { cleanUpAfterEach } from "../core/runtime/fixtures.ts";
import { waitFor } from "../processes/processes.ts";

const cleanUp = cleanUpAfterEach();
const keyOf = (byte: number) => new Uint8Array(32).fill(byte);

async function echoing(termination) {
  const echo = (one) => one.receive({ data: (chunk) => one.send([chunk]), closed() {} });
  const listener = await listenTcp("127.0.0.1:0", echo, termination);
  cleanUp.push(() => listener.close());
  return async (key?) => {
    const connection = await nodeNetwork.connect(listener.address, 5000, key);
    cleanUp.push(() => connection.close());
    connection.send([encodeText("hello")]);
    return new Promise((resolve) =>
      connection.receive({
        data: (chunk) => resolve(decodeText(chunk)),
        closed: () => resolve("closed"),
      }),
    );
  };
}

test("a pre-shared key lets in only those who have it, and plain callers while that is allowed", async () => {
  let isUpgrading = true;
  const hear = await echoing({ proof: keyOf(1), acceptsPlain: () => isUpgrading });
  expect([await hear(keyOf(1)), await hear()]).toEqual(["hello", "hello"]);
  await expect(hear(keyOf(2))).rejects.toMatchObject({ code: "wrong_secret" });
  isUpgrading = false;
  expect([await hear(keyOf(1)), await hear()]).toEqual(["hello", "closed"]);
});

test("a certificate is no stand-in for the key", async () => {
  const hear = await echoing({
    proof: await ServerIdentity.issue(await createAuthority(), ["127.0.0.1"]),
  });
  await expect(hear(keyOf(1))).rejects.toThrow("Cannot connect");
});

async function https({ hosts = ["127.0.0.1"], renewalMs = undefined, ...options } = {}) {
  const authority = await createAuthority();
  const identity = await ServerIdentity.issue(authority, hosts, renewalMs);
  cleanUp.push(() => identity.close());
  const handler = async () => ({ status: 200, headers: {}, body: [] });
  const server = await serveHttp("127.0.0.1:0", handler, { identity, ...options });
  cleanUp.push(() => server.close({ graceMs: 0 }));
  const ca = authority.certificate;
  const get = (url: string, target = "/v1/topics", trusted = ca) =>
    createHttpTransport({ ca: trusted })(url, {
      method: "GET",
      target,
      headers: {},
      body: NO_BYTES,
    });
  async function connect() {
    const socket = tls.connect({ ...parseAddress(server.address), ca });
    cleanUp.push(() => socket.destroy());
    await once(socket, "secureConnect");
    return socket;
  }
  return { ...server, get, connect };
}

test("a client checks the authority and the address, and gives up at once", async () => {
  const [server, misnamed] = [await https(), await https({ hosts: ["10.0.0.1"] })];
  const untrusted = { code: "untrusted_certificate", retryable: false };
  expect((await server.get(server.url)).status).toBe(200);
  await expect(server.get(misnamed.url)).rejects.toMatchObject(untrusted);
  await expect(misnamed.get(misnamed.url)).rejects.toMatchObject(untrusted);
});

test("plain HTTP is told to use TLS, but for a health check or where it is allowed", async () => {
  const [strict, lenient] = [await https(), await https({ allowsPlain: () => true })];
  const refused = await strict.get(`http://${strict.address}`);
  expect([refused.status, decodeText(refused.body[0])]).toEqual([
    403,
    expect.stringContaining("tls_required"),
  ]);
  expect((await strict.get(`http://${strict.address}`, "/v1/health")).status).toBe(200);
  expect((await lenient.get(`http://${lenient.address}`)).status).toBe(200);
});

test("a certificate is renewed under open connections, and an idle one is not taken for slow", async () => {
  const server = await https({ renewalMs: 300, slowClientMs: 200 });
  const first = await server.connect();
  const serialOf = (socket) => socket.getPeerCertificate().serialNumber;
  await waitFor(
    "a new certificate",
    async () => serialOf(await server.connect()) !== serialOf(first),
  );
  await sleep(500);

  first.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  expect(String(await once(first, "data"))).toMatch(/^HTTP\/1.1 200/);
  const slow = await server.connect();
  slow.write("GET / HTTP/1.1\r\n");
  expect(String(await once(slow, "data"))).toMatch(/^HTTP\/1.1 503/);
});
