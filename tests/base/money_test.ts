import * as fc from "fast-check";
import { parseUsd, readUsd, roundUpToCent, toUsd } from "../../src/base/money.ts";
import { assert } from "../support/assert.ts";

Deno.test("amounts are written with two to six decimals", () => {
  assert.deepEqual(
    [0, 400_000, 4000, 1, 12_000_000, 1_234_567, -50_000].map(toUsd),
    ["0.00", "0.40", "0.004", "0.000001", "12.00", "1.234567", "-0.05"],
  );
});

Deno.test("every amount survives being written and read, as text and as a number", () => {
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 999_999_999_999_999 }), (micros) => {
      assert.equal(parseUsd("usd", toUsd(micros)), micros);
      assert.equal(parseUsd("usd", Number(toUsd(micros))), micros);
    }),
    { seed: 14, numRuns: 2000 },
  );
});

Deno.test("a number's binary noise is not taken for more decimals", () => {
  assert.equal(parseUsd("usd", 0.1 + 0.2), 300_000);
  assert.equal(parseUsd("usd", 1.1 * 3), 3_300_000);
});

Deno.test("what is not an amount is refused by the field's name", () => {
  const texts = [
    "",
    " 1",
    "-1",
    "+1",
    "1,50",
    "$1",
    "1e3",
    "0x10",
    "NaN",
    "0.0000001",
    "1000000000",
  ];
  for (const given of [...texts, -0.01, NaN, Infinity, 1e-7, 1e9, null, true, [1], {}]) {
    assert.throws(() => parseUsd("day_usd", given), /day_usd must be an amount/, String(given));
  }
});

Deno.test("Sume's figures are rounded up, never down", () => {
  assert.deepEqual(["0.0000001", "0.40", 0.006, "free"].map(readUsd), [1, 400_000, 6000, null]);
  assert.deepEqual([0, 1, 10_000, 10_001].map(roundUpToCent), [0, 10_000, 10_000, 20_000]);
});
