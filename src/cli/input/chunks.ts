import { Buffer } from "node:buffer";

export type Chunks = AsyncIterableIterator<Buffer>;

/** The next `size` bytes or more, or all that are left. `chunks` goes on after them. */
export async function take(chunks: Chunks, size: number): Promise<Buffer> {
  const parts: Buffer[] = [];
  for (let taken = 0; taken < size;) {
    const { done, value } = await chunks.next();
    if (done) break;
    parts.push(value);
    taken += value.length;
  }
  return Buffer.concat(parts);
}

/** Puts bytes that were taken back in front of the rest. */
export async function* putBack(taken: Buffer, rest: Chunks): Chunks {
  yield taken;
  yield* rest;
}
