import { basename, dirname, join, resolve } from "node:path";
import { StoreInUse } from "./errors.ts";

/** A store holds prompts and receipts, so its files are for their owner alone. */
export const PRIVATE_FILE = 0o600;

/** The sole right to write to a file store. It ends when it is disposed of, or the process ends. */
export interface FileLock extends Disposable {
  /** The store's full path, with no links in it. */
  path: string;
}

/** Locks the store at `given`, whose folder must exist. Throws `StoreInUse` if another process has. */
export async function lockFile(given: string): Promise<FileLock> {
  const full = resolve(given);
  // Two names for one file must lead to one lock.
  const path = await Deno.realPath(full).catch(async () =>
    join(await Deno.realPath(dirname(full)), basename(full))
  );
  // The lock is a file of its own, because opening the database with a file API drops SQLite's locks.
  const file = await Deno.open(`${path}.lock`, { create: true, write: true, mode: PRIVATE_FILE });
  try {
    if (await file.tryLock(true)) return { path, [Symbol.dispose]: () => file.close() };
    throw new StoreInUse(
      `ONCE_KV (${path}) is in use by another sume-once. Stop that one or choose another file; ` +
        `to share a store, set ONCE_KV to the URL of a Deno KV server.`,
    );
  } catch (error) {
    file.close();
    throw error;
  }
}
