import { LRUCache } from "lru-cache";
import { toText } from "../base/text.ts";
import type { Accepted } from "../submits/submit.ts";

/** A replay as it was answered. It holds only while `submit` is still the very record in force. */
export interface Replay {
  submit: Accepted;
  body: string;
  init: ResponseInit;
}

const MAX_BODY_BYTES = 16 * 1024;
const CACHE_BYTES = 24 * 1024 * 1024;
const RECORD_BYTES = 1024;

/** All of a call that decides its answer, or null if it is too large to be worth remembering. */
export function wordingOf(url: string, keyHeader: string | null, body: Uint8Array): string | null {
  const text = body.length <= MAX_BODY_BYTES ? toText(body) : null;
  // A BOM is dropped in decoding, yet counts in a body that is not JSON; the length tells of it.
  return text === null ? null : `${url}\n${keyHeader ?? "\r"}\n${body.length}\n${text}`;
}

/** Recent replays. A retry is usually the same to the byte, and then needs no parsing or hashing. */
export class Replays {
  #cache = new LRUCache<string, Replay>({
    maxSize: CACHE_BYTES,
    maxEntrySize: 8 * MAX_BODY_BYTES,
    sizeCalculation: ({ body }, wording) => body.length + wording.length + RECORD_BYTES,
  });

  get(wording: string | null): Replay | undefined {
    return wording === null ? undefined : this.#cache.get(wording);
  }

  set(wording: string | null, replay: Replay): void {
    if (wording !== null) this.#cache.set(wording, replay);
  }
}
