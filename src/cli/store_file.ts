// What the commands that work on a store's file, and not through a sidecar, have in common.
import { resolve } from "node:path";
import { messageOf } from "../base/errors.ts";
import { type OnProgress, StoreInUse } from "../app.ts";
import { isRemote } from "../base/is_remote.ts";
import { badInput, CommandError, EXIT } from "./exit.ts";
import { startProgress } from "./progress.ts";
import { readSettings } from "./settings.ts";

export interface StoreFileFlags {
  kv?: string;
  json?: boolean;
}

/** The full path of the store's file. `urlAdvice` says what to do about a store that is a URL. */
export async function findStoreFile(flags: StoreFileFlags, urlAdvice: string): Promise<string> {
  const kv = flags.kv ?? readSettings("ONCE_KV", "DENO_KV_ACCESS_TOKEN").kv;
  if (isRemote(kv)) throw badInput(`The store is a URL, and this needs a file. ${urlAdvice}`);
  const path = resolve(kv);
  if (!(await Deno.stat(path).catch(() => null))?.isFile) {
    throw badInput(`There is no store at ${path}. Set ONCE_KV, or give its path with --kv.`);
  }
  return path;
}

/** Runs `work` with a progress bar. */
export async function withProgress<T>(
  label: string,
  work: (onProgress: OnProgress) => Promise<T>,
): Promise<T> {
  using bar = startProgress(label, 100);
  return await work((done, total) => bar.update(Math.floor(100 * done / total)));
}

/** Why a command failed. `doing` completes "Cannot …". */
export function storeFailure(error: unknown, code: string, doing: string): CommandError {
  if (error instanceof StoreInUse) {
    const message = `Cannot ${doing}, because it is in use. Stop the process that serves it first.`;
    return new CommandError(EXIT.failed, "store_in_use", message);
  }
  return new CommandError(EXIT.failed, code, `Cannot ${doing}: ${messageOf(error)}`);
}
