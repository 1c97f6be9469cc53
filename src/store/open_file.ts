import { dirname } from "node:path";
import { lockFile, PRIVATE_FILE } from "./file_lock.ts";
import { META } from "./meta.ts";
import type { Kv, OpenKv } from "./open_kv.ts";
import { tuneFile } from "./tune_file.ts";
import { watchFiles } from "./watch_files.ts";

const PRIVATE_FOLDER = 0o700;
const READABLE_BY_ALL = 0o004;

/** Opens the store in a file, which is created if it is missing. */
export async function openFile(given: string): Promise<OpenKv> {
  await Deno.mkdir(dirname(given), { recursive: true, mode: PRIVATE_FOLDER });
  using opening = new DisposableStack();
  const { path } = opening.use(await lockFile(given));
  // SQLite would create it readable by all. It gives its other files the mode of this one.
  if (!await Deno.stat(path).catch(() => null)) {
    await Deno.writeFile(path, new Uint8Array(), { mode: PRIVATE_FILE });
  }
  tuneFile(path);
  const database = opening.use(await Deno.openKv(path));
  // A new file has its tables only now. Once KV has answered a read, it has finished setting up.
  await database.get(META);
  tuneFile(path);
  const files = ["", "-wal", "-shm", ".lock"].map((suffix) => path + suffix);
  await Promise.all(files.map(hideFromOthers));

  const kv: Kv = {
    atomic: () => database.atomic(),
    getMany: (keys) => database.getMany(keys),
    list: (selector, options) => database.list(selector, options),
    assertInPlace: watchFiles(files),
  };
  const open = opening.move();
  const close = (): void => open.dispose();
  return { kv, shared: false, location: path, close, [Symbol.dispose]: close };
}

/** Makes a file that anyone can read private. Access that was given only to a group is kept. */
async function hideFromOthers(path: string): Promise<void> {
  const { mode } = await Deno.stat(path);
  // It fails for a file that belongs to someone else, whose choice it then is.
  if ((mode ?? 0) & READABLE_BY_ALL) await Deno.chmod(path, PRIVATE_FILE).catch(() => {});
}
