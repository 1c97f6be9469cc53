import { copyRows, type OnProgress, openAlone, putInPlace } from "./copy_file.ts";
import { lockFile, PRIVATE_FILE } from "./file_lock.ts";

export interface Compacted {
  bytesBefore: number;
  bytesAfter: number;
}

/**
 * Rewrites the store in a file, so that nothing deleted from it is left in it. It rejects with
 * `StoreInUse` if the store is being served. If it is cut short, the store stays as it was.
 */
export async function compactStore(given: string, onProgress?: OnProgress): Promise<Compacted> {
  using lock = await lockFile(given);
  const { path } = lock;
  using store = openAlone(path);
  const before = await Deno.stat(path);
  // The name is fixed, so that the next run replaces what an interrupted one left.
  const partial = `${path}.compacting`;
  await Deno.writeFile(partial, new Uint8Array(), { mode: PRIVATE_FILE });
  try {
    copyRows(store, partial, onProgress);
    for (const made of [partial, `${path}.lock`]) await copyAccess(before, made);
    await putInPlace(partial, path);
  } catch (error) {
    await Deno.remove(partial);
    throw error;
  }
  return { bytesBefore: before.size, bytesAfter: (await Deno.stat(path)).size };
}

/** The command may be run by root, and the sidecar's own user must still be able to open the file. */
async function copyAccess({ uid, gid, mode }: Deno.FileInfo, path: string): Promise<void> {
  const made = await Deno.stat(path);
  if (made.uid !== uid || made.gid !== gid) await Deno.chown(path, uid, gid);
  if (mode !== null && made.mode !== mode) await Deno.chmod(path, mode & 0o777);
}
