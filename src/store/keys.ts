import { Buffer } from "node:buffer";

/** A key's text parts may be any Unicode. KV orders them by their UTF-8 bytes. */
export type Key = (string | number)[];

/** The most that KV allows for one key. */
export const MAX_KEY_BYTES = 2048;

const NUMBER_BYTES = 9;

/** The size of a key as KV encodes it. Text is UTF-8 between two marks, and a NUL takes two bytes. */
export function sizeOfKey(key: Key): number {
  let size = 0;
  for (const part of key) {
    if (typeof part === "number") {
      size += NUMBER_BYTES;
      continue;
    }
    size += Buffer.byteLength(part) + 2;
    if (part.includes("\0")) size += part.split("\0").length - 1;
  }
  return size;
}

/** A text that is equal for two keys exactly when KV takes them for the same key. */
export function nameOfKey(key: Key): string {
  return JSON.stringify(key.map((part) => typeof part === "string" ? part.toWellFormed() : part));
}

export function isSameKey(a: Key, b: Key): boolean {
  return a.length === b.length && a.every((part, index) => part === b[index]);
}

/** The first key that sorts after `key`, among those that the store uses. */
export function after(key: Key): Key {
  return [...key, ""];
}
