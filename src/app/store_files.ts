// What is done to a store's file with no sidecar around it. Each part is loaded when it is asked
// for, since a sidecar that serves needs none of them.
import type { OnProgress } from "../store/copy_file.ts";

export type { OnProgress };

/** Copies the store to a new file, even while it is served, and resolves with the copy's size. */
export async function backUpStore(
  path: string,
  target: string,
  onProgress: OnProgress,
): Promise<number> {
  return await (await import("../store/backup.ts")).backUpStore(path, target, onProgress);
}

/** Rewrites a stopped store, so that dropped bytes are gone. */
export async function compactStore(
  path: string,
  onProgress: OnProgress,
): Promise<{ bytesBefore: number; bytesAfter: number }> {
  return await (await import("../store/compact.ts")).compactStore(path, onProgress);
}

/** Moves a stopped store to an empty shared one, and resolves with that one's location. */
export async function moveStore(
  path: string,
  url: string,
  onProgress: OnProgress,
): Promise<string> {
  const { countRows, openAlone } = await import("../store/copy_file.ts");
  const { moveStore } = await import("../store/move.ts");
  const { openKv } = await import("../store/open_kv.ts");
  let total: number;
  {
    using database = openAlone(path);
    total = countRows(database);
  }
  using from = await openKv(path);
  using to = await openKv(url);
  await moveStore(from, to, (done) => onProgress(done, total));
  return to.location;
}
