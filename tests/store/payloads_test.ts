import { randomFillSync } from "node:crypto";
import { systemRuntime } from "../../src/base/runtime.ts";
import { Change } from "../../src/store/change.ts";
import { Payloads } from "../../src/store/payloads.ts";
import { assert } from "../support/assert.ts";
import { until } from "../support/until.ts";
import { openStore, tempKv } from "./test_store.ts";

const CHUNK = 65_536;
const EDGES = [1, 900, 1800, 2700, CHUNK, 4 * CHUNK, 12 * CHUNK, 24 * CHUNK];

Deno.test("bytes of each size around a chunk's edge come back whole, and drop whole", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const payloads = new Payloads(store);
  payloads.start();
  await Promise.all(
    EDGES.flatMap((edge) => [edge - 1, edge, edge + 1]).map(async (size) => {
      // A view into a larger buffer, of which nothing else may be stored.
      const bytes = randomFillSync(new Uint8Array(size + 2 * CHUNK)).subarray(7, 7 + size);
      const [put, drop] = [new Change(), new Change()];
      const payload = await payloads.put(put, bytes);
      await store.commit(put);
      assert.deepEqual(await payloads.read(payload), bytes, `${size} bytes`);
      payloads.drop(drop, payload);
      await store.commit(drop);
      if (size > 0) await until(async () => await payloads.read(payload) === null);
    }),
  );
  await until(async () => await file.count(["bytes"]) + await file.count(["task"]) === 0);
});

Deno.test("bytes whose owner was never stored are gone after a day, and others stay", async () => {
  await using file = await tempKv();
  let skipMs = 0;
  const runtime = { ...systemRuntime, now: () => Date.now() + skipMs };
  await using store = await openStore(file.kv, { runtime });
  const payloads = new Payloads(store);
  const [kept, failed] = [new Change(), new Change().expect(["meta"], null)];
  const bytes = new Uint8Array(5 * CHUNK).fill(1);
  const owned = await payloads.put(kept, bytes);
  await payloads.put(failed, bytes);
  await payloads.put(failed, bytes.subarray(0, 10));
  await store.commit(kept);
  assert.equal(await store.commit(failed), null);

  skipMs = 25 * 3_600_000;
  payloads.start();
  await until(async () => await file.count(["task"]) === 0);
  assert.equal(await file.count(["bytes"]), 5);
  assert.deepEqual(await payloads.read(owned), bytes);
});

for (const commits of [1, 2]) {
  Deno.test(`large bytes that a fast clock takes for orphans after commit ${commits} leave nothing behind`, async () => {
    await using file = await tempKv();
    const fast = { ...systemRuntime, now: () => Date.now() + 25 * 3_600_000 };
    await using store = await openStore(file.kv, { shared: true });
    const commit = store.commit.bind(store);
    let made = 0;
    store.commit = async (change) => {
      const versionstamp = await commit(change);
      if (++made !== commits) return versionstamp;
      await using peer = await openStore(file.kv, { shared: true, runtime: fast });
      new Payloads(peer).start();
      await until(async () => await file.count(["task"]) === 0);
      return versionstamp;
    };
    const payloads = new Payloads(store);
    const bytes = new Uint8Array(5 * CHUNK).fill(1);
    const owner = new Change();
    const payload = await payloads.put(owner, bytes);
    // Bytes that were lost midway are written again. Once all are written, only the owner can tell.
    const isOwned = await store.commit(owner) !== null;
    assert.equal(isOwned, commits === 1);
    assert.deepEqual(await payloads.read(payload), isOwned ? bytes : null);
    assert.equal(await file.count(["bytes"]), isOwned ? 5 : 0);
  });
}
