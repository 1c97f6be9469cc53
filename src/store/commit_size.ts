import type { Change } from "./change.ts";
import { sizeOfKey } from "./keys.ts";

/** KV's limits for one commit, less room for the rows that the store adds to it. */
const MAX_WRITES = 990;
const MAX_KEY_BYTES = 80_000;
const MAX_BYTES = 800_000;
/** Room for a total's fields, about 200 short ones. Their size is not known until they are read. */
const TOTAL_BYTES = 6000;

/** Adds up changes, to tell whether they fit into one commit. */
export class CommitSize {
  #writes = 0;
  #keyBytes = 0;
  #bytes = 0;
  /** A total is written once, however many changes add to it. */
  #totals = new Set<string>();

  add(change: Change): this {
    this.#writes += change.writes.length;
    this.#keyBytes += change.keyBytes;
    this.#bytes += change.bytes;
    for (const [name, { key }] of change.additions) {
      if (this.#totals.has(name)) continue;
      this.#totals.add(name);
      const keyBytes = sizeOfKey(key);
      this.#writes++;
      this.#keyBytes += keyBytes;
      // The journal holds the key as JSON text, at up to two bytes a character.
      this.#bytes += 2 * Math.max(keyBytes, name.length) + TOTAL_BYTES;
    }
    return this;
  }

  /** The part of a commit that the changes take. Above 1, they do not fit. */
  get share(): number {
    return Math.max(
      this.#writes / MAX_WRITES,
      this.#keyBytes / MAX_KEY_BYTES,
      this.#bytes / MAX_BYTES,
    );
  }
}
