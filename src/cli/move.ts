import { loadEnv } from "../config.ts";
import { MoveRefused, moveStore } from "../app.ts";
import { isRemote } from "../base/is_remote.ts";
import { badInput, CommandError, EXIT, type ExitCode } from "./exit.ts";
import { report } from "./output.ts";
import { findStoreFile, storeFailure, type StoreFileFlags, withProgress } from "./store_file.ts";

export async function move(url: string, flags: StoreFileFlags): Promise<ExitCode> {
  const store = await findStoreFile(flags, "Give the file that is to be moved with --kv.");
  if (!isRemote(url) || !URL.canParse(url)) {
    throw badInput("Give the URL of a Deno KV server, such as http://127.0.0.1:4512.");
  }
  if (!loadEnv().DENO_KV_ACCESS_TOKEN) {
    throw badInput("DENO_KV_ACCESS_TOKEN must hold the server's token.");
  }
  const to = await withProgress("Moving", (onProgress) => moveStore(store, url, onProgress)).catch(
    (error) => {
      throw error instanceof MoveRefused
        ? new CommandError(EXIT.failed, "move_refused", error.message)
        : storeFailure(error, "move_failed", `move ${store}`);
    },
  );
  report(
    flags.json,
    { store, to },
    `Moved ${store} to ${to}. Set ONCE_KV to that URL. The file can no longer be served.`,
  );
  return EXIT.done;
}
