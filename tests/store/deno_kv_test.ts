// What the store assumes of Deno KV. A failure here after an upgrade means that it must change.
import { assert } from "../support/assert.ts";
import { tempKv } from "./test_store.ts";

Deno.test("KV's limits are those that the store plans its commits around", async () => {
  await using file = await tempKv();
  const commit = async (count: number, add: (atomic: Deno.AtomicOperation, n: number) => void) => {
    const atomic = file.kv.atomic();
    for (let n = 0; n < count; n++) add(atomic, n);
    assert((await atomic.commit()).ok);
  };
  const limits: [number, (count: number) => Promise<unknown>][] = [
    [100, (count) => commit(count, (atomic, n) => atomic.check({ key: [n], versionstamp: null }))],
    [1000, (count) => commit(count, (atomic, n) => atomic.set(["a", n], null))],
    [12, (count) => commit(count, (atomic, n) => atomic.set(["b", n], new Uint8Array(65_536)))],
    [81, (count) => commit(count, (atomic, n) => atomic.set(["k".repeat(989), n], null))],
    [65_536, (size) => file.kv.set(["c"], new Uint8Array(size))],
    [10, (length) => file.kv.getMany(Array.from({ length }, (_, n) => [n]))],
  ];
  for (const [limit, use] of limits) {
    await use(limit);
    await assert.rejects(use(limit + 1), /too (many|large)/i);
  }
});

Deno.test("one failed check fails a whole KV commit, and versionstamps only grow", async () => {
  await using file = await tempKv();
  const { kv } = file;
  const first = await kv.set(["a"], 1);
  const result = await kv.atomic().set(["b"], 1).check({ key: ["a"], versionstamp: null }).commit();
  assert(!result.ok);
  assert.equal((await kv.get(["b"])).value, null);
  assert((await kv.set(["a"], 1)).versionstamp > first.versionstamp);
});

Deno.test("KV sorts empty bytes, then text, then numbers, then true", async () => {
  await using file = await tempKv();
  const parts = [new Uint8Array(), "", "~", "\x7f", 1, 1.5, 2, true];
  for (const part of parts.toReversed()) await file.kv.set(["p", part], null);
  const entries = await Array.fromAsync(file.kv.list({ prefix: ["p"] }));
  assert.deepEqual(entries.map(({ key }) => key[1]), parts);
});
