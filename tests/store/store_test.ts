import { systemRuntime } from "../../src/base/runtime.ts";
import { Change } from "../../src/store/change.ts";
import { FORMAT_VERSION } from "../../src/store/meta.ts";
import { Table } from "../../src/store/table.ts";
import { TaskQueue } from "../../src/store/task_queue.ts";
import { assert } from "../support/assert.ts";
import { until } from "../support/until.ts";
import { openStore, range, tempKv } from "./test_store.ts";

const insert = (id: string | number) => new Change().expect(["row", id], null).set(["row", id], id);

Deno.test("changes that arrive together share commits", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const stamps = await Promise.all(range(50).map((id) => store.commit(insert(id))));
  assert(!stamps.includes(null));
  // The first goes alone, a second commit overlaps it, and the third takes all the rest.
  assert(new Set(stamps).size <= 3);
  assert.equal(await file.count(["row"]), 50);
});

Deno.test("a failed check turns back its own change whole, and no other in the group", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const taken = [3, 4, 17];
  for (const id of taken) await store.commit(new Change().set(["row", id], "first"));

  const effects: number[] = [];
  const stamps = await Promise.all(
    range(20).map((id) =>
      store.commit(insert(id).set(["index", id]).count("rows", 1).after(() => effects.push(id)))
    ),
  );
  const others = range(20).filter((id) => !taken.includes(id));
  assert.deepEqual(range(20).filter((id) => stamps[id] === null), taken);
  assert.deepEqual(effects, others);
  assert.equal(store.count("rows"), others.length);
  const index = await store.list({ prefix: ["index"], limit: 100 });
  assert.deepEqual(index.map(({ key }) => key[1]), others);
  assert.equal((await store.get(["row", 3]))?.value, "first");
});

Deno.test("a group stays within each of KV's limits for one commit", async () => {
  const kinds: Record<string, [count: number, make: (id: number) => Change]> = {
    checks: [350, insert],
    writes: [60, (id) => range(40).reduce((change, n) => change.set(["n", id, n]), insert(id))],
    "bytes of keys": [200, (id) =>
      range(6).reduce(
        (change, n) => change.set(["n", n, `${id}`.padEnd(255, "k")]),
        insert(`${id}`.padEnd(255, "k")),
      )],
    "bytes of values": [40, (id) => insert(id).set(["n", id], new Uint8Array(65_536))],
    "several checks": [150, (id) => insert(id).expect(["a", id], null).expect(["b", id], null)],
    "keys in other scripts": [90, (id) => insert(id).set(["n", id, "凧".repeat(600)])],
    "keys with NULs": [90, (id) => insert(id).set(["n", id, "\0".repeat(1000)])],
    "long keys beside large values": [
      90,
      (id) => insert(id).set(["n", id, "k".repeat(1900)], new Uint8Array(19_000)),
    ],
    "two-byte text": [40, (id) => insert(id).set(["n", id], `凧${"a".repeat(30_000)}`)],
  };
  for (const [name, [count, make]] of Object.entries(kinds)) {
    await using file = await tempKv();
    await using store = await openStore(file.kv);
    await Promise.all(range(count).map((id) => store.commit(make(id))));
    assert.equal(await file.count(["row"]), count, name);
  }
});

Deno.test("counters move with their changes, and survive each reopening once", async () => {
  await using file = await tempKv();
  for (const total of [2, 4, 6]) {
    await using store = await openStore(file.kv);
    await Promise.all([5, -3].map((amount) => store.commit(new Change().count("n", amount))));
    assert.equal(store.count("n"), total);
    assert.equal(store.count("other"), 0);
  }
});

Deno.test("a store keeps its salt, and refuses another upstream or a newer format", async () => {
  await using file = await tempKv();
  await using first = await openStore(file.kv);
  await using second = await openStore(file.kv);
  assert(first.salt);
  assert.equal(second.salt, first.salt);
  await assert.rejects(
    openStore(file.kv, { upstream: "http://127.0.0.1:2" }),
    /127\.0\.0\.1:1.*127\.0\.0\.1:2/,
  );
  const meta = (await second.get<object>(["meta"]))!.value;
  await second.commit(new Change().set(["meta"], { ...meta, format: FORMAT_VERSION + 1 }));
  await assert.rejects(openStore(file.kv), /Upgrade/);
});

Deno.test("concurrent edits of a row all apply, from one process or two", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const tables = [a, b].map((store) => new Table<{ n: number }>(store, "row"));
  await Promise.all(
    range(60).map((n) => tables[n % 2].update("id", (row) => ({ n: (row?.n ?? 0) + 1 }))),
  );
  for (const table of tables) assert.deepEqual(await table.get("id"), { n: 60 });
});

Deno.test("an edit that refuses or leaves a shared store's cached row has seen the latest", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const [here, there] = [a, b].map((store) => new Table<{ n: number }>(store, "row"));
  await here.update("id", () => ({ n: 1 }));
  await there.update("id", () => ({ n: 2 }));
  assert.deepEqual(await here.update("id", (row) => row), { n: 2 });
  await there.update("id", () => ({ n: 3 }));
  assert.deepEqual(await here.update("id", (row) => (assert.equal(row?.n, 3), { n: 4 })), { n: 4 });
});

