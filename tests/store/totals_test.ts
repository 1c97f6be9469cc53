import { Change } from "../../src/store/change.ts";
import { OverLimit } from "../../src/store/errors.ts";
import { assert } from "../support/assert.ts";
import { until } from "../support/until.ts";
import { openStore, range, tempKv } from "./test_store.ts";

const KEY = ["spend", "café"];
const insert = (id: number) => new Change().expect(["row", id], null).set(["row", id], id);

Deno.test("totals are exact at once, in every sidecar, however they were added", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  await Promise.all(
    range(300).map(async (n) => {
      const store = n % 2 ? a : b;
      await store.commit(insert(n).addTo(KEY, { jobs: 1, micros: n }, n % 3 ? undefined : {}));
      if (n % 20 < 2) await store.totals.fold();
    }),
  );
  for (const store of [a, b]) {
    assert.deepEqual(await store.totals.get(KEY), { jobs: 300, micros: 150 * 299 });
  }
  assert.deepEqual(await a.totals.get(["spend", "nobody"]), {});
  assert.equal(await file.count(["journal"]), 0);
});

Deno.test("two sidecars fill a limit exactly, and only the changes past it are turned back", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const results = await Promise.allSettled(
    range(120).map((n) =>
      (n % 2 ? a : b).commit(
        n % 3 ? insert(n).addTo(KEY, { used: 2 }, { used: () => 51 }) : insert(n),
      )
    ),
  );
  const refusals = results.filter((result) => result.status === "rejected");
  assert.equal(refusals.length, 80 - 25);
  for (const { reason } of refusals) {
    assert(reason instanceof OverLimit);
    assert.partialDeepStrictEqual({ ...reason }, {
      key: KEY,
      limit: 51,
      total: { used: 50 },
      requested: 2,
    });
  }
  assert.equal(await file.count(["row"]), 40 + 25);
  assert.deepEqual(await a.totals.get(KEY), { used: 50 });
});

Deno.test("a change with a failed check takes no room, and is not told that it is over a limit", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  await store.commit(insert(1));
  const reserve = (id: number) =>
    store.commit(insert(id).addTo(KEY, { used: 1 }, { used: () => 1 }));
  const [, repeat, fresh] = await Promise.all([store.commit(insert(0)), reserve(1), reserve(2)]);
  assert.equal(repeat, null);
  assert.notEqual(fresh, null);
  assert.equal(await reserve(2), null);
  await assert.rejects(reserve(3), OverLimit);
});

Deno.test("a limit counts the journal once it is folded, and never stops a total from falling", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  await store.commit(new Change().addTo(KEY, { used: 10 }));
  await until(async () => await file.count(["journal"]) === 0);
  const add = (used: number) => store.commit(new Change().addTo(KEY, { used }, { used: () => 5 }));
  await assert.rejects(add(1), OverLimit);
  await add(-1);
  assert.deepEqual(await store.totals.get(KEY), { used: 9 });
});

Deno.test("a journal of many long keys is folded whole, also after a restart", async () => {
  await using file = await tempKv();
  const keyOf = (n: number) => ["spend", "凧\u0001".repeat(n % 4 ? 1 : 400), n];
  {
    await using store = await openStore(file.kv);
    await Promise.all(
      range(1500).map((n) => store.commit(new Change().addTo(keyOf(n + 1), { n: n + 1 }))),
    );
  }
  await using store = await openStore(file.kv);
  assert.equal(await file.count(["journal"]), 0);
  const totals = await store.totals.list({ prefix: ["spend"], limit: 2000 });
  assert.equal(totals.length, 1500);
  for (const { key, value } of totals) assert.deepEqual(value, { n: key[2] });
});

Deno.test("a fold waits for the changes under way, and dropped totals are gone", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  for (const n of range(100)) store.commit(new Change().addTo(["spend", n], { a: 1, b: 0 }));
  await store.totals.fold();
  assert.equal(await file.count(["spend"]), 100);
  await store.totals.drop({ prefix: ["spend"], end: ["spend", 99] });
  const left = await store.totals.list({ prefix: ["spend"], limit: 10 });
  assert.deepEqual(left.map(({ key, value }) => [key[1], value]), [[99, { a: 1 }]]);
});

Deno.test("a load that adds to ever more totals cannot outrun the fold", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  let added = 0;
  const add = async () => {
    const change = new Change();
    for (const _ of range(60)) change.addTo(["spend", added++], { jobs: 1 });
    await store.commit(change);
  };
  await Promise.all(range(450).map(add));

  // Each of these commits adds more rows than a fold's commit can take.
  let isFolded = false;
  const load = Promise.all(
    range(16).map(async () => {
      while (!isFolded && added < 120_000) await add();
    }),
  );
  await store.totals.get(["spend", 0]);
  const addedMeanwhile = added;
  isFolded = true;
  await load;
  assert(addedMeanwhile < 120_000, "The fold ended only when the load did");
  assert.deepEqual(await store.totals.get(["spend", added - 1]), { jobs: 1 });
});

Deno.test("additions with many fields are spread over journal rows that fit a value", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const month = Object.fromEntries(range(150).map((n) => [`field_${n}`, 12_400_000]));
  await store.commit(
    range(60).reduce((change, n) => change.addTo(["spend", n], month), new Change()),
  );
  for (const n of range(60)) assert.deepEqual(await store.totals.get(["spend", n]), month);
});
