import type { ServerResponse } from "node:http";
import { LIMITS } from "../base/limits.ts";

/** A caller on the same network has read any answer by then. */
const SLOW_MS = 3000;
/** Until this many times the limit is unread, only slow callers are cut off. */
const BURST = 3;

/** Answers that wait in memory for their callers. Past the limit, slow callers are cut off. */
export class UnreadAnswers {
  /** Oldest first. */
  #answers = new Map<ServerResponse, { bytes: number; writtenAt: number }>();
  #bytes = 0;

  /** Takes note of an answer that has just been written. */
  add(response: ServerResponse): void {
    const bytes = response.writableLength;
    if (bytes <= LIMITS.smallBodyBytes || response.destroyed) return;
    const now = performance.now();
    this.#answers.set(response, { bytes, writtenAt: now });
    this.#bytes += bytes;
    response.once("close", () => this.#forget(response));
    for (const [oldest, { writtenAt }] of this.#answers) {
      const limit = LIMITS.unreadBytes * (now - writtenAt < SLOW_MS ? BURST : 1);
      if (this.#bytes <= limit) return;
      this.#forget(oldest.destroy());
    }
  }

  #forget(response: ServerResponse): void {
    this.#bytes -= this.#answers.get(response)?.bytes ?? 0;
    this.#answers.delete(response);
  }
}
