// Moves a store from a file to another place. The order of the steps makes sure that at most one of
// the two can be served at any moment, wherever the move is cut short:
// 1. The target is marked as arriving, which no sidecar serves, and gets a copy of every row.
// 2. The source is marked as moved, which no sidecar serves either.
// 3. The target's mark is removed.
import { Change, type Key, type Stored } from "./change.ts";
import { CommitSize } from "./commit_size.ts";
import { MoveRefused } from "./errors.ts";
import { FORMAT_VERSION, META, type Meta } from "./meta.ts";
import type { Kv, OpenKv } from "./open_kv.ts";

const EVERYTHING = { start: [new Uint8Array()], end: [true] };
const PAGE = 100;
/** A commit is sent once it is this full, which leaves room for one more row of any size. */
const FULL_SHARE = 0.7;

/** A store's `Meta`, which every write to that store checks, so that no late commit can land. */
class MetaGuard {
  private constructor(
    private readonly kv: Kv,
    public meta: Meta | null,
    private versionstamp: string | null,
  ) {}

  static async read(kv: Kv): Promise<MetaGuard> {
    const [{ value, versionstamp }] = await kv.getMany<[string]>([META]);
    return new MetaGuard(kv, JSON.parse(value ?? "null"), versionstamp);
  }

  /** Commits `change` and moves the guard, which then holds `meta`. */
  async commit(change: Change, meta = this.meta): Promise<void> {
    const atomic = this.kv.atomic();
    atomic.check({ key: META, versionstamp: this.versionstamp });
    for (const { key, value } of change.set(META, meta).writes) {
      if (value === undefined) atomic.delete(key);
      else atomic.set(key, value);
    }
    const result = await atomic.commit();
    if (!result.ok) throw new Error("a write was not confirmed. Run the same command again");
    [this.meta, this.versionstamp] = [meta, result.versionstamp];
  }
}

/**
 * Moves the store `from`, which the caller has locked, into the empty store `to`. It can be run again
 * after an interruption. `onProgress` gets the number of rows copied so far.
 */
export async function moveStore(
  from: OpenKv,
  to: OpenKv,
  onProgress: (rows: number) => void,
): Promise<void> {
  const [source, target] = await Promise.all([MetaGuard.read(from.kv), MetaGuard.read(to.kv)]);
  if (!source.meta) throw new MoveRefused(`${from.location} is not a sume-once store.`);
  const { moved, ...meta } = source.meta;
  if (
    meta.format !== FORMAT_VERSION || (meta.migration ?? "watching") !== "watching" || meta.arriving
  ) {
    throw new MoveRefused(
      `${from.location} is not ready to be moved. Start this version of sume-once on it, and stop ` +
        `it once it is listening.`,
    );
  }
  const isSameStore = target.meta?.salt === meta.salt;
  const isUnfinished = isSameStore && target.meta?.arriving === true;
  if (moved) {
    if (moved.to !== to.location || !isSameStore) {
      throw new MoveRefused(
        `${from.location} was moved to ${moved.to}, and is out of date. If that store is lost, ` +
          `make a backup of this one, and restore the backup.`,
      );
    }
  } else {
    if (!isUnfinished && !await isEmpty(to.kv)) {
      throw new MoveRefused(
        `${to.location} is not empty, and two stores cannot be merged. Move to a store on which no ` +
          `sidecar has been started.`,
      );
    }
    await target.commit(new Change(), { ...meta, arriving: true });
    // The source may have been served since an earlier try, so what that one copied is out of date.
    await writeForEach(to.kv, target, (change, key) => change.delete(key));
    await writeForEach(from.kv, target, (change, key, row) => change.copy(key, row), onProgress);
    await source.commit(new Change(), { ...meta, moved: { to: to.location, at: Date.now() } });
  }
  if (target.meta?.arriving) await target.commit(new Change(), meta);
}

async function isEmpty(kv: Kv): Promise<boolean> {
  return (await Array.fromAsync(kv.list(EVERYTHING, { limit: 1 }))).length === 0;
}

/** Commits one write to `target` for each row of `kv` but its `Meta`. */
async function writeForEach(
  kv: Kv,
  target: MetaGuard,
  write: (change: Change, key: Key, value: Stored) => void,
  onProgress?: (rows: number) => void,
): Promise<void> {
  let change = new Change();
  let rows = 0;
  for await (const { key, value } of kv.list<Stored>(EVERYTHING, { batchSize: PAGE })) {
    if (key[0] === META[0]) continue;
    write(change, key as Key, value);
    rows++;
    if (new CommitSize().add(change).share < FULL_SHARE) continue;
    await target.commit(change);
    change = new Change();
    onProgress?.(rows);
  }
  await target.commit(change);
  onProgress?.(rows);
}
