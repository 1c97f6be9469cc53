import { backUpStore } from "../../src/store/backup.ts";
import { Change } from "../../src/store/change.ts";
import { MoveRefused } from "../../src/store/errors.ts";
import { moveStore } from "../../src/store/move.ts";
import { type OpenKv, openKv } from "../../src/store/open_kv.ts";
import { tempFolder } from "../cli/run_cli.ts";
import { assert } from "../support/assert.ts";
import { failingAt, openStore, range } from "./test_store.ts";

const move = (from: OpenKv, to: OpenKv) => moveStore(from, to, () => {});

async function write(file: OpenKv, change: Change): Promise<void> {
  await using store = await openStore(file.kv);
  await store.commit(change);
}

async function canServe({ kv }: OpenKv): Promise<boolean> {
  // An empty store would be set up by opening it.
  if ((await kv.getMany([["meta"]]))[0].value === null) return false;
  return await openStore(kv).then((store) => store[Symbol.asyncDispose]().then(() => true), (e) => {
    assert.match(e.message, /was moved to|has not finished/);
    return false;
  });
}

Deno.test("a move that is cut short anywhere never leaves two stores, and can be finished", async () => {
  for (let commits = 0, finished = false; !finished; commits++) {
    using folder = tempFolder();
    using from = await openKv(`${folder.path}/from.db`);
    using to = await openKv(`${folder.path}/to.db`);
    const rows = new Change().count("rows", 900).set(["long"], "凧".repeat(20_000));
    for (const n of range(900)) rows.set(["row", n], n);
    await write(from, rows);

    const fail = failingAt(commits);
    finished = await move({ ...from, kv: fail(from.kv) }, { ...to, kv: fail(to.kv) })
      .then(() => true, () => false);
    const isStillServed = await canServe(from);
    assert(!(isStillServed && await canServe(to)), `after ${commits} commits`);
    if (isStillServed) await write(from, new Change().delete(["row", 0]).count("rows", -1));

    await move(from, to);
    assert(!await canServe(from));
    await using store = await openStore(to.kv);
    const moved = await store.list({ prefix: ["row"], limit: 1000 });
    assert.deepEqual(moved.map(({ value }) => value), range(900).slice(isStillServed ? 1 : 0));
    assert.equal(store.count("rows"), moved.length);
    assert.equal((await store.get(["long"]))?.value, "凧".repeat(20_000));
    assert.equal(store.restored, null);
  }
});

Deno.test("a store is not moved into one that is in use, or twice, but its backup can be restored", async () => {
  using folder = tempFolder();
  const open = (name: string) => openKv(`${folder.path}/${name}.db`);
  {
    using from = await open("from"), used = await open("used"), to = await open("to");
    using other = await open("other");
    for (const file of [from, used]) await write(file, new Change().set(["row", 1], 1));
    await assert.rejects(move(from, used), MoveRefused);
    assert(await canServe(from) && await canServe(used));
    await move(from, to);
    await assert.rejects(move(from, other), MoveRefused);
  }
  const movedBy = Date.now();
  await backUpStore(`${folder.path}/from.db`, `${folder.path}/copy.db`);
  using copy = await open("copy");
  await using store = await openStore(copy.kv);
  assert(store.restored && store.restored.backedUpAt <= movedBy);
});