Deno.test("stored tasks run in order of time, over many pages, and none before it is due", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const ran: number[] = [];
  const queue = new TaskQueue<number>(store, {
    name: "test",
    atOnce: 8,
  });
  const change = queue.add(new Change(), Date.now() + 3_600_000, "later", -1);
  for (const n of range(300).reverse()) queue.add(change, n, `task-${n}`, n);
  await store.commit(change);
  queue.start((_, value) => Promise.resolve((ran.push(value), null)));
  await until(async () => (await queue.list(2)).length === 1);
  assert.deepEqual(ran, range(300));
});

Deno.test("a task dated beyond the longest delay is due, even behind pages of waiting ones", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const ran: string[] = [];
  const queue = new TaskQueue<null>(store, {
    name: "test",
    atOnce: 1,
    longestDelayMs: 3_600_000,
  });
  const change = queue.add(new Change(), Date.now() + 7_200_000, "misdated", null);
  for (const n of range(300)) queue.add(change, Date.now() + 3_600_000, `waiting-${n}`, null);
  await store.commit(change);
  queue.start((id) => Promise.resolve((ran.push(id), null)));
  await until(async () => await file.count(["task"]) === 300);
  assert.deepEqual(ran, ["misdated"]);
});

Deno.test("a change applies only if every one of its checks holds", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const version = await store.commit(insert(1));
  assert.equal(await store.commit(insert(2).expect(["row", 1], null)), null);
  assert.equal(await store.commit(insert(1).expect(["row", 2], null)), null);
  assert(await store.commit(insert(2).expect(["row", 1], version)));
});

Deno.test("a key that is too long to store fails no other read or write", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  await store.commit(insert(1));
  const long = "凧".repeat(700);
  assert.throws(() => insert(long), /too long/);
  const rows = await Promise.all([1, long, 1].map((id) => store.get(["row", id])));
  assert.deepEqual(rows.map((row) => row?.value), [1, undefined, 1]);
});

Deno.test("a store knows when it was last written, and opening it is not a write", async () => {
  await using file = await tempKv();
  const openAt = (now: number) =>
    openStore(file.kv, { runtime: { ...systemRuntime, now: () => now } });
  {
    await using store = await openAt(1000);
    assert.equal(store.lastWrittenAt, null);
    await store.commit(insert(1).addTo(["total"], { n: 1 }));
  }
  for (const now of [500_000, 900_000]) {
    await using store = await openAt(now);
    await store.probe();
    assert.equal(store.lastWrittenAt, 1000);
  }
});

Deno.test("an inserted row is stored and cached only if its change's checks hold", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const table = new Table<{ n: number }>(store, "record");
  assert(await table.insert("a", { n: 1 }, insert("key")));
  assert(!await table.insert("b", { n: 2 }, insert("key")));
  assert.deepEqual([table.peek("a"), await table.get("b")], [{ n: 1 }, null]);
});

Deno.test("one of the sidecars that share a store leads, and another does once it stops", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  await until(() => a.leads !== b.leads);
  const [leader, other] = a.leads ? [a, b] : [b, a];
  await leader.close();
  await until(() => other.leads);
});

Deno.test("a queue that rests begins no task until the rest after the last one is over", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const ran: string[] = [];
  const queue = new TaskQueue<null>(store, { name: "test", atOnce: 1, restMs: 3_600_000 });
  await store.commit(queue.add(queue.add(new Change(), 1, "first", null), 2, "second", null));
  queue.start((id) => Promise.resolve((ran.push(id), null)));
  await until(async () => await file.count(["task"]) === 1);
  await store.probe();
  assert.deepEqual(ran, ["first"]);
});

Deno.test("a row that is edited alongside another change is checked, written and cached with it", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const table = new Table<{ n: number }>(store, "row");
  await table.update("id", () => ({ n: 1 }));

  const [looked, edited] = [new Change().set(["other"]), new Change()];
  await table.editAlongside(looked, "id", (row) => row);
  await table.editAlongside(edited, "id", (row) => ({ n: row!.n + 1 }));
  assert.deepEqual(await table.get("id"), { n: 1 });
  assert.notEqual(await store.commit(edited), null);
  assert.deepEqual(table.peek("id"), { n: 2 });
  assert.equal(await store.commit(looked), null);
});

Deno.test("a table brings each row that it reads up to date", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  await store.commit(new Change().set(["row", "a"], 1).set(["row", "b"], 2));
  const table = new Table(store, "row", { read: (stored) => ({ n: stored as number }) });
  assert.deepEqual(await table.get("a"), { n: 1 });
  assert.deepEqual(await table.update("b", (row) => ({ n: row!.n + 1 })), { n: 3 });
  assert.equal(await table.get("c"), null);
});
