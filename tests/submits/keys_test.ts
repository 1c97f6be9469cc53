import * as fc from "fast-check";
import { Refusal } from "../../src/base/errors.ts";
import { givenKey, messageKey, runKey, sentKey } from "../../src/model/keys.ts";
import { assert } from "../support/assert.ts";

const SEEDED = { seed: 7863, numRuns: 1000 };
const RUN = { tenant: "acme", order: "order-77", format: "product-promo", version: "v3" };

/** Pieces that could be mistaken for one another, or for the key's own punctuation. */
const PIECES = [":", "%", "%3A", "%25", " ", "%20", "a", "A", "ü", "u\u0308", "🪁", "\n", "|", "1"];
const id = fc.array(fc.constantFrom(...PIECES, "attempt-2", "attempt%2D2", "x".repeat(90)), {
  minLength: 1,
  maxLength: 3,
}).map((pieces) => pieces.join("")).filter((text) => text.trim() !== "");
const run = fc.record({ tenant: id, order: id, format: id, version: id });

function assertRefused(field: string, make: () => unknown) {
  assert.throws(make, (error) => {
    assert(error instanceof Refusal);
    assert.equal(error.failure.status, 400);
    assert.deepEqual(error.failure.error.details, { field });
    return true;
  });
}

Deno.test("a run's key is its four parts, with what could be confused percent-encoded", () => {
  for (
    const [order, part] of [
      ["order-77", "order-77"],
      ["a:b", "a%3Ab"],
      ["100%", "100%25"],
      ["a%3Ab", "a%253Ab"],
      [" a b ", "%20a b%20"],
      ["a/b?c#d&e", "a/b?c#d&e"],
      ["Müller", "M%C3%BCller"],
      ["🪁", "%F0%9F%AA%81"],
      ["a\n\x7f", "a%0A%7F"],
    ]
  ) assert.equal(runKey({ ...RUN, order }), `acme:${part}:product-promo:v3`);
});

// The digests in this file come from `printf TEXT | sha256sum`.
Deno.test("a run's key is hashed once it would pass 255 characters", () => {
  const key = (length: number) =>
    runKey({ tenant: "acme", order: "o".repeat(length), format: "f", version: "v1" });
  assert.equal(key(245), `acme:${"o".repeat(245)}:f:v1`);
  assert.equal(key(245).length, 255);
  assert.equal(key(246), "run-cff5b690eeb1418836d044be91f589d7ac3fdc99f28c7977b58c98ee8598802c");
});

Deno.test("a message's key is its purpose and 16 digits of the hash of id|item", () => {
  for (
    const [id, item, purpose, key] of [
      ["msg-1", "0", "gen", "gen-3ad0408f4e39f2a4"],
      ["msg-1", "3", "gen", "gen-5601f90251cb99c5"],
      ["msg-1", "0", "upscale", "upscale-3ad0408f4e39f2a4"],
      ["注文-7", "0", "gen", "gen-6e960ab91688f990"],
      ["18014398509481985", "0", "gen", "gen-bfb764b831e07d9c"],
    ]
  ) assert.equal(messageKey({ id, item, purpose }), key);
});

Deno.test("a later attempt adds its number, to the key's hash where the key is too long", () => {
  assert.equal(sentKey({ key: "k", attempt: 1 }), "k");
  assert.equal(sentKey({ key: "k", attempt: 2 }), "k:attempt-2");
  assert.equal(sentKey({ key: "k".repeat(245), attempt: 2 }), `${"k".repeat(245)}:attempt-2`);
  assert.equal(
    sentKey({ key: "k".repeat(246), attempt: 2 }),
    "22258fa3a48e19b037dce0121fb6cf4aa6a29040d0b5b0feab0a65fd9a04eb96:attempt-2",
  );
});

Deno.test("a given key names an attempt only if it ends as a sent key would", () => {
  assert.deepEqual(givenKey("key", "k:attempt-2"), { key: "k", attempt: 2 });
  assert.deepEqual(givenKey("key", "a:b:attempt-10"), { key: "a:b", attempt: 10 });
  for (const key of ["k", "k:attempt-1", "k:attempt-0", "k:attempt-02", "k:attempt-2x", "a b~"]) {
    assert.deepEqual(givenKey("key", key), { key });
  }
});

Deno.test("a key or an id that cannot be used is refused by name", () => {
  for (const key of ["", " ", " k", "k ", "ü", "a\tb", "\x7f", "k".repeat(256)]) {
    assertRefused("key", () => givenKey("key", key));
  }
  for (const bad of ["", "  ", "\t\n", "\ud83e", "x".repeat(1025)]) {
    assertRefused("run.order", () => runKey({ ...RUN, order: bad }));
    assertRefused("message.id", () => messageKey({ id: bad, item: "0", purpose: "gen" }));
  }
  assertRefused("message.purpose", () => messageKey({ id: "m", item: "0", purpose: "ü" }));
});

Deno.test("different identities and attempts never share a key", async () => {
  const owners = new Map<string, string>();
  const message = fc.record({
    id,
    item: fc.integer({ min: -1, max: 11 }).map(String),
    purpose: fc.constantFrom("gen", "gen-1", "run"),
  });
  const claim = (key: string, identity: object) => {
    for (const attempt of [1, 2, 12]) {
      const [sent, owner] = [sentKey({ key, attempt }), JSON.stringify([identity, attempt])];
      assert.match(sent, /^(?! )[ -~]{1,255}(?<! )$/);
      assert.equal(owners.get(sent) ?? owner, owner);
      owners.set(sent, owner);
    }
  };
  await fc.assert(
    fc.property(run, message, id, (run, message, other) => {
      claim(messageKey(message), message);
      // The same text, cut at different places.
      for (const part of Object.keys(run) as (keyof typeof run)[]) {
        const near = { ...run, [part]: `${run[part]}:${other}` };
        const far = { ...run, [part]: `${other}:${run[part]}` };
        for (const each of [run, near, far]) claim(runKey(each), each);
      }
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

Deno.test("a run's key decodes to its parts, and means the same when given as a key", async () => {
  await fc.assert(
    fc.property(run, (run) => {
      const key = runKey(run);
      assert.deepEqual(givenKey("key", key), { key });
      if (key.startsWith("run-")) return;
      assert.deepEqual(key.split(":").map(decodeURIComponent), Object.values(run));
    }),
    SEEDED,
  );
});
