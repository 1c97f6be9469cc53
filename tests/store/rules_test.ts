import { Change } from "../../src/store/change.ts";
import type { Kv } from "../../src/store/open_kv.ts";
import { Registry } from "../../src/store/registry.ts";
import type { Store } from "../../src/store/store.ts";
import { assert } from "../support/assert.ts";
import { openStore, range, tempKv } from "./test_store.ts";

function requiring(store: Store, name: string | number): Change {
  const change = new Change().set(["row", name]);
  store.rules.require(change);
  return change;
}

/** The same KV, which notes the first key of each list and the checks of each commit. */
function watched(kv: Kv) {
  const seen = { listed: [] as unknown[], checks: [] as number[] };
  const watching: Kv = {
    getMany: (keys) => kv.getMany(keys),
    list(selector, options) {
      if ("start" in selector) seen.listed.push(selector.start[1]);
      return kv.list(selector, options);
    },
    atomic() {
      const atomic = kv.atomic();
      const check = atomic.check.bind(atomic);
      const at = seen.checks.push(0) - 1;
      return Object.assign(atomic, {
        check: (each: Deno.AtomicCheck) => (seen.checks[at]++, check(each)),
      });
    },
  };
  return { kv: watching, seen };
}

Deno.test("a commit under old rules fails, and by then the new ones are in memory", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const [here, there] = await Promise.all([a, b].map((store) => Registry.open(store, "stops")));
  assert.equal(b.rules.version, 0);
  const early = requiring(b, "early");

  assert.equal(await here.set("stop", (version: number) => ({ version })), 1);
  assert.equal(await b.commit(early), null);
  assert.deepEqual([b.rules.version, there.get("stop")], [1, { version: 1 }]);
  assert.notEqual(await b.commit(requiring(b, "late")), null);
  assert.equal(await file.count(["row"]), 1);
});

Deno.test("writes from two sidecars each get a version of their own", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const both = await Promise.all([a, b].map((store) => Registry.open<number>(store, "stops")));
  const versions = await Promise.all(range(20).map((n) => both[n % 2].set(`${n}`, (v) => v)));
  assert.deepEqual(versions.toSorted((x, y) => x - y), range(20).map((n) => n + 1));
  await Promise.all([a.rules.refresh(), b.rules.refresh()]);
  for (const registry of both) {
    assert.deepEqual(range(20).map((n) => registry.get(`${n}`)), versions);
  }
});

Deno.test("a reload reads only what changed, and advice fails no commit", async () => {
  await using file = await tempKv();
  const { kv, seen } = watched(file.kv);
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(kv, { shared: true });
  const open = (store: Store) => Registry.open(store, "capacity", { isAdvice: () => true });
  const [here, there] = await Promise.all([open(a), open(b), Registry.open(b, "budgets")]);
  const change = requiring(b, "row");
  seen.listed.length = 0;

  await here.set("places", 4);
  assert.notEqual(await b.commit(change), null);
  await b.rules.refresh();
  assert.equal(there.get("places"), 4);
  assert(seen.listed.includes("capacity") && !seen.listed.includes("budgets"));
});

Deno.test("changes that require the rules share one check, within a shared store's ten", async () => {
  await using file = await tempKv();
  const { kv, seen } = watched(file.kv);
  await using store = await openStore(kv, { shared: true });
  const changes = range(100).map((n) => requiring(store, n).expect(["row", n], null));
  await Promise.all(changes.map((change) => store.commit(change)));
  assert.equal(await file.count(["row"]), 100);
  assert.equal(Math.max(...seen.checks), 10);
});
