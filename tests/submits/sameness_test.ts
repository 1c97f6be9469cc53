import * as fc from "fast-check";
import { isDeepStrictEqual } from "node:util";
import { differences, fingerprint, readBody } from "../../src/model/sameness.ts";
import { assert } from "../support/assert.ts";
import type { Json } from "../support/call.ts";

const SEEDED = { seed: 7863, numRuns: 500 };
const PATH = "/v1/images";

const print = (body: string | Uint8Array<ArrayBuffer>, path = PATH) =>
  fingerprint(
    path,
    readBody(typeof body === "string" ? new TextEncoder().encode(body) : body).body,
  );

/** Few leaves, so that two values are often nearly the same. */
const word = fc.constantFrom("", "a", "A", "1", "a,b", '"', "\\", '":"', "ü", "🪁", "null", "]");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false, 0, 1, -1, 10, 100),
    word,
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(word, tie("value"), { maxKeys: 3, noNullPrototype: true }),
  ),
}));

/** Another spelling of a JSON value. `pick(n)` chooses among n ways. */
function respell(value: Json, pick: (ways: number) => number): string {
  const gap = () => ["", " ", "\r\n", "\t"][pick(4)];
  if (typeof value === "number") {
    return [`${value}`, `${value}.0`, `${value * 10}e-1`, `${value}.00E+0`][pick(4)];
  }
  if (typeof value === "string" && pick(2)) {
    const units = value.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
    return `"${units.map((hex) => `\\u${hex}`).join("")}"`;
  }
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const padded = (value: Json) => gap() + respell(value, pick) + gap();
  if (Array.isArray(value)) return `[${value.map(padded)}${gap()}]`;
  const members: string[] = [];
  for (const [name, member] of Object.entries(value)) {
    members.splice(pick(members.length + 1), 0, `${padded(name)}:${padded(member)}`);
  }
  return `{${members}${gap()}}`;
}

// From `printf` and `sha256sum`. Stored records hold these digests for good.
Deno.test("fingerprints are pinned", () => {
  // /v1/images\njson\n{"n":15e-1,"prompt":"é \"kite\"","seed":1e2,"tags":[true,null,0]}
  assert.equal(
    print('{"tags": [true, null, 0.0], "seed": 100, "prompt": "\\u00e9 \\"kite\\"", "n": 1.50}'),
    "14cf2f3c1d606f98e926e22a130b3a26e47c4d1c6801943c07514e8734b59831",
  );
  // /v1/images\nbytes\n\xff\x00a
  assert.equal(
    print(new Uint8Array([0xff, 0, 0x61])),
    "98d3cfc52789cbfc6990c527de7667294caa1dfff304afa89db6ecb596cf98ec",
  );
});

Deno.test("order of members, spacing, escapes and the spelling of numbers do not count", async () => {
  await fc.assert(
    fc.property(value, fc.gen(), (value, draw) => {
      const [plain, other] = [JSON.stringify(value), respell(value, (n) => draw(fc.nat, n - 1))];
      assert.equal(print(` ${other}\n`), print(plain));
      assert.deepEqual(differences(plain, other), []);
    }),
    SEEDED,
  );
});

Deno.test("everything else about a JSON value counts", async () => {
  const seen = new Map<string, Json>();
  await fc.assert(
    fc.property(value, value, (a, b) => {
      const [textA, textB] = [JSON.stringify(a), JSON.stringify(b)];
      assert.equal(differences(textA, textB).length === 0, isDeepStrictEqual(a, b));
      if (seen.has(print(textA))) assert.deepEqual(seen.get(print(textA)), a);
      seen.set(print(textA), a);
    }),
    { ...SEEDED, numRuns: 2000 },
  );
});

Deno.test("every digit counts, however long the number", async () => {
  await fc.assert(
    fc.property(fc.bigInt({ min: 1n, max: 10n ** 40n }), fc.nat(400), (digits, power) => {
      assert.equal(print(`[${digits}e${power}]`), print(`[${digits}${"0".repeat(power)}.0]`));
      for (const other of [`${digits + 1n}e${power}`, `${digits}e${power + 1}`, `-${digits}`]) {
        assert.notEqual(print(`[${other}]`), print(`[${digits}e${power}]`));
      }
      assert.notEqual(print(`[0.${digits}]`), print(`[0.0${digits}]`));
    }),
    SEEDED,
  );
});

Deno.test("the path and the query count, and a BOM does not", () => {
  assert.notEqual(print("{}", "/v1/a"), print("{}", "/v1/b"));
  assert.notEqual(print("{}", "/v1/a?n=1"), print("{}", "/v1/a?n=2"));
  assert.equal(print('\ufeff{"a":1}'), print('{"a":1}'));
});

Deno.test("bodies that are not JSON are compared as bytes", () => {
  assert.equal(print("a=1&b=2"), print("a=1&b=2"));
  assert.notEqual(print("a=1&b=2"), print("b=2&a=1"));
  assert.notEqual(print("{a: 1}"), print("{a:1}"));
  assert.notEqual(print(new Uint8Array([0xff])), print(new Uint8Array([0xfe])));
  assert.deepEqual(differences(new Uint8Array([1]), new Uint8Array([2])), ["body"]);
});

Deno.test("differences name changed, added and removed fields, and no others", () => {
  const found = differences(
    '{"same":1,"gone":1,"meta":{"at":"x","n":1},"items":[{"p":1},{"p":2}],"kind":[]}',
    '{"same":1.0,"new":null,"meta":{"at":"y","n":1},"items":[{"p":1},{"p":3},4],"kind":{}}',
  );
  assert.deepEqual(found.sort(), ["gone", "items[1].p", "items[2]", "kind", "meta.at", "new"]);
});
