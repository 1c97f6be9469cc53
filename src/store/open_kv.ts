import { messageOf, StartError } from "../base/errors.ts";
import { isRemote } from "../base/is_remote.ts";
import type { Check, Key, Stored } from "./change.ts";
import { openFile } from "./open_file.ts";

/** The part of `Deno.AtomicOperation` that the store uses. */
export interface Atomic {
  check(check: Check): void;
  set(key: Key, value: Stored): void;
  delete(key: Key): void;
  commit(): Promise<Deno.KvCommitResult | Deno.KvCommitError>;
}

/** The part of Deno KV that the store uses. */
export interface Kv extends Pick<Deno.Kv, "getMany" | "list"> {
  atomic(): Atomic;
  /** Replaces connections that may have gone silent. */
  reconnect?(): Promise<void>;
  /** Throws if what is written now would not be found by the next start. */
  assertInPlace?(): void;
}

export interface OpenKv extends Disposable {
  kv: Kv;
  shared: boolean;
  /** The file's full path, or the server's URL without anything secret. */
  location: string;
  close(): void;
}

/** Opens the KV at a URL, or the file at a path, which no other process may then serve. */
export async function openKv(location: string): Promise<OpenKv> {
  try {
    if (!isRemote(location)) return await openFile(location);
    const { openRemote } = await import("./open_remote.ts");
    return await openRemote(location);
  } catch (error) {
    if (error instanceof StartError) throw error;
    const advice = isRemote(location)
      ? "It must be the URL of a Deno KV server, and DENO_KV_ACCESS_TOKEN must hold its token."
      : "It must be a sume-once store, or a new file in a folder that can be written. " +
        "If it is damaged, restore a backup.";
    throw new StartError(`ONCE_KV cannot be opened (${messageOf(error)}). ${advice}`);
  }
}
