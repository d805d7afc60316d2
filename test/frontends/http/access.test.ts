import { mintKey } from "#cluster/metadata/key-text.ts";
import { ROUTES } from "#core/protocol/routes.ts";
import { ACCESS_RULES } from "#frontends/http/access-rules.ts";
import { bearer, createKey, fill, refusal, withOrders } from "./support.ts";

const on = (action, topics, groups = []) => ({ action, topics, groups });
const CLUSTER = [{ action: "cluster" }];
const EVERYTHING_BUT_CLUSTER = [on("admin", ["*"], ["*"])];
const ELSEWHERE = [on("admin", ["order", "orders.*", "Orders"], ["bill", "billing-*"])];
const MEMBER = [on("consume", ["orders"], ["billing"])];
const OWNER = [on("admin", [], ["billing"]), on("consume", ["orders"])];
const NOT_A_MEMBER = [
  [on("admin", ["orders"], ["other"])],
  [on("admin", ["other"], ["billing"])],
  [on("produce", ["*"], ["*"])],
];
const NOT_ADMIN = [ELSEWHERE, [on("produce", ["*"], ["*"]), on("consume", ["*"], ["*"])]];

let world;
let poll;
const operating = (body = undefined) => ({
  body,
  enough: CLUSTER,
  narrow: [EVERYTHING_BUT_CLUSTER],
});
const reading = { enough: [on("consume", ["ord*"])], narrow: [ELSEWHERE, [on("produce", ["*"])]] };
const asMember = (body) => ({ body, enough: MEMBER, narrow: NOT_A_MEMBER });
const anyKey = { enough: [on("produce", [])], narrow: [] };

/** For each operation: a body, the least grants that allow it, and some that fall just short. */
const CASES = {
  produce: {
    body: () => ({ value: "v" }),
    enough: [on("produce", ["orders"])],
    narrow: [ELSEWHERE, [on("consume", ["*"])], [{ action: "produce" }], [on("admin", [], ["*"])]],
  },
  transact: {
    body: () => ({
      records: [{ topic: "invoices", value: "v" }],
      consumed: { group: "billing", cursor: poll.cursor },
    }),
    enough: [...MEMBER, on("produce", ["invoices"])],
    narrow: [MEMBER, ...NOT_A_MEMBER.map((grants) => [...grants, on("produce", ["invoices"])])],
  },
  read: reading,
  readByBody: reading,
  countRecords: {
    body: () => ({ ranges: [] }),
    enough: [on("produce", ["orders"])],
    narrow: [ELSEWHERE],
  },
  createTopic: {
    body: () => ({ name: "orders" }),
    enough: [on("admin", ["orders"])],
    narrow: NOT_ADMIN,
  },
  listTopics: anyKey,
  describeTopic: { enough: [on("produce", ["orders"])], narrow: [ELSEWHERE] },
  updateTopic: { enough: [on("admin", ["orders"])], narrow: NOT_ADMIN },
  deleteTopic: { enough: [on("admin", ["orders"])], narrow: NOT_ADMIN },
  truncateTopic: {
    body: () => ({ before: "latest", dryRun: true }),
    enough: [on("admin", ["orders"])],
    narrow: NOT_ADMIN,
  },
  poll: asMember(() => ({ cursor: poll.cursor, waitMs: 0 })),
  commit: asMember(() => ({ cursor: poll.cursor })),
  heartbeat: asMember(() => ({ session: poll.session })),
  leave: asMember(() => ({ session: poll.session })),
  seek: {
    body: () => ({ topic: "orders", to: "latest" }),
    enough: [on("admin", [], ["billing"]), on("consume", ["orders"])],
    narrow: [...NOT_ADMIN, [on("admin", [], ["billing"])]],
  },
  listGroups: anyKey,
  listTransactions: anyKey,
  describeGroup: { enough: [on("consume", [], ["billing"])], narrow: [ELSEWHERE, NOT_A_MEMBER[2]] },
  deleteGroup: { enough: [on("admin", [], ["billing"])], narrow: NOT_ADMIN },
  createSubscription: {
    body: () => ({ name: "billing", topic: "orders" }),
    enough: OWNER,
    narrow: [...NOT_ADMIN, [on("admin", [], ["billing"])]],
  },
  listSubscriptions: anyKey,
  describeSubscription: {
    enough: [on("consume", [], ["billing"])],
    narrow: [ELSEWHERE, NOT_A_MEMBER[2]],
  },
  updateSubscription: { enough: [on("admin", [], ["billing"])], narrow: NOT_ADMIN },
  deleteSubscription: { enough: [on("admin", [], ["billing"])], narrow: NOT_ADMIN },
  receive: asMember(() => ({ waitMs: 0 })),
  settle: asMember(() => ({})),
  redrive: { enough: [on("admin", [], ["billing"])], narrow: NOT_ADMIN },
  seekSubscription: {
    body: () => ({ to: "latest" }),
    enough: OWNER,
    narrow: [...NOT_ADMIN, [on("admin", [], ["billing"])]],
  },
  elect: operating(() => ({ unclean: true })),
  drain: operating(),
  undrain: operating(),
  recover: operating(() => ({ dryRun: true })),
  cluster: operating(),
  createKey: operating(() => ({ name: "more", grants: CLUSTER })),
  listKeys: operating(),
  revokeKey: operating(),
  updateKey: operating(() => ({ quota: null })),
  connection: anyKey,
  createCallerToken: anyKey,
  metrics: operating(),
  throughput: operating(),
  describeCaller: anyKey,
  openApi: anyKey,
};

