import { resolve } from "node:path";
import { messageOf } from "../base/errors.ts";
import { backUpStore } from "../store/backup.ts";
import { isRemote } from "../store/open_kv.ts";
import { badInput, CommandError, EXIT, type ExitCode } from "./exit.ts";
import { count, report } from "./output.ts";
import { readSettings } from "./settings.ts";

export async function backup(
  target: string,
  flags: { kv?: string; json?: boolean },
): Promise<ExitCode> {
  const kv = flags.kv ?? readSettings("ONCE_KV", "DENO_KV_ACCESS_TOKEN").kv;
  if (isRemote(kv)) {
    throw badInput(
      "The store is a URL, and only a file can be backed up from here. For denokv, run this " +
        "command on its machine with --kv and the file that it was given as --sqlite-path. " +
        "For a hosted KV, use the provider's backups.",
    );
  }
  const [store, file] = [resolve(kv), resolve(target)];
  if (!await Deno.stat(store).catch(() => null)) {
    throw badInput(`There is no store at ${store}. Set ONCE_KV, or give its path with --kv.`);
  }
  const bytes = await backUpStore(store, file).catch((error) => {
    throw error instanceof Deno.errors.AlreadyExists
      ? badInput(`${file} exists, and a backup never overwrites. Choose a new name.`)
      : new CommandError(
        EXIT.failed,
        "backup_failed",
        `Cannot back up ${store}: ${messageOf(error)}`,
      );
  });
  report(
    flags.json,
    { store, file, bytes },
    `Backed up ${store} to ${file} (${count(bytes, "byte")}).`,
  );
  return EXIT.done;
}
