import { basename, dirname, join, resolve } from "node:path";
import { messageOf, StartError } from "../base/errors.ts";

/** The part of Deno KV that the store uses. */
export interface Kv extends Pick<Deno.Kv, "atomic" | "getMany" | "list"> {
  reconnect?(): Promise<void>;
}

export interface OpenKv {
  kv: Kv;
  shared: boolean;
  close(): void;
}

export function isRemote(location: string): boolean {
  return /^https?:\/\//.test(location);
}

/** Opens the KV at a URL, or the file at a path, which no other process may then serve. */
export async function openKv(location: string): Promise<OpenKv> {
  try {
    if (!isRemote(location)) return await openFile(resolve(location));
    return await openRemote(location);
  } catch (error) {
    if (error instanceof StartError) throw error;
    throw new StartError(
      `ONCE_KV cannot be opened (${messageOf(error)}). It must be a sume-once store, or a new ` +
        `file in a folder that can be written. If it is damaged, restore a backup.`,
    );
  }
}

/**
 * The client keeps one HTTP/2 connection and never checks that it is alive, so one that has gone
 * silent, as when the server's machine vanishes, can only be left behind with the client.
 */
async function openRemote(url: string): Promise<OpenKv> {
  let client = await Deno.openKv(url);
  const kv: Kv = {
    atomic: () => client.atomic(),
    getMany: (keys) => client.getMany(keys),
    list: (selector, options) => client.list(selector, options),
    async reconnect(): Promise<void> {
      const silent = client;
      client = await Deno.openKv(url);
      silent.close();
    },
  };
  return { kv, shared: true, close: () => client.close() };
}

async function openFile(given: string): Promise<OpenKv> {
  // The store holds prompts and receipts, so a folder made for it is private.
  await Deno.mkdir(dirname(given), { recursive: true, mode: 0o700 });
  // Two names for one file must lead to one lock.
  const path = await Deno.realPath(given).catch(async () =>
    join(await Deno.realPath(dirname(given)), basename(given))
  );
  // The lock is a file of its own: opening the database with a file API drops SQLite's locks.
  const lock = await Deno.open(`${path}.lock`, { create: true, write: true });
  try {
    if (!await lock.tryLock(true)) {
      throw new StartError(
        `ONCE_KV (${path}) is in use by another sume-once. Stop that one or choose another file; ` +
          `to share a store, set ONCE_KV to the URL of a Deno KV server.`,
      );
    }
    const kv = await Deno.openKv(path);
    return { kv, shared: false, close: () => (kv.close(), lock.close()) };
  } catch (error) {
    lock.close();
    throw error;
  }
}
