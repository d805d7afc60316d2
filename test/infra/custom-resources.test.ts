import { simulate, type World } from "../sim/world.ts";
import { setNeedsRecovery, stackIn } from "./stack.ts";

const orders = (settings = {}, OnRemoval = "keep") => {
  return { Kind: "Topic", Name: "orders", Settings: JSON.stringify(settings), OnRemoval };
};
const describeOrders = (world: World) =>
  world.sleep(2000).then(() => world.request("GET", "/v1/topics/orders"));

describe("a topic", () => {
  test("is created, changed, rolled back and kept, through a table that misleads", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    Object.assign(world.table.faults, { throttled: 0.1, answerLost: 0.1, falseConflict: 0.2 });
    await stack.send("Create", orders({ partitions: 2 }));
    await stack.send("Update", orders({ partitions: 2, retentionMs: null }));
    world.table.heal();
    await world.produce("orders", ["a"]);
    const changed = { partitions: 2, retentionMs: null, managedBy: "Shop" };
    expect((await describeOrders(world)).body).toMatchObject(changed);

    await stack.send("Update", orders({ partitions: 2 }));
    await stack.send("Delete", orders({ partitions: 2 }));

    const { body } = await describeOrders(world);
    expect(body.retentionMs).toBe(7 * 24 * 3600 * 1000);
    expect(body).not.toHaveProperty("managedBy");
    expect(await world.readAll("orders")).toHaveLength(1);
  });

  test("is deleted on request, unless protected, and can be declared again at once", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await stack.send("Create", orders({ deletionProtection: true }, "delete"));
    await world.produce("orders", ["a"]);
    await expect(stack.send("Delete", orders({}, "delete"))).rejects.toThrow("deletionProtection");

    await stack.send("Update", orders({}, "delete"));
    await stack.send("Delete", orders({}, "delete"));
    await stack.send("Create", orders());

    await describeOrders(world);
    expect(await world.readAll("orders")).toEqual([]);
  });

  test("that was there before is neither changed nor deleted by a rollback", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await world.createTopic("orders");
    await world.produce("orders", ["a"]);

    const shorter = orders({ retentionMs: 1 }, "delete");
    await expect(stack.send("Create", shorter)).rejects.toThrow("exists with other settings");
    await stack.send("Delete", shorter);
    await stack.send("Create", orders({}, "delete"));
    expect((await describeOrders(world)).body.managedBy).toBe("Shop");
    await stack.send("Delete", orders({}, "delete"));

    expect((await describeOrders(world)).status).toBe(200);
    expect(await world.readAll("orders")).toHaveLength(1);
  });

  test("survives the renaming of its resource, and belongs to one stack", async () => {
    await using world = await simulate();
    const [stack, other] = [stackIn(world), stackIn(world, "Other")];
    const declared = orders({}, "delete");
    await stack.send("Create", declared, "Old");

    await stack.send("Create", declared, "New");
    await stack.send("Delete", declared, "Old");
    await expect(other.send("Create", declared, "New")).rejects.toThrow("the stack Shop");
    await other.send("Delete", declared, "New");

    expect((await describeOrders(world)).body.managedBy).toBe("Shop");
  });

  test("changes its replicas, and the deploy ends once that is done", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await stack.send("Create", orders({ replicas: 1 }));

    await stack.send("Update", orders());

    expect(world.topicItem("orders").settings).toMatchObject({ replicas: 3, minInSync: 2 });
  });

  test.each([{ compact: true }, { partitions: 2 }])(
    "refuses a change to %j, and lets the rollback through",
    async (settings) => {
      await using world = await simulate();
      const stack = stackIn(world);
      await stack.send("Create", orders());
      const before = world.topicItem("orders");

      await expect(stack.send("Update", orders(settings))).rejects.toThrow("cannot be changed");
      await stack.send("Update", orders());

      expect(world.topicItem("orders")).toEqual(before);
    },
  );

  test("grows by a whole multiple, and a rollback leaves it grown", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await stack.send("Create", orders({ partitions: 2 }));

    await stack.send("Update", orders({ partitions: 6, retentionMs: 5000 }));
    await world.produce("orders", [{ partition: 5, value: 1 }]);
    await stack.send("Update", orders({ partitions: 2 }));

    const { body } = await describeOrders(world);
    expect(body).toMatchObject({ partitions: 6, retentionMs: 604_800_000 });
  });

  test("that cannot be placed fails, and leaves nothing behind", async () => {
    await using world = await simulate({ ingests: 0 });
    const stack = stackIn(world);

    await expect(stack.send("Create", orders({ replicas: 4 }))).rejects.toThrow("still creating");
    await stack.send("Delete", orders({ replicas: 4 }));

    await world.until("it is gone", () => world.topicItem("orders").phase === "deleted");
  });
});

