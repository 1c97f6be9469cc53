import { LRUCache } from "lru-cache";
import { Change } from "./change.ts";
import { StoreUnconfirmed } from "./errors.ts";
import type { Store } from "./store.ts";

const CACHE_BYTES = 16 * 1024 * 1024;
/** A row counts as at least this much, for the objects that hold it. */
const LEAST_ROW_BYTES = 1600;
/** Stands in for the size of a row that was read, which is not known without encoding it again. */
const USUAL_ROW_BYTES = 4000;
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
  /** Whether a row that has just been written is likely to be left alone, and so not worth caching. */
  isAtRest?(value: T): boolean;
}

/**
 * Rows under one prefix, with a cache. A row is changed only by a commit that checks its version, so
 * no edit is ever lost. The cache of a file store is trusted. That of a shared store is only a guess,
 * which saves a read before an edit and is then confirmed by the commit's check.
 */
export class Table<T extends object> {
  /** It has no `max`, or it would wipe that many slots each time that its last row is deleted. */
  #cache = new LRUCache<string, Row<T>>({ maxSize: CACHE_BYTES });
  /** For each row being edited, the edits waiting their turn. */
  #turns = new Map<string, (() => void)[]>();
  /** Reads under way. One that a commit overtakes may have seen the row before it. */
  #reads = new Map<string, { overtaken: boolean }[]>();
  #cautious = 0;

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
    return this.#write(id, value, change);
  }

  /** Applies `edit`, again if the row moves meanwhile, and returns the row as it then stands. */
  async update(id: string, edit: Edit<T>, likelyNew = false): Promise<T | null> {
    const waiting = this.#turns.get(id);
    // Edits of one row take turns, because at once all but one would fail their checks.
    if (waiting) await new Promise<void>((resolve) => waiting.push(resolve));
    else this.#turns.set(id, []);
    try {
      const cached = this.#cache.get(id);
      if (cached && !this.store.shared) return await this.#editKnown(id, cached, edit);
      const guess = cached ?? (likelyNew && this.#cautious === 0 ? ABSENT : undefined);
      if (guess) return await this.#editGuessed(id, guess, edit);
      const row = await this.#read(id);
      if (likelyNew && row === ABSENT && this.#cautious > 0) this.#cautious--;
      return await this.#editKnown(id, row, edit);
    } finally {
      const next = this.#turns.get(id)?.shift();
      if (next) next();
      else this.#turns.delete(id);
    }
  }

  /** Edits a row that was up to date a moment ago, and reads it again each time the commit fails. */
  async #editKnown(id: string, row: Row<T>, edit: Edit<T>): Promise<T | null> {
    while (true) {
      const change = new Change();
      const next = await edit(row.value, change);
      if (next === row.value || await this.#replace(id, row, next, change)) return next;
      row = await this.#read(id);
    }
  }

  /**
   * Edits a row that may be out of date. Only a commit confirms the guess. If the edit throws or
   * leaves the row alone, that may be due to a wrong guess, so the row is read after all.
   */
  async #editGuessed(id: string, guess: Row<T>, edit: Edit<T>): Promise<T | null> {
    let problem: { error: unknown } | undefined;
    try {
      const change = new Change();
      const next = await edit(guess.value, change);
      if (next !== guess.value && await this.#replace(id, guess, next, change)) return next;
    } catch (error) {
      problem = { error };
    }
    const row = await this.#read(id).catch((error) => {
      // A failed read must not hide that the commit may have been written.
      throw problem?.error instanceof StoreUnconfirmed ? problem.error : error;
    });
    if (problem && row.versionstamp === guess.versionstamp) throw problem.error;
    if (guess === ABSENT && row !== ABSENT) this.#cautious = CAUTIOUS_READS;
    return await this.#editKnown(id, row, edit);
  }

  #replace(id: string, row: Row<T>, value: T | null, change: Change): Promise<boolean> {
    return this.#write(id, value, change.expect([this.name, id], row.versionstamp));
  }

  async #write(id: string, value: T | null, change: Change): Promise<boolean> {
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
        if (entry && (keep || cached)) this.#cache.set(id, entry, { size: USUAL_ROW_BYTES });
        return entry ?? ABSENT;
      }
    } finally {
      reads.splice(reads.indexOf(read), 1);
      if (reads.length === 0) this.#reads.delete(id);
    }
    return await this.#read(id, { keep });
  }
}
