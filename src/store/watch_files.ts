import { dirname } from "node:path";

/** A folder's time of change is coarse, so it proves nothing about a change until it is this old. */
const COARSE_MS = 3000;

/**
 * Returns a function that throws unless each of these paths, which share a folder, still names the
 * file that it names now. SQLite goes on writing to a file that has been deleted or replaced, and
 * all of that is lost at the exit.
 */
export function watchFiles(paths: string[]): () => void {
  const folder = dirname(paths[0]);
  const identities = paths.map((path) => identityOf(statOf(path)));
  /** The folder as it was when every file was last found in place. */
  let unchanged: string | undefined;
  return () => {
    // Deleting, moving or replacing a file changes its folder, so one look usually does for all.
    const info = statOf(folder);
    const changedAt = info?.ctime?.getTime() ?? NaN;
    const state = `${identityOf(info)} ${changedAt}`;
    if (state === unchanged) return;
    const lost = paths.find((path, index) => identityOf(statOf(path)) !== identities[index]);
    if (lost !== undefined) {
      throw new Error(
        `${lost} was deleted, moved or replaced while in use, so nothing more is stored or sent. ` +
          `Put it back, or stop the sidecar and restore a backup.`,
      );
    }
    if (Date.now() - changedAt > COARSE_MS) unchanged = state;
  };
}

function identityOf(info: Deno.FileInfo | null): string | null {
  return info && `${info.dev} ${info.ino}`;
}

function statOf(path: string): Deno.FileInfo | null {
  try {
    return Deno.statSync(path);
  } catch {
    return null;
  }
}
