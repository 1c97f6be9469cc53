// A store's files: who can read them, what stays in them, and what happens when they go away.
import { DatabaseSync } from "node:sqlite";
import { toBytes } from "../../src/base/text.ts";
import { backUpStore } from "../../src/store/backup.ts";
import { Change } from "../../src/store/change.ts";
import { compactStore } from "../../src/store/compact.ts";
import { StoreInUse, StoreUnavailable } from "../../src/store/errors.ts";
import { openKv } from "../../src/store/open_kv.ts";
import { Payloads } from "../../src/store/payloads.ts";
import { namesIn, tempFolder } from "../cli/run_cli.ts";
import { assert } from "../support/assert.ts";
import { openStore, range } from "./test_store.ts";

const modeOf = (path: string) => Deno.statSync(path).mode! & 0o777;
const textOf = (path: string) => new TextDecoder("latin1").decode(Deno.readFileSync(path));

async function rowsOf(path: string) {
  using kv = await Deno.openKv(path);
  return await Array.fromAsync(kv.list({ prefix: ["row"] }));
}

/** Writes a store from which many secrets have been dropped, one of them not yet deleted. */
async function writeStoreWithDroppedSecrets(path: string): Promise<void> {
  using file = await openKv(path);
  await using store = await openStore(file.kv);
  const payloads = new Payloads(store);
  const sizes = [...range(300).map((n) => 1 + 3 * n), 50_000];
  const stored = await Promise.all(sizes.map(async (size, n) => {
    const change = new Change().set(["row", n], `kept ${n}`);
    const payload = await payloads.put(change, toBytes("SECRET ".repeat(size)));
    await store.commit(change);
    return payload;
  }));
  await Promise.all(stored.map((payload) => {
    const change = new Change();
    payloads.drop(change, payload);
    return store.commit(change);
  }));
}

Deno.test("a store's files are for their owner alone, in any folder and whoever made them", async () => {
  using folder = tempFolder();
  Deno.chmodSync(folder.path, 0o755);
  const path = `${folder.path}/once.db`;
  const modesWhileOpen = async () => {
    using _ = await openKv(path);
    return namesIn(folder.path).map((name) => modeOf(`${folder.path}/${name}`));
  };
  assert.deepEqual(await modesWhileOpen(), [0o600, 0o600, 0o600, 0o600]);
  for (const name of namesIn(folder.path)) Deno.chmodSync(`${folder.path}/${name}`, 0o644);
  assert.deepEqual(await modesWhileOpen(), [0o600, 0o600, 0o600, 0o600]);

  Deno.chmodSync(path, 0o640);
  await modesWhileOpen();
  assert.equal(modeOf(path), 0o640);
});

Deno.test("nothing is written once a store's files have been deleted or replaced", async () => {
  const mishaps: Record<string, (folder: string) => void> = {
    "the folder": (folder) => Deno.removeSync(folder, { recursive: true }),
    "the file": (folder) => Deno.removeSync(`${folder}/once.db`),
    "the log": (folder) => Deno.removeSync(`${folder}/once.db-wal`),
    "the lock": (folder) => Deno.removeSync(`${folder}/once.db.lock`),
    "another file in its place": (folder) => {
      Deno.writeTextFileSync(`${folder}/other`, "");
      Deno.renameSync(`${folder}/other`, `${folder}/once.db`);
    },
  };
  for (const [name, mishap] of Object.entries(mishaps)) {
    using folder = tempFolder();
    using file = await openKv(`${folder.path}/data/once.db`);
    await using store = await openStore(file.kv);
    await store.probe();
    mishap(`${folder.path}/data`);
    await assert.rejects(store.probe(), StoreUnavailable, name);
    await assert.rejects(store.commit(new Change().set(["row", 1])), StoreUnavailable, name);
    assert.equal(await store.get(["row", 1]), null, name);
  }
});