describe("a topic in a cluster that needs recovery", () => {
  const claim = { stack: "Shop", resources: ["Resource"] };

  test("leaves an intent that no rollback turns into a deletion", async () => {
    await using world = await simulate({ ingests: 0 });
    for (const node of world.brokers) node.kill();
    await setNeedsRecovery(world);
    const stack = stackIn(world);

    await stack.send("Create", orders({}, "delete"));
    expect(world.topicItem("orders").phase).toBe("creating");
    expect(world.topicItem("orders").claim).toEqual(claim);

    await stack.send("Delete", orders({}, "delete"));
    expect(world.topicItem("orders").phase).toBe("creating");
  });

  test.each(["Shop", "Earlier"])("is claimed as the stack %s left it, and kept", async (name) => {
    await using world = await simulate({ ingests: 0 });
    await stackIn(world, name).send("Create", orders({ partitions: 1 }, "delete"));
    for (const node of world.brokers) node.kill();
    await setNeedsRecovery(world);
    const { id, settings } = world.topicItem("orders");
    const stack = stackIn(world);

    await stack.send("Create", orders({ partitions: 2, compact: true }, "delete"));
    expect(world.topicItem("orders")).toMatchObject({ id, settings, claim });

    await stack.send("Delete", orders({}, "delete"));
    expect(world.topicItem("orders")).toMatchObject({ id, phase: "ready" });
  });
});

describe("a key", () => {
  const key = (SecretArn, topics = ["orders"]) => {
    const Grants = JSON.stringify([{ action: "produce", topics }]);
    return { Kind: "Key", Name: "checkout", SecretArn, Grants };
  };
  const statusWith = async (world: World, text) => {
    await world.sleep(3000);
    const options = { via: world.brokers[0], headers: { authorization: `Bearer ${text}` } };
    return (await world.request("POST", "/v1/topics/orders/records", [], options)).status;
  };

  test("follows its grants, and a rotation leaves only the new one", async () => {
    await using world = await simulate({ requiresKeys: true });
    await world.createTopic("orders");
    const stack = stackIn(world);

    expect(await stack.send("Create", key("v1"))).toEqual({ SecretArn: "v1" });
    const first = stack.values.get("v1");
    expect(await statusWith(world, first)).toBe(200);
    await stack.send("Update", key("v1", ["other"]));
    expect(await statusWith(world, first)).toBe(403);

    await stack.send("Create", key("v2"));
    stack.values.delete("v1");
    await stack.send("Delete", key("v1"));
    expect(await statusWith(world, first)).toBe(401);
    expect(await statusWith(world, stack.values.get("v2"))).toBe(200);
  });

  test("that an operator revoked is not brought back by a deploy", async () => {
    await using world = await simulate({ requiresKeys: true });
    await world.createTopic("orders");
    const stack = stackIn(world);
    await stack.send("Create", key("v1", ["other"]));

    await world.call("DELETE", `/v1/keys/${stack.idOf(key("v1"))}`);
    await stack.send("Update", key("v1"));

    expect(await statusWith(world, stack.values.get("v1"))).toBe(401);
  });

  test("is not made from a value that someone put in the secret", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    stack.values.set("v1", "hunter2");

    await expect(stack.send("Create", key("v1"))).rejects.toThrow("was given another value");
    await stack.send("Delete", key("v1"));

    expect(world.table.rows("keys")).toEqual([]);
  });
});

