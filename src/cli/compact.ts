import { compactStore } from "../app.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { count, report } from "./output.ts";
import { findStoreFile, storeFailure, type StoreFileFlags, withProgress } from "./store_file.ts";

export async function compact(flags: StoreFileFlags): Promise<ExitCode> {
  const store = await findStoreFile(
    flags,
    "For denokv, stop it, and run this command on its machine with --kv and the file that it was " +
      "given as --sqlite-path.",
  );
  const { bytesBefore, bytesAfter } = await withProgress(
    "Compacting",
    (onProgress) => compactStore(store, onProgress),
  ).catch((error) => Promise.reject(storeFailure(error, "compact_failed", `compact ${store}`)));
  report(
    flags.json,
    { store, bytes_before: bytesBefore, bytes_after: bytesAfter },
    `Compacted ${store} from ${count(bytesBefore, "byte")} to ${count(bytesAfter, "byte")}.`,
  );
  return EXIT.done;
}
