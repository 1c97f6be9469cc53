import { LIMITS } from "../base/limits.ts";
import { Semaphore } from "../base/semaphore.ts";

/** An answer's chunks so far. If it is not `whole`, the next chunk waits in its iterator. */
export interface Held {
  chunks: Uint8Array[];
  whole: boolean;
}

/**
 * Limits how much of Sume's answers is in memory at once. Their sizes are often unknown, so an
 * answer takes a place in each tier as it outgrows it. While it waits, its connection is not read.
 */
export class AnswerMemory {
  #tiers = LIMITS.answersAtOnce.map(({ overBytes, count }) => ({
    overBytes,
    places: new Semaphore(count),
  }));

  /**
   * Reads a body to its end or just past `maxBytes`, and keeps it counted until `use` ends.
   * `coveredBytes` of it are counted elsewhere.
   */
  async hold<T>(
    body: AsyncIterator<Uint8Array>,
    { maxBytes, coveredBytes = 0 }: { maxBytes: number; coveredBytes?: number },
    use: (held: Held) => T | Promise<T>,
  ): Promise<T> {
    const chunks: Uint8Array[] = [];
    let taken = 0;
    try {
      for (let size = 0; size <= maxBytes;) {
        while (size - coveredBytes > (this.#tiers[taken]?.overBytes ?? Infinity)) {
          await this.#tiers[taken].places.take(1);
          taken++;
        }
        const { done, value } = await body.next();
        if (done) return await use({ chunks, whole: true });
        chunks.push(value);
        size += value.length;
      }
      return await use({ chunks, whole: false });
    } finally {
      while (taken > 0) this.#tiers[--taken].places.give(1);
    }
  }
}
