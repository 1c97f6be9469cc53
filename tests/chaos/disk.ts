export type Value = string | Uint8Array;
export type Entry = Deno.KvEntry<Value>;

export interface Commit {
  checks: Deno.AtomicCheck[];
  /** An undefined value deletes. */
  writes: { key: Deno.KvKey; value: Value | undefined }[];
}

export interface Range {
  start: Deno.KvKey;
  end: Deno.KvKey;
  limit: number;
  reverse?: boolean;
}

/** The part of Deno KV that the sidecar uses. */
export interface Disk {
  getMany(keys: Deno.KvKey[]): Promise<Deno.KvEntryMaybe<Value>[]>;
  list(range: Range): Promise<Entry[]>;
  commit(commit: Commit): Promise<Deno.KvCommitResult | Deno.KvCommitError>;
  close(): void;
}

export async function realDisk(): Promise<Disk> {
  const kv = await Deno.openKv(":memory:");
  return {
    getMany: (keys) => kv.getMany<Value[]>(keys),
    list: ({ start, end, ...options }) => Array.fromAsync(kv.list<Value>({ start, end }, options)),
    commit({ checks, writes }) {
      const atomic = kv.atomic().check(...checks);
      for (const { key, value } of writes) {
        if (value === undefined) atomic.delete(key);
        else atomic.set(key, value);
      }
      return atomic.commit();
    },
    close: () => kv.close(),
  };
}

/** Behaves as `realDisk` does, many times faster. A test holds the two to the same traces. */
export function modelDisk(): Disk {
  const rows = new Rows();
  let version = 0;
  return {
    getMany: (keys) =>
      Promise.resolve(keys.map((key) => rows.get(key) ?? { key, value: null, versionstamp: null })),
    list({ start, end, limit, reverse }) {
      if (compare(start, end) > 0) throw new TypeError("Start key is greater than end key");
      const entries = rows.between(start, end);
      return Promise.resolve((reverse ? entries.reverse() : entries).slice(0, limit));
    },
    commit({ checks, writes }) {
      const holds = ({ key, versionstamp }: Deno.AtomicCheck) =>
        (rows.get(key)?.versionstamp ?? null) === versionstamp;
      if (!checks.every(holds)) return Promise.resolve({ ok: false });
      const versionstamp = (++version).toString(16).padStart(20, "0");
      rows.apply(writes, versionstamp);
      return Promise.resolve({ ok: true, versionstamp });
    },
    close() {},
  };
}

/** The first of KV's limits that a commit passes. denokv allows fewer checks than the embedded KV. */
export function limitPassed({ checks, writes }: Commit, shared: boolean): string | undefined {
  const keySizes = [...checks, ...writes].map(({ key }) =>
    key.reduce<number>((size, part) => size + (typeof part === "string" ? part.length + 2 : 9), 0)
  );
  const valueSizes = writes.map(({ value }) => value?.length ?? 0);
  const sum = (sizes: number[]) => sizes.reduce((a, b) => a + b, 0);
  if (checks.length > (shared ? 10 : 100)) return "checks";
  if (writes.length > 1000) return "mutations";
  if (Math.max(...keySizes) > 2048 || sum(keySizes) > 81_920) return "key bytes";
  if (Math.max(...valueSizes) > 65_536 || sum(keySizes) + sum(valueSizes) > 819_200) return "bytes";
}

/** Entries in KV's order. */
export class Rows {
  #entries: Entry[] = [];

  get(key: Deno.KvKey): Entry | undefined {
    const place = this.#place(key);
    return this.#isAt(place, key) ? this.#entries[place] : undefined;
  }

  between(start: Deno.KvKey, end: Deno.KvKey): Entry[] {
    return this.#entries.slice(this.#place(start), this.#place(end));
  }

  under(...prefix: Deno.KvKey): Entry[] {
    return this.between(prefix, [...prefix, true]);
  }

  apply(writes: Commit["writes"], versionstamp: string): void {
    for (const { key, value } of writes) {
      const place = this.#place(key);
      const isThere = this.#isAt(place, key);
      if (value === undefined) this.#entries.splice(place, isThere ? 1 : 0);
      else if (isThere) this.#entries[place] = { key, value, versionstamp };
      else this.#entries.splice(place, 0, { key, value, versionstamp });
    }
  }

  #isAt(place: number, key: Deno.KvKey): boolean {
    return place < this.#entries.length && compare(this.#entries[place].key, key) === 0;
  }

  #place(key: Deno.KvKey): number {
    let low = 0, high = this.#entries.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (compare(this.#entries[middle].key, key) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

const TYPE_ORDER = ["object", "string", "number", "boolean"];

function compare(a: Deno.KvKey, b: Deno.KvKey): number {
  for (let index = 0; index < a.length && index < b.length; index++) {
    const x = a[index], y = b[index];
    if (x === y) continue;
    if (typeof x !== typeof y) return TYPE_ORDER.indexOf(typeof x) - TYPE_ORDER.indexOf(typeof y);
    return (x as string) < (y as string) ? -1 : 1;
  }
  return a.length - b.length;
}