const badKeys = {};
beforeAll(async () => {
  world = await withOrders({}, { requiresKeys: true });
  await world.createTopic("invoices");
  const expired = await createKey(world, CLUSTER, {
    expiresAt: Math.ceil(world.brokers[0].host.nowMs) + 5000,
  });
  const revoked = await createKey(world, CLUSTER);
  await world.call("DELETE", `/v1/keys/${revoked.id}`);
  await world.sleep(5000);
  const { random } = world.addClientHost().start().runtime;
  Object.assign(badKeys, {
    missing: { authorization: undefined },
    "of another scheme": { authorization: `Basic ${world.adminKey}` },
    "cut short": bearer(world.adminKey.slice(0, -1)),
    unknown: bearer(mintKey(random)),
    "with a wrong secret": bearer(mintKey(random, world.adminKey.split("_")[1])),
    expired: bearer(expired.key),
    revoked: bearer(revoked.key),
  });
});
afterAll(() => world[Symbol.asyncDispose]());

const isOpen = ({ operation }) => ACCESS_RULES[operation].needs === "nothing";

test("only signing in and the health check need no key", async () => {
  const paths = ROUTES.filter(isOpen).map(({ path }) => path);
  expect(paths).toEqual(["/v1/tokens/signing", "/v1/tokens", "/v1/health"]);
  await world.call("GET", "/v1/health", undefined, { headers: badKeys.missing });
});

test.each(ROUTES.filter((route) => !isOpen(route)))(
  "$method $path refuses a missing, wrong, expired, revoked or too narrow key",
  async ({ method, path, operation, target: server }) => {
    await world.createTopic("orders");
    await fill(world, 0, 1);
    poll = await world.call("POST", "/v1/groups/billing/poll", { member: "m", topics: ["orders"] });
    if (path.includes("subscriptions")) {
      await world.call("POST", "/v1/subscriptions", { name: "billing", topic: "orders" });
    }
    const { body, enough, narrow } = CASES[operation];
    const values = {
      topic: "orders",
      group: "billing",
      subscription: "billing",
      partition: 0,
      broker: "none",
      id: "none",
    };
    const target = path.replace(/\{(\w+)\}/g, (_, name) => values[name]);
    const send = (headers, via) => world.request(method, target, body?.(), { headers, via });
    const state = () =>
      Promise.all(
        ["topics", "topics/orders", "topics/invoices", "groups/billing"].map(async (path) =>
          JSON.stringify(await world.call("GET", `/v1/${path}`), (name, value) =>
            name === "lagMs" ? 0 : value,
          ),
        ),
      );

    const before = await state();
    const narrowKeys = await Promise.all(narrow.map((grants) => createKey(world, grants)));
    for (const via of [world.brokers[0], ...(server === "ingest" ? [world.ingests[0]] : [])]) {
      for (const headers of Object.values(badKeys)) {
        const answer = await send(headers, via);
        expect(answer).toMatchObject(refusal(401, "unauthorized"));
        expect(answer.headers["www-authenticate"]).toBe("Bearer");
      }
      for (const { key } of narrowKeys) {
        expect(await send(bearer(key), via)).toMatchObject(refusal(403, "forbidden"));
      }
    }
    expect(await state()).toEqual(before);

    const { status, body: answer } = await send(
      bearer((await createKey(world, enough)).key),
      world,
    );
    const excuses = {
      elect: "election_refused",
      drain: "broker_not_found",
      undrain: "broker_not_found",
      revokeKey: "key_not_found",
      updateKey: "key_not_found",
    };
    expect(status < 300 ? undefined : answer.error.code).toBe(excuses[operation]);
  },
);

test("a poll may not join or move to a topic outside its grant", async () => {
  const headers = bearer((await createKey(world, MEMBER)).key);
  const send = (body) =>
    world.request("POST", "/v1/groups/billing/poll", { waitMs: 0, ...body }, { headers });
  const { cursor } = (await send({ topics: ["orders"] })).body;
  for (const body of [{ topics: ["orders", "invoices"] }, { cursor, topics: ["invoices"] }]) {
    expect(await send(body)).toMatchObject(refusal(403, "forbidden", '"invoices"'));
  }
});

test("a key learns nothing of what it has no grant on", async () => {
  await world.call("POST", "/v1/groups/audit/poll", { topics: ["orders"], waitMs: 0 });
  const headers = bearer((await createKey(world, [on("consume", ["ord*"], ["audit"])])).key);
  const get = (path) => world.request("GET", `/v1/${path}`, undefined, { headers });
  expect((await get("topics?limit=1")).body).toEqual({
    topics: [expect.objectContaining({ name: "orders" })],
  });
  expect((await get("groups")).body.groups).toMatchObject([{ name: "audit" }]);
  expect([(await get("topics/invoices")).status, (await get("topics/nothing")).status]).toEqual([
    403, 403,
  ]);
});

test("a key can ask what it may do", async () => {
  const { id, key } = await createKey(world, MEMBER, { name: "worker" });
  const caller = await world.call("GET", "/v1/caller", undefined, { headers: bearer(key) });
  expect(caller).toEqual({ id, name: "worker", grants: MEMBER });
});
