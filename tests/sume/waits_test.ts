import { askedWaitMs, backOffMs } from "../../src/sume/waits.ts";
import { assert } from "../support/assert.ts";

const NOW = Date.UTC(2027, 0, 2, 10, 0, 0);

Deno.test("the back-off doubles from 250 ms to 30 s, with jitter below that", () => {
  assert.deepEqual(
    [1, 2, 3, 7, 8, 5000].map((failures) => backOffMs(failures, 0.999_999_9)),
    [250, 500, 1000, 16_000, 30_000, 30_000],
  );
  assert.deepEqual([1, 8].map((failures) => backOffMs(failures, 0)), [125, 15_000]);
});

Deno.test("retry-after is read as seconds or as any of the three HTTP dates", () => {
  for (
    const header of [
      "90",
      "90.0",
      "Sat, 02 Jan 2027 10:01:30 GMT",
      "Saturday, 02-Jan-27 10:01:30 GMT",
      "Sat Jan  2 10:01:30 2027",
    ]
  ) assert.equal(askedWaitMs(header, undefined, NOW), 90_000, header);
});

Deno.test("a wait that makes no sense is ignored, and does not hide one that does", () => {
  for (const header of [null, "", "soon", "-5", "0", "0x10", "Fri, 01 Jan 2027 10:00:00 GMT"]) {
    for (const seconds of [undefined, null, -1, "soon", {}, [5], true]) {
      assert.equal(askedWaitMs(header, seconds, NOW), null, `${header}, ${seconds}`);
    }
    assert.equal(askedWaitMs(header, 1.5, NOW), 1500);
  }
});

Deno.test("no wait is longer than an hour", () => {
  assert.equal(askedWaitMs("9".repeat(400), null, NOW), 3_600_000);
  assert.equal(askedWaitMs(null, 86_400, NOW), 3_600_000);
  assert.equal(askedWaitMs("Sun, 02 Jan 2028 10:00:00 GMT", null, NOW), 3_600_000);
});
