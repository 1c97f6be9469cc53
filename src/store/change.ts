import { toBytes } from "../base/text.ts";

export type Key = (string | number)[];

/** Bytes, JSON, or long JSON in UTF-8. */
export type Stored = Uint8Array | string | { utf8: Uint8Array };

/** KV may keep a string at two bytes a character, which would halve what a value can hold. */
const MAX_STRING_CHARS = 16_384;
const VALUE_HEADER_BYTES = 32;
const NO_VALUE = new Uint8Array();

/** Writes that are committed together or not at all. */
export class Change {
  /** The change applies only while this key is still at this version (null: absent). */
  check: Deno.AtomicCheck | null = null;
  readonly writes: { key: Key; value: Stored | undefined }[] = [];
  readonly counts: [name: string, amount: number][] = [];
  readonly effects: ((versionstamp: string) => void)[] = [];
  /** Upper bounds, for keeping a group inside KV's limits. */
  keyBytes = 0;
  valueBytes = 0;

  /** Stores bytes as they are and anything else as JSON, which no runtime upgrade can misread. */
  set(key: Key, value: unknown = NO_VALUE): this {
    if (value instanceof Uint8Array) return this.#write(key, value, value.length);
    const json = JSON.stringify(value);
    if (json.length <= MAX_STRING_CHARS) return this.#write(key, json, 2 * json.length);
    const utf8 = toBytes(json);
    return this.#write(key, { utf8 }, utf8.length);
  }

  delete(key: Key): this {
    return this.#write(key, undefined, 0);
  }

  expect(key: Key, versionstamp: string | null): this {
    this.check = { key, versionstamp };
    this.keyBytes += keyBytes(key);
    return this;
  }

  /** Adds to a counter that `Store.count` reads. */
  count(name: string, amount: number): this {
    this.counts.push([name, amount]);
    return this;
  }

  /** Runs `effect` once the change is on disk. */
  after(effect: () => void): this {
    this.effects.push(effect);
    return this;
  }

  #write(key: Key, value: Stored | undefined, size: number): this {
    this.valueBytes += size + VALUE_HEADER_BYTES;
    this.writes.push({ key, value });
    this.keyBytes += keyBytes(key);
    return this;
  }
}

/** Every stored key is ASCII, so a character is a byte. */
function keyBytes(key: Key): number {
  let size = 0;
  for (const part of key) size += typeof part === "string" ? part.length + 2 : 9;
  return size;
}
