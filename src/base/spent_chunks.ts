/** A socket asks for more only while it has far less than this left to write. */
const UNWRITTEN_BYTES = 1024 * 1024;

/**
 * Frees the chunks of one stream once they have been written on. Their bytes lie outside V8's heap,
 * and V8 would let about 100 MB of them pile up before it collected any.
 */
export class SpentChunks {
  #recent: Uint8Array[] = [];
  #recentBytes = 0;

  /** Takes a chunk that has been handed to a socket, and that nothing else will read. */
  add(chunk: Uint8Array): void {
    // A chunk that shares its buffer is left to the collector.
    if (chunk.length === 0 || chunk.length !== chunk.buffer.byteLength) return;
    this.#recent.push(chunk);
    this.#recentBytes += chunk.length;
    while (this.#recentBytes - this.#recent[0].length > UNWRITTEN_BYTES + chunk.length) {
      const [oldest] = this.#recent.splice(0, 1);
      this.#recentBytes -= oldest.length;
      (oldest.buffer as ArrayBuffer).transfer(0);
    }
  }
}