Deno.test("a store whose folder is moved away and back takes writes again", async () => {
  using folder = tempFolder();
  using file = await openKv(`${folder.path}/data/once.db`);
  await using store = await openStore(file.kv);
  Deno.renameSync(`${folder.path}/data`, `${folder.path}/away`);
  await assert.rejects(store.probe(), StoreUnavailable);
  Deno.renameSync(`${folder.path}/away`, `${folder.path}/data`);
  await store.probe();
});

Deno.test("a backup holds every row, none of the dropped bytes, and the time it was made", async () => {
  using folder = tempFolder();
  const [path, copy, second] = ["once", "copy", "second"].map((n) => `${folder.path}/${n}.db`);
  await writeStoreWithDroppedSecrets(path);
  assert(textOf(path).includes("SECRET"));
  const startedAt = Date.now();
  await backUpStore(path, copy);
  assert(!textOf(copy).includes("SECRET"));
  assert.deepEqual(await rowsOf(copy), await rowsOf(path));

  const restoredOf = async (path: string, clears = false) => {
    using file = await openKv(path);
    await using store = await openStore(file.kv);
    if (clears) await store.clearRestored();
    return store.restored;
  };
  assert.equal(await restoredOf(path), null);
  const restored = await restoredOf(copy);
  assert(restored && restored.backedUpAt >= startedAt && restored.backedUpAt <= Date.now());
  // A copy that has not caught up is as old as it was, however often it is copied again.
  await backUpStore(copy, second);
  assert.deepEqual(await restoredOf(second), restored);
  assert.equal(await restoredOf(copy, true), null);
  assert.equal(await restoredOf(copy), null);
});

Deno.test("compacting keeps every row and its version, and leaves no dropped byte in any file", async () => {
  using folder = tempFolder();
  const path = `${folder.path}/once.db`;
  await writeStoreWithDroppedSecrets(path);
  const before = await rowsOf(path);
  Deno.writeTextFileSync(`${path}.compacting`, "SECRET from a run that was cut short");

  const { bytesBefore, bytesAfter } = await compactStore(path);
  assert(bytesAfter < bytesBefore / 10);
  assert.deepEqual(namesIn(folder.path), ["once.db", "once.db.lock"]);
  assert(!textOf(path).includes("SECRET"));
  assert.equal(modeOf(path), 0o600);
  assert.deepEqual(await rowsOf(path), before);

  using file = await openKv(path);
  await using store = await openStore(file.kv);
  assert.equal(store.restored, null);
  const version = (await store.commit(new Change().set(["row", 0])))!;
  assert(before.every(({ versionstamp }) => versionstamp < version));
});

Deno.test("a store that a sidecar or another program has open is not compacted", async () => {
  using folder = tempFolder();
  const path = `${folder.path}/once.db`;
  {
    using _ = await openKv(path);
    await assert.rejects(compactStore(path), StoreInUse);
  }
  using other = new DatabaseSync(path);
  other.prepare("SELECT count(*) FROM kv").get();
  await assert.rejects(compactStore(path), StoreInUse);
});

Deno.test("a file that KV made by itself is tuned at its next opening, and keeps its rows", async () => {
  using folder = tempFolder();
  const [fresh, older] = [`${folder.path}/fresh.db`, `${folder.path}/older.db`];
  const settingsOf = (path: string) => {
    using database = new DatabaseSync(path);
    const indexes = database.prepare(
      "SELECT partial FROM pragma_index_list('kv') WHERE origin = 'c'",
    );
    const { page_size } = database.prepare("PRAGMA page_size").get()!;
    return { page_size, partial: indexes.all().map(({ partial }) => partial) };
  };
  {
    using kv = await Deno.openKv(older);
    await kv.set(["row", 1], "kept");
    assert.deepEqual(settingsOf(older), { page_size: 4096, partial: [0] });
  }
  for (const [path, page_size] of [[fresh, 2048], [older, 4096]] as const) {
    using _ = await openKv(path);
    assert.deepEqual(settingsOf(path), { page_size, partial: [1] });
  }
  assert.deepEqual((await rowsOf(older)).map(({ value }) => value), ["kept"]);
});
