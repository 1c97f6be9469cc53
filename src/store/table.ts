import { LRUCache } from "lru-cache";
import { Change } from "./change.ts";
import type { Store } from "./store.ts";

const CACHE_BYTES = 16 * 1024 * 1024;
/** A row counts as at least this much, for the objects that hold it. */
const LEAST_ROW_BYTES = 1600;
/** Stands in for the size of a row that was read, which is not known without encoding it again. */
const USUAL_ROW_BYTES = 4000;

interface Row<T> {
  value: T | null;
  versionstamp: string | null;
}

const ABSENT: Row<never> = { value: null, versionstamp: null };

/**
 * Returns the row's next value (null to delete it), or `current` itself to leave it alone. It may
 * add other writes to `change`. It runs again if the row turns out to have moved.
 */
export type Edit<T> = (current: T | null, change: Change) => T | null | Promise<T | null>;

export interface TableOptions<T> {
  /** Whether a row that has just been written is likely to be left alone, and so not worth caching. */
  isAtRest?(value: T): boolean;
  /** Every row that is read from KV goes through this, so it can bring an older format up to date. */
  read?(stored: unknown): T;
}

/**
 * Rows under one prefix, with a cache. A row is changed only by a commit that checks its version, so
 * no edit is ever lost. The cache of a file store is trusted. That of a shared store may be out of
 * date, so what is decided from it counts only once a commit or a read has confirmed it.
 */
export class Table<T extends object> {
  /** It has no `max`, or it would wipe that many slots each time that its last row is deleted. */
  #cache = new LRUCache<string, Row<T>>({ maxSize: CACHE_BYTES });
  /** For each row being edited, the edits waiting their turn. */
  #turns = new Map<string, (() => void)[]>();
  /** Reads under way. One that a commit overtakes may have seen the row before it. */
  #reads = new Map<string, { overtaken: boolean }[]>();

  constructor(
    private readonly store: Store,
    private readonly name: string,
    private readonly options: TableOptions<T> = {},
  ) {
    // A commit that was never confirmed may have landed behind any read made before now.
    store.onReturn(() => {
      this.#cache.clear();
      for (const id of this.#reads.keys()) this.#overtakeReads(id);
    });
  }

  /** The row, if memory is sure to have its latest value. */
  peek(id: string): T | undefined {
    return this.store.shared ? undefined : this.#cache.get(id)?.value ?? undefined;
  }

  async get(id: string): Promise<T | null> {
    return this.peek(id) ?? (await this.#read(id, { keep: true })).value;
  }

  /**
   * Stores a row under an id that cannot have been used, so its own key needs no check. Returns
   * false if one of the checks in `change` failed.
   */
  insert(id: string, value: T, change: Change): Promise<boolean> {
    return this.#commit(id, this.#write(change, id, value));
  }

  /** Applies `edit`, again if the row moves meanwhile, and returns the row as it then stands. */
  async update(id: string, edit: Edit<T>): Promise<T | null> {
    const waiting = this.#turns.get(id);
    // Edits of one row take turns, because at once all but one would fail their checks.
    if (waiting) await new Promise<void>((resolve) => waiting.push(resolve));
    else this.#turns.set(id, []);
    try {
      return await this.#editUntilDone(id, edit);
    } finally {
      const next = this.#turns.get(id)?.shift();
      if (next) next();
      else this.#turns.delete(id);
    }
  }

  /**
   * Reads a row, and makes `change` apply only while the row is still as it was read. If `edit`
   * returns anything but `current`, `change` stores that too. The caller commits `change`.
   */
  async editAlongside(
    change: Change,
    id: string,
    edit: (current: T | null) => T | null,
  ): Promise<T | null> {
    const row = await this.#read(id);
    const next = edit(row.value);
    change.expect([this.name, id], row.versionstamp);
    if (next !== row.value) {
      // The commit may land unconfirmed, and nothing here would hear of that.
      this.#cache.delete(id);
      this.#write(change, id, next);
    }
    return next;
  }

  async #editUntilDone(id: string, edit: Edit<T>): Promise<T | null> {
    for (let cached = this.#cache.get(id);; cached = undefined) {
      const row = cached ?? await this.#read(id);
      const mayBeOld = cached !== undefined && this.store.shared;
      const change = new Change();
      let next = row.value;
      try {
        next = await edit(row.value, change);
      } catch (error) {
        if (!mayBeOld) throw error;
      }
      if (next !== row.value) {
        change.expect([this.name, id], row.versionstamp);
        if (await this.#commit(id, this.#write(change, id, next))) return next;
      } else if (!mayBeOld) return next;
    }
  }

  #write(change: Change, id: string, value: T | null): Change {
    const key = [this.name, id];
    const otherBytes = change.bytes;
    if (value === null) change.delete(key);
    else change.set(key, value);
    const size = Math.max(change.bytes - otherBytes, LEAST_ROW_BYTES);
    // This effect comes first, so that whoever the other effects wake reads the new row.
    change.effects.unshift((versionstamp) => {
      this.#overtakeReads(id);
      if (value === null || this.options.isAtRest?.(value)) this.#cache.delete(id);
      else this.#cache.set(id, { value, versionstamp }, { size });
    });
    return change;
  }

  async #commit(id: string, change: Change): Promise<boolean> {
    let written = false;
    try {
      return written = await this.store.commit(change) !== null;
    } finally {
      if (!written) this.#cache.delete(id);
    }
  }

  #overtakeReads(id: string): void {
    for (const read of this.#reads.get(id) ?? []) read.overtaken = true;
  }

  /** An edit does not `keep` what it reads: it replaces the row, or else is unlikely to come back. */
  async #read(id: string, { keep = false } = {}): Promise<Row<T>> {
    const reads = this.#reads.get(id) ?? [];
    const read = { overtaken: false };
    if (reads.push(read) === 1) this.#reads.set(id, reads);
    try {
      const entry = await this.store.get<T>([this.name, id]);
      const cached = this.#cache.get(id);
      if (cached && cached.versionstamp === entry?.versionstamp) return cached;
      if (!read.overtaken) {
        if (!entry) return ABSENT;
        const row = { ...entry, value: this.options.read?.(entry.value) ?? entry.value };
        if (keep || cached) this.#cache.set(id, row, { size: USUAL_ROW_BYTES });
        return row;
      }
    } finally {
      reads.splice(reads.indexOf(read), 1);
      if (reads.length === 0) this.#reads.delete(id);
    }
    return await this.#read(id, { keep });
  }
}
