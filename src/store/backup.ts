import { backup, DatabaseSync } from "node:sqlite";

/** All pages in one step, and so from one snapshot. In several, each write would restart it. */
const ALL_PAGES = 2 ** 31 - 1;

/**
 * Copies the store at `source` to a new file, and returns its size. Rejects with `AlreadyExists`
 * rather than replace anything. A sidecar may be serving the store, but not in this process.
 */
export async function backUpStore(source: string, target: string): Promise<number> {
  if (await Deno.lstat(target).catch(() => null)) throw new Deno.errors.AlreadyExists(target);
  // The name is taken only by a whole copy, so a backup that was cut short cannot pass for one.
  const partial = `${target}.${crypto.randomUUID().slice(0, 8)}.partial`;
  // The store holds prompts and receipts, so its copy is private.
  using file = await Deno.open(partial, { createNew: true, write: true, mode: 0o600 });
  try {
    await copy(source, partial);
    await file.sync();
    // Unlike a hard link, this works on every file system, and it fails if the name was taken since.
    await Deno.writeFile(target, new Uint8Array(), { createNew: true });
    await Deno.rename(partial, target);
  } catch (error) {
    await Deno.remove(partial);
    throw error;
  }
  return (await file.stat()).size;
}

async function copy(source: string, target: string): Promise<void> {
  using store = new DatabaseSync(source, { readOnly: true, timeout: 10_000 });
  if (!store.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'kv'").get()) {
    throw new Error("it is not a Deno KV file");
  }
  await backup(store, target, { rate: ALL_PAGES });
  using copied = new DatabaseSync(target);
  const { quick_check: verdict } = copied.prepare("PRAGMA quick_check(1)").get()!;
  if (verdict !== "ok") throw new Error(`the store is damaged: ${verdict}`);
}
