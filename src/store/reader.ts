import { tryParse } from "../base/json.ts";
import { type Runtime, within } from "../base/runtime.ts";
import { toText } from "../base/text.ts";
import type { Key, Stored } from "./change.ts";
import { StoreUnavailable } from "./errors.ts";
import { MAX_KEY_BYTES, sizeOfKey } from "./keys.ts";
import type { Kv } from "./open_kv.ts";

/** Every call to KV is given up after this long. */
export const STORE_TIMEOUT_MS = 4000;
const KEYS_IN_ONE_READ = 10;

export interface Entry<T> {
  key: Key;
  value: T;
  versionstamp: string;
}

export interface Range {
  prefix: Key;
  /** The first key, and the key after the last; by default, those of the prefix. */
  start?: Key;
  end?: Key;
  reverse?: boolean;
  limit: number;
}

interface Read {
  key: Key;
  resolve(entry: Deno.KvEntry<unknown> | null): void;
  reject(error: unknown): void;
}

/** Reads from KV within a time limit. Reads that arrive together share their round trips. */
export class Reader {
  #waiting: Read[] = [];
  #underWay = 0;

  constructor(private readonly kv: Kv, private readonly runtime: Runtime) {}

  async get<T>(key: Key): Promise<Entry<T> | null> {
    const entry = await this.#read(key);
    return entry && decode(entry);
  }

  /** The key's versionstamp, or null if it is absent. The value is not decoded. */
  async versionOf(key: Key): Promise<string | null> {
    return (await this.#read(key))?.versionstamp ?? null;
  }

  #read(key: Key): Promise<Deno.KvEntry<unknown> | null> {
    // No such key can be stored, and KV would fail every read that shares its round trip.
    if (sizeOfKey(key) > MAX_KEY_BYTES) return Promise.resolve(null);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ key, resolve, reject });
      this.#dispatch();
    });
  }

  async list<T>({ prefix, start, end, reverse, limit }: Range): Promise<Entry<T>[]> {
    // `true` sorts after every string and number, and empty bytes before them.
    const selector = {
      start: start ?? [...prefix, new Uint8Array()],
      end: end ?? [...prefix, true],
    };
    const entries = this.kv.list(selector, { reverse, limit, batchSize: Math.min(limit, 500) });
    return (await this.#bounded(Array.fromAsync(entries))).map(decode<T>);
  }

  /** A full set of keys goes at once. Fewer wait for company, unless KV has nothing to do. */
  #dispatch(): void {
    const least = this.#underWay === 0 ? 1 : KEYS_IN_ONE_READ;
    if (this.#waiting.length >= least) this.#readTogether(this.#waiting.splice(0));
  }

  async #readTogether(reads: Read[]): Promise<void> {
    this.#underWay++;
    try {
      const entries = await this.#bounded(this.kv.getMany(reads.map(({ key }) => key)));
      entries.forEach((entry, at) => reads[at].resolve(entry.versionstamp === null ? null : entry));
    } catch (error) {
      for (const read of [...reads, ...this.#waiting.splice(0)]) read.reject(error);
    }
    this.#underWay--;
    this.#dispatch();
  }

  #bounded<T>(read: Promise<T>): Promise<T> {
    return within(this.runtime, STORE_TIMEOUT_MS, read, () => Promise.reject("no answer"))
      .catch((cause) => Promise.reject(new StoreUnavailable(cause)));
  }
}

function decode<T>({ key, value, versionstamp }: Deno.KvEntry<unknown>): Entry<T> {
  const stored = value as Stored;
  const decoded = stored instanceof Uint8Array
    ? stored
    : tryParse(typeof stored === "string" ? stored : toText(stored.utf8));
  // SQLite does not notice damage to the pages that hold the rest of a long value.
  if (decoded === undefined) throw new StoreUnavailable("a stored value is malformed");
  return { key: key as Key, value: decoded as T, versionstamp };
}
