import { Buffer } from "node:buffer";
import { LIMITS } from "../base/limits.ts";
import type { Payload } from "../base/payload.ts";
import { risingId } from "../base/rising_ids.ts";
import { Semaphore } from "../base/semaphore.ts";
import { type Bytes, toText } from "../base/text.ts";
import { Change, type Key } from "./change.ts";
import type { Store } from "./store.ts";
import { TaskQueue } from "./task_queue.ts";

/** A usual body and a usual receipt are then read and written with their record. */
const INLINE_BYTES = 1500;
const BEYOND_ASCII = /[\x80-\xff]/;
const CHUNK_BYTES = 65_536;
/** SQLite gives a larger row a page of its own, so a few small rows take less room. */
const SMALL_CHUNK_BYTES = 900;
const SMALL_PAYLOAD_BYTES = 3 * SMALL_CHUNK_BYTES;
/** An atomic would hold 12, but other callers' changes wait behind each such commit. */
const CHUNKS_IN_COMMIT = 4;
const DELETES_IN_COMMIT = 500;
/** Chunks written ahead of an owner that never came are deleted after this long. */
const ORPHAN_MS = 24 * 3_600_000;
const TRASH_POLL_MS = 30_000;

/** Bytes of any size, in chunks. Ids rise with time, which makes the writes cheap appends. */
export class Payloads {
  #trash: TaskQueue<number>;
  #reading = new Semaphore(LIMITS.sendingBytes);

  constructor(private readonly store: Store) {
    this.#trash = new TaskQueue<number>(store, {
      name: "trash",
      atOnce: 1,
      sharedPollMs: TRASH_POLL_MS,
    });
  }

  /** Begins to delete the chunks of large payloads that have been dropped. */
  start(): void {
    this.#trash.start(async (id, size) => {
      const keys = chunkKeys({ id, size });
      while (keys.length > 0) {
        await this.store.commit(deleteAll(new Change(), keys.splice(0, DELETES_IN_COMMIT)));
      }
      return null;
    });
  }

  /** As `put`, but a few bytes are kept in the result itself, which saves writing and reading rows. */
  putInline(change: Change, bytes: Bytes): Payload | Promise<Payload> {
    if (bytes.length > INLINE_BYTES) return this.put(change, bytes);
    const id = risingId(this.store.context.runtime.now(), this.store.owner);
    const inline = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1");
    return { id, size: bytes.length, inline };
  }

  /** Stores `bytes` so that they exist if and only if `change` is committed. It may add a check. */
  async put(change: Change, bytes: Bytes): Promise<Payload> {
    const now = this.store.context.runtime.now();
    const payload = { id: risingId(now, this.store.owner), size: bytes.length };
    const keys = chunkKeys(payload);
    const size = chunkBytes(payload);
    const write = (into: Change, from: number, count: number): Change => {
      for (let n = from; n < Math.min(from + count, keys.length); n++) {
        into.set(keys[n], bytes.subarray(n * size, (n + 1) * size));
      }
      return into;
    };
    if (keys.length <= CHUNKS_IN_COMMIT) {
      write(change, 0, keys.length);
      return payload;
    }
    // A sidecar whose clock is far ahead can take the chunks for orphans at any moment. So every
    // commit checks that their task has not been touched, and so does the owner's.
    const task = { at: now + ORPHAN_MS, id: payload.id, value: payload.size, versionstamp: "" };
    // One commit at a time, so that other callers' changes get in between.
    for (let from = 0; from < keys.length; from += CHUNKS_IN_COMMIT) {
      const ahead = from === 0 ? new Change() : this.#trash.take(new Change(), task);
      this.#trash.add(ahead, task.at, task.id, task.value);
      const versionstamp = await this.store.commit(write(ahead, from, CHUNKS_IN_COMMIT));
      if (versionstamp === null) return await this.put(change, bytes);
      task.versionstamp = versionstamp;
    }
    this.#trash.take(change, task);
    return payload;
  }

  /** The bytes, or null if their owner has dropped them since it was read. */
  read(payload: Payload): Promise<Bytes | null> {
    if (payload.inline !== undefined) return Promise.resolve(Buffer.from(payload.inline, "latin1"));
    if (payload.size <= LIMITS.smallBodyBytes) return this.#read(payload);
    return this.#reading.spend(payload.size, () => this.#read(payload));
  }

  /** The same as text, or null if they are not UTF-8. */
  async readText(payload: Payload): Promise<string | null> {
    const { inline } = payload;
    if (inline !== undefined && !BEYOND_ASCII.test(inline)) return inline;
    const bytes = await this.read(payload);
    return bytes && toText(bytes);
  }

  drop(change: Change, payload: Payload): void {
    if (payload.inline !== undefined) return;
    const keys = chunkKeys(payload);
    if (keys.length <= CHUNKS_IN_COMMIT) deleteAll(change, keys);
    else this.#trash.add(change, this.store.context.runtime.now(), payload.id, payload.size);
  }

  async #read(payload: Payload): Promise<Bytes | null> {
    const bytes = new Uint8Array(payload.size);
    const keys = chunkKeys(payload);
    let offset = 0;
    while (keys.length > 0) {
      const reads = keys.splice(0, 10).map((key) => this.store.get<Uint8Array>(key));
      for (const chunk of await Promise.all(reads)) {
        if (!chunk) return null;
        bytes.set(chunk.value, offset);
        offset += chunk.value.length;
      }
    }
    return bytes;
  }
}

function chunkBytes({ size }: Payload): number {
  return size <= SMALL_PAYLOAD_BYTES ? SMALL_CHUNK_BYTES : CHUNK_BYTES;
}

function chunkKeys(payload: Payload): Key[] {
  const keys: Key[] = [];
  for (let n = 0; n * chunkBytes(payload) < payload.size; n++) keys.push(["bytes", payload.id, n]);
  return keys;
}

function deleteAll(change: Change, keys: Key[]): Change {
  for (const key of keys) change.delete(key);
  return change;
}
