import { LRUCache } from "lru-cache";
import { Change } from "./change.ts";
import { StoreUnconfirmed } from "./errors.ts";
import type { Store } from "./store.ts";

const CACHE_ROWS = 10_000;
const CACHE_BYTES = 16 * 1024 * 1024;
/** Stands in for the size of a row that was read, which is not known without encoding it again. */
const USUAL_ROW_BYTES = 1500;
/** A wrong guess spoils a whole group commit, so after one the next rows are read first. */
const CAUTIOUS_READS = 200;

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
  /** Adds whatever must change together with a row, such as its indexes. */
  derive?(change: Change, before: T | null, after: T | null): void;
  /** Whether a row that has just been written is likely to be left alone, and so not worth caching. */
  isAtRest?(value: T): boolean;
}

/** Rows under one prefix, each changed only by a checked commit. */
export class Table<T extends object> {
  #cache = new LRUCache<string, Row<T>>({ max: CACHE_ROWS, maxSize: CACHE_BYTES });
  /** For each row being edited, the edits waiting their turn. */
  #turns = new Map<string, (() => void)[]>();
  /** Reads under way. One that a commit overtakes may have seen the row before it. */
  #reads = new Map<string, { overtaken: boolean }[]>();
  #cautious = 0;

  constructor(
    private readonly store: Store,
    private readonly name: string,
    private readonly options: TableOptions<T> = {},
  ) {}

  /** The row, if memory is sure to have its latest value. */
  peek(id: string): T | undefined {
    return this.store.shared ? undefined : this.#cache.get(id)?.value ?? undefined;
  }

  async get(id: string): Promise<T | null> {
    return this.peek(id) ?? (await this.#read(id)).value;
  }

  /**
   * Applies `edit` and returns the row as it then stands. With `likelyNew`, the insert's own check
   * takes the place of a read.
   */
  async update(id: string, edit: Edit<T>, likelyNew = false): Promise<T | null> {
    const waiting = this.#turns.get(id);
    if (waiting) await new Promise<void>((resolve) => waiting.push(resolve));
    else this.#turns.set(id, []);
    try {
      const cached = this.#cache.get(id);
      const assumed = cached ?? (likelyNew && this.#cautious === 0 ? ABSENT : undefined);
      let row = assumed ?? await this.#read(id);
      // An assumed row counts only once a checked commit has confirmed it.
      for (let sure = !assumed || (!!cached && !this.store.shared);; sure = true) {
        let problem: { error: unknown } | undefined;
        try {
          const change = new Change();
          const next = await edit(row.value, change);
          if (next === row.value ? sure : await this.#write(id, row, next, change)) {
            if (likelyNew && row === ABSENT && this.#cautious > 0) this.#cautious--;
            return next;
          }
        } catch (error) {
          if (sure) throw error;
          problem = { error };
        }
        const tried = row;
        row = await this.#read(id).catch((error) =>
          Promise.reject(problem?.error instanceof StoreUnconfirmed ? problem.error : error)
        );
        if (problem && row.versionstamp === tried.versionstamp) throw problem.error;
        if (likelyNew && tried === ABSENT && row !== ABSENT) this.#cautious = CAUTIOUS_READS;
      }
    } finally {
      const next = this.#turns.get(id)!.shift();
      if (next) next();
      else this.#turns.delete(id);
    }
  }

  async #write(id: string, row: Row<T>, value: T | null, change: Change): Promise<boolean> {
    const key = [this.name, id];
    const otherBytes = change.bytes;
    if (value === null) change.delete(key);
    else change.set(key, value);
    const size = change.bytes - otherBytes + 1;
    // The first effect, so that whoever the others wake reads the new row.
    change.effects.unshift((versionstamp) => {
      for (const read of this.#reads.get(id) ?? []) read.overtaken = true;
      if (value === null || this.options.isAtRest?.(value)) this.#cache.delete(id);
      else this.#cache.set(id, { value, versionstamp }, { size });
    });
    change.expect(key, row.versionstamp);
    this.options.derive?.(change, row.value, value);
    let written = false;
    try {
      return written = await this.store.commit(change) !== null;
    } finally {
      if (!written) this.#cache.delete(id);
    }
  }

  async #read(id: string): Promise<Row<T>> {
    const reads = this.#reads.get(id) ?? [];
    const read = { overtaken: false };
    if (reads.push(read) === 1) this.#reads.set(id, reads);
    try {
      const entry = await this.store.get<T>([this.name, id]);
      const cached = this.#cache.get(id);
      if (cached && cached.versionstamp === entry?.versionstamp) return cached;
      if (!read.overtaken) {
        if (entry) this.#cache.set(id, entry, { size: USUAL_ROW_BYTES });
        return entry ?? ABSENT;
      }
    } finally {
      reads.splice(reads.indexOf(read), 1);
      if (reads.length === 0) this.#reads.delete(id);
    }
    return await this.#read(id);
  }
}
