import { z } from "zod";
import { ByteSlice, FORM } from "#core/records/record.ts";
import { ValueSchema } from "#core/records/schema/value-schema.ts";
import { encodeText } from "#core/runtime/bytes.ts";
import { range } from "#core/runtime/collections.ts";

function problemWith(schema, value, monotonicMs = () => 0) {
  const slice = new ByteSlice();
  slice.set(FORM.json, encodeText(JSON.stringify(value)));
  return new ValueSchema(schema).problemWith(slice, { monotonicMs });
}

const ORDER = z.toJSONSchema(
  z.strictObject({
    id: z.uuid(),
    placedAt: z.iso.datetime(),
    items: z.array(z.object({ "a/b": z.number().multipleOf(0.01) })),
    note: z.string().nullable(),
  }),
);
const order = {
  id: "0b0f6f0c-6d2e-4c58-9a6c-2f1c3f0c9a11",
  placedAt: "2026-01-31T09:00:00Z",
  items: [{ "a/b": 19.99 }],
  note: null,
};

test.each([
  [{}, undefined],
  [{ id: undefined }, '"/id" is missing'],
  [{ id: "7" }, '"/id" must match pattern'],
  [{ extra: 1 }, '"/extra" is not allowed'],
  [{ items: [{ "a/b": 1 }, { "a/b": "1" }] }, '"/items/1/a~1b" must be number'],
])("an order with %j gives %s", (changes, problem) => {
  expect(problemWith(ORDER, { ...order, ...changes })).toEqual(
    problem && expect.stringContaining(problem),
  );
});

test("an earlier draft, a tree and a large value are checked too", () => {
  const tuple = { $schema: "http://json-schema.org/draft-07/schema#", items: [{ const: 1 }] };
  expect(problemWith(tuple, [2])).toContain('"/0"');
  const tree = {
    $id: "https://example.com/tree",
    "x-owner": "us",
    items: { $ref: "#" },
    type: "array",
  };
  expect(problemWith(tree, [[], [[], [1]]])).toContain('"/1/1/0" must be array');
  expect(problemWith({ required: ["toString"] }, {})).toContain("is missing");
  expect(problemWith({ items: ORDER.properties.id }, Array(2000).fill(order.id))).toBeUndefined();
  expect(
    problemWith({ items: ORDER.properties.placedAt }, Array(2000).fill(order.placedAt)),
  ).toBeUndefined();
  expect(problemWith({ uniqueItems: true }, range(300))).toBeUndefined();
});

const doubling = range(60).map((level) => {
  const next = { $ref: `#/$defs/${level + 1}` };
  return [level, { allOf: [next, next] }];
});

test.each([
  [
    "doubles at each level",
    { $ref: "#/$defs/0", $defs: { ...Object.fromEntries(doubling), 60: {} } },
    1,
  ],
  ["refers only to itself", { $ref: "#" }, 1],
  ["compares all pairs", { uniqueItems: true }, range(50_000).map((at) => [at])],
  ["has a long pattern", { pattern: "(a|b)*a(a|b){999}c" }, "ab".repeat(100_000)],
])("the check of a schema that %s is given up", (_, schema, value) => {
  expect(problemWith(schema, value)).toContain("takes too long");
});

test("matches that are slow are given up, but one long pause is excused", () => {
  const [schema, texts] = [{ items: ORDER.properties.id }, Array(2000).fill(order.id)];
  let calls = 0;

  expect(problemWith(schema, texts, () => (calls++ > 0 ? 60_000 : 0))).toBeUndefined();
  expect(problemWith(schema, texts, () => calls++)).toContain("takes too long");
});

test("a pattern that would backtrack for ever is simply answered", () => {
  expect(problemWith({ pattern: "^(a+)+$" }, `${"a".repeat(100)}!`)).toContain("must match");
});

test.each([
  [{ requird: ["id"] }, 'unknown keyword: "requird"'],
  [{ type: "text" }, "type must be equal to one of"],
  [{ $ref: "https://example.com/order.json" }, "names no part of it"],
  [{ $ref: "#/default", default: {} }, "names no part of it"],
  [{ pattern: "^(?!a)" }, "no lookaround"],
  [{ $async: true }, "$async"],
  [{ $schema: "http://json-schema.org/draft-04/schema#" }, "draft-07"],
  [{ description: "x".repeat(40_000) }, "the limit is 32768"],
  [{ allOf: range(30).map((at) => ({ pattern: `${at}a{1000}` })) }, "patterns are too large"],
])("a schema is refused with the reason (%#)", (schema, reason) => {
  expect(() => new ValueSchema(schema)).toThrow(reason);
});
