import { sign, signatureProblem } from "../../src/sume/signature.ts";
import { assert } from "../support/assert.ts";

const NOW = 1_700_000_000_000;
const GOOD = "sume-v1=babfa8b593140ee3160bea38210f8fea6712e1f6e073328eb52c4e965bc0ab8d";
const OTHER = `sume-v1=${"0".repeat(64)}`;

function passes(given: Record<string, string>, now = NOW): boolean {
  const { secret = "s3cret", body = "hello", signature = GOOD, timestamp = "1700000000" } = given;
  const headers = new Headers({
    "x-sume-webhook-timestamp": timestamp,
    "x-sume-webhook-signature": signature,
  });
  return signatureProblem(secret, headers, new TextEncoder().encode(body), now) === null;
}

Deno.test("signing gives Sume's published vector", () => {
  assert.deepEqual(sign("s3cret", new TextEncoder().encode("hello"), NOW + 999), {
    "x-sume-webhook-timestamp": "1700000000",
    "x-sume-webhook-signature": GOOD,
  });
});

Deno.test("any one matching entry passes, as during a rotation", () => {
  for (const signature of [GOOD, `${OTHER},${GOOD}`, `${GOOD}, ${OTHER}`]) {
    assert(passes({ signature }), signature);
  }
});

Deno.test("another secret, body, time or signature fails", () => {
  assert(!passes({ secret: "other" }));
  assert(!passes({ body: "hello\n" }));
  for (const timestamp of ["1700000001", "", "now"]) assert(!passes({ timestamp }), timestamp);
  for (const signature of ["", OTHER, "sume-v1=", GOOD.slice(0, -1), GOOD.replace("v1", "v2")]) {
    assert(!passes({ signature }), signature);
  }
});

Deno.test("a signature is good for 600 seconds either way", () => {
  assert.deepEqual(
    [-601, -600, 600, 601].map((seconds) => passes({}, NOW + seconds * 1000)),
    [false, true, true, false],
  );
});