describe("a subscription", () => {
  const emails = (settings = {}, OnRemoval = "keep") => {
    const Settings = JSON.stringify({ topic: "orders", ...settings });
    return { Kind: "Subscription", Name: "emails", Settings, OnRemoval };
  };
  const path = "/v1/subscriptions/emails";

  test("is created with its dead-letter topic, changed without ending a pause, and deleted", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await stack.send("Create", orders());
    await describeOrders(world);
    await world.produce("orders", ["before"]);
    await world.sleep(10);

    await stack.send("Create", emails({ from: "latest" }), "Emails");
    await world.produce("orders", ["after"]);
    await world.sleep(2000);
    expect((await world.call("POST", `${path}/receive`, {})).records).toMatchObject([
      { value: "after" },
    ]);
    await world.call("PATCH", path, { paused: true });
    await stack.send("Update", emails({ maxAttempts: 3 }, "delete"), "Emails");
    await world.sleep(2000);
    expect(await world.call("GET", path)).toMatchObject({
      maxAttempts: 3,
      paused: true,
      managedBy: "Shop",
      inFlight: 1,
    });
    await expect(stack.send("Update", emails({ ordering: "none" }), "Emails")).rejects.toThrow(
      "cannot change",
    );

    await stack.send("Delete", emails({}, "delete"), "Emails");
    await world.sleep(2000);
    expect((await world.request("GET", path)).status).toBe(404);
    expect((await world.request("GET", "/v1/topics/emails.dead")).status).toBe(200);
  });

  test("that was there before is neither changed nor deleted by a rollback", async () => {
    await using world = await simulate();
    const stack = stackIn(world);
    await world.createTopic("orders");
    await world.call("POST", "/v1/subscriptions", { name: "emails", topic: "orders" });

    const stricter = emails({ maxAttempts: 1 }, "delete");
    await expect(stack.send("Create", stricter)).rejects.toThrow("exists with other settings");
    await stack.send("Create", emails({}, "delete"));
    await stack.send("Delete", emails({}, "delete"));

    await world.sleep(2000);
    expect(await world.call("GET", path)).toMatchObject({ maxAttempts: 12 });
  });
});

test("a role's grants are made, changed and revoked, and can be made again", async () => {
  await using world = await simulate();
  const stack = stackIn(world);
  const RoleArn = "arn:aws:iam::123456789012:role/billing";
  const role = { Kind: "Role", Name: "billing", RoleArn, Grants: '[{"action":"cluster"}]' };
  const limited = { ...role, Quota: '{"requestsPerSecond":5}' };
  const keys = async () => (await world.call("GET", "/v1/keys")).keys;

  await stack.send("Create", role);
  const later = { RequestId: "later", PhysicalResourceId: stack.idOf(role) };
  await stack.send("Update", limited, "Resource", role, later);
  expect(await keys()).toMatchObject([{ role: RoleArn, quota: { requestsPerSecond: 5 } }]);
  await stack.send("Delete", limited, "Resource", undefined, later);
  expect(await keys()).toEqual([]);
  await stack.send("Create", role, "Resource", undefined, { RequestId: "again" });
  expect(await keys()).toHaveLength(1);
});

test("there is one authority however often it is asked for, and its key stays in the secret", async () => {
  await using world = await simulate();
  const stack = stackIn(world);
  const authority = { Kind: "Authority", SecretArn: "arn" };
  const made = await stack.send("Create", authority);
  expect(made).toEqual({ Certificate: JSON.parse(stack.values.get("arn")).certificate });
  expect(await stack.send("Update", authority)).toEqual(made);
});
