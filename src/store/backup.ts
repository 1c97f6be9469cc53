import { copyRows, type OnProgress, openDatabase, putInPlace } from "./copy_file.ts";
import { PRIVATE_FILE } from "./file_lock.ts";
import { META, type Meta, RESTORED, type Restored } from "./meta.ts";

/**
 * Copies the store at `source` to a new file, and returns its size. Rejects with `AlreadyExists`
 * rather than replace anything. A sidecar may be serving the store, but not in this process.
 */
export async function backUpStore(
  source: string,
  target: string,
  onProgress?: OnProgress,
): Promise<number> {
  if (await Deno.lstat(target).catch(() => null)) throw new Deno.errors.AlreadyExists(target);
  // The name is taken only by a whole copy, so a backup that was cut short cannot pass for one.
  const partial = `${target}.${crypto.randomUUID().slice(0, 8)}.partial`;
  await Deno.writeFile(partial, new Uint8Array(), { createNew: true, mode: PRIVATE_FILE });
  try {
    const startedAt = Date.now();
    {
      using store = openDatabase(source, { readOnly: true });
      copyRows(store, partial, onProgress);
    }
    await markAsCopy(partial, startedAt);
    // Unlike a hard link, this works on every file system, and it fails if the name was taken since.
    await Deno.writeFile(target, new Uint8Array(), { createNew: true });
    await putInPlace(partial, target);
  } catch (error) {
    await Deno.remove(partial);
    throw error;
  }
  return (await Deno.stat(target)).size;
}

/** Tells a sidecar that starts on the copy from when on it may have missed something. */
async function markAsCopy(path: string, copiedAt: number): Promise<void> {
  using kv = await Deno.openKv(path);
  const [metaRow, restoredRow] = await kv.getMany<[string, string]>([META, RESTORED]);
  if (metaRow.value === null) throw new Error("it is not a sume-once store");
  // A store that was moved, or that was restored and has not caught up, is older than its copy.
  const { moved, ...meta }: Meta = JSON.parse(metaRow.value);
  const earlier: Restored | null = JSON.parse(restoredRow.value ?? "null");
  const restored: Restored = { backedUpAt: earlier?.backedUpAt ?? moved?.at ?? copiedAt };
  await kv.atomic().set(META, JSON.stringify(meta)).set(RESTORED, JSON.stringify(restored))
    .commit();
}
