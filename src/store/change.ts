import { toBytes } from "../base/text.ts";
import { isSameKey, type Key, MAX_KEY_BYTES, nameOfKey, sizeOfKey } from "./keys.ts";

export type { Key };

/** A value as KV holds it: bytes, JSON, or long JSON in UTF-8. */
export type Stored = Uint8Array | string | { utf8: Uint8Array };

/** Whole numbers by name, such as the fields of a total. */
export type Amounts = Record<string, number>;

/** For some fields of a total, the most that each may reach. That can depend on the whole total. */
export type Limits = Record<string, (total: Amounts) => number>;

/** A key, and the version that it must still have. A null version means that it is absent. */
export interface Check {
  key: Key;
  versionstamp: string | null;
}

/** A check of a row that its changes only read, so that any number of them can share a commit. */
export interface SharedCheck extends Check {
  /** Set once the row has been found to have moved. */
  hasFailed?: boolean;
}

/** What one change adds to one total. */
export interface Addition {
  key: Key;
  amounts: Amounts;
  limits: Limits | undefined;
}

/** KV may keep a string at two bytes a character, which would halve what a value can hold. */
const MAX_STRING_CHARS = 16_384;
const MAX_VALUE_BYTES = 65_536;
const VALUE_HEADER_BYTES = 32;
const NO_VALUE = new Uint8Array();

/**
 * Writes that are committed together or not at all. Build one with the methods below, which can be
 * chained, and hand it to `Store.commit`. Building a change touches nothing.
 */
export class Change {
  readonly checks: Check[] = [];
  sharedCheck: SharedCheck | undefined;
  /** An undefined value deletes its key. */
  readonly writes: { key: Key; value: Stored | undefined }[] = [];
  readonly counts: [name: string, amount: number][] = [];
  /** By the name of the total's key. */
  readonly additions = new Map<string, Addition>();
  readonly effects: ((versionstamp: string) => void)[] = [];
  /** Whether any addition has limits, so that its total must be read before the commit. */
  hasLimits = false;
  /** The most that KV can count for the keys of the checks and writes. */
  keyBytes = 0;
  /** The most that KV can count for the checks and writes in all. */
  bytes = 0;

  /** Stores bytes as they are and anything else as JSON, which no runtime upgrade can misread. */
  set(key: Key, value: unknown = NO_VALUE): this {
    if (value instanceof Uint8Array) return this.copy(key, value);
    const json = JSON.stringify(value);
    return this.copy(key, json.length <= MAX_STRING_CHARS ? json : { utf8: toBytes(json) });
  }

  /** Stores a value that is already in the form in which KV holds it. */
  copy(key: Key, value: Stored): this {
    const size = sizeOfValue(value);
    // KV would refuse the whole commit, with the other changes that share it.
    if (size > MAX_VALUE_BYTES) throw new RangeError("A value is too large for the store");
    // KV counts a key twice when it is given a value.
    this.bytes += 2 * this.#countKey(key) + size + VALUE_HEADER_BYTES;
    this.writes.push({ key, value });
    return this;
  }

  delete(key: Key): this {
    this.bytes += this.#countKey(key);
    this.writes.push({ key, value: undefined });
    return this;
  }

  /** Takes back a write to `key` that was added earlier. */
  forget(key: Key): this {
    const index = this.writes.findIndex((write) => isSameKey(write.key, key));
    if (index !== -1) this.writes.splice(index, 1);
    return this;
  }

  /** Makes the change apply only while `key` still has this version, or is absent if it is null. */
  expect(key: Key, versionstamp: string | null): this {
    this.bytes += this.#countKey(key);
    this.checks.push({ key, versionstamp });
    return this;
  }

  /** Changes that are given the same object share its check. The first one that is given stays. */
  expectShared(check: SharedCheck): this {
    this.sharedCheck ??= check;
    return this;
  }

  /** Adds to a counter that `Store.count` reads. Every commit carries all counters, so keep them few. */
  count(name: string, amount: number): this {
    this.counts.push([name, amount]);
    return this;
  }

  /**
   * Adds to the fields of the total at `key`, which `Store.totals` reads. If the change raises a
   * field past its entry in `limits`, the commit rejects with `OverLimit` and nothing is written.
   * With `limits`, even empty ones, the amounts count against every later limit at once. Without
   * them the commit is cheaper, and the amounts count once the journal has been folded.
   */
  addTo(key: Key, amounts: Amounts, limits?: Limits): this {
    const name = nameOfKey(key);
    let addition = this.additions.get(name);
    if (!addition) {
      checkedSizeOf(key);
      this.additions.set(name, addition = { key, amounts: {}, limits: undefined });
    }
    addAmounts(addition.amounts, amounts);
    if (!limits) return this;
    this.hasLimits = true;
    addition.limits = { ...addition.limits, ...limits };
    return this;
  }

  /** Runs `effect` once the change is on disk. It does not run if the commit rejects. */
  after(effect: (versionstamp: string) => void): this {
    this.effects.push(effect);
    return this;
  }

  #countKey(key: Key): number {
    const size = checkedSizeOf(key);
    this.keyBytes += size;
    return size;
  }
}

/** The shared checks of some changes, each once. */
export function sharedChecksOf(changes: Change[]): SharedCheck[] {
  return [...new Set(changes.map(({ sharedCheck }) => sharedCheck))].filter((check) => !!check);
}

function sizeOfValue(value: Stored): number {
  if (typeof value === "string") return 2 * value.length;
  return value instanceof Uint8Array ? value.length : value.utf8.length + VALUE_HEADER_BYTES;
}

function checkedSizeOf(key: Key): number {
  const size = sizeOfKey(key);
  if (size > MAX_KEY_BYTES) throw new RangeError("A key is too long for the store");
  return size;
}

/** Adds each of `amounts` to the same field of `sum`, and returns `sum`. */
export function addAmounts(sum: Amounts, amounts: Amounts): Amounts {
  for (const field in amounts) sum[field] = (sum[field] ?? 0) + amounts[field];
  return sum;
}
