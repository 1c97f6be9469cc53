import { resolve } from "node:path";
import { backUpStore } from "../app.ts";
import { badInput, EXIT, type ExitCode } from "./exit.ts";
import { count, report } from "./output.ts";
import { findStoreFile, storeFailure, type StoreFileFlags, withProgress } from "./store_file.ts";

export async function backup(target: string, flags: StoreFileFlags): Promise<ExitCode> {
  const store = await findStoreFile(
    flags,
    "For denokv, run this command on its machine with --kv and the file that it was given as " +
      "--sqlite-path. For a hosted KV, use the provider's backups.",
  );
  const file = resolve(target);
  const bytes = await withProgress("Copying", (onProgress) => backUpStore(store, file, onProgress))
    .catch((error) => {
      throw error instanceof Deno.errors.AlreadyExists
        ? badInput(`${file} exists, and a backup never overwrites. Choose a new name.`)
        : storeFailure(error, "backup_failed", `back up ${store}`);
    });
  report(
    flags.json,
    { store, file, bytes },
    `Backed up ${store} to ${file} (${count(bytes, "byte")}).`,
  );
  return EXIT.done;
}
