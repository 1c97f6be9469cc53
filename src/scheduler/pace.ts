import { MAX_WAIT_MS, secondsToMs } from "../sume/waits.ts";

/** If the call that tests a new window is slow to answer, another may go after this long. */
const RETEST_MS = 1000;

/** Follows one of Sume's budgets through the `ratelimit-*` headers, so that a 429 is rare. */
export class Pace {
  inFlight = 0;
  #begun = 0;
  #remaining = Infinity;
  #limit = 0;
  #resetAt = 0;
  /** How many calls had begun when `#remaining` was read. */
  #readAfter = 0;
  #lastBackgroundAt = 0;

  /** When the budget is known to be spent, the time at which it returns. */
  get spentUntil(): number {
    return this.#remaining <= 0 ? this.#resetAt : 0;
  }

  /**
   * The earliest time for another call. Background work may burst through half the budget and is
   * then spread over the rest of the window, so there is always some left for a waiting caller.
   */
  readyAt(background: boolean): number {
    const free = this.#remaining - this.inFlight;
    if (free <= 0) return this.#resetAt;
    if (!background || free > this.#limit / 2) return 0;
    return this.#lastBackgroundAt + (this.#resetAt - this.#lastBackgroundAt) / (free + 1);
  }

  /** Returns the call's number, for `end`. */
  begin(background: boolean, now: number): number {
    if (this.#remaining - this.inFlight <= 0) {
      this.#remaining = this.inFlight + 1;
      this.#resetAt = now + RETEST_MS;
    }
    if (background) this.#lastBackgroundAt = now;
    this.inFlight++;
    return ++this.#begun;
  }

  end(call: number, headers: Headers | null, now: number): void {
    this.inFlight--;
    if (!headers) return;
    // Answers overtake each other. Only a call begun after the last reading can raise it.
    const later = call > this.#readAfter;
    const remaining = Number(headers.get("ratelimit-remaining") || NaN);
    const resetMs = remaining >= 0 ? secondsToMs(headers.get("ratelimit-reset")) : NaN;
    if (!(resetMs >= 0 && resetMs <= MAX_WAIT_MS)) {
      if (later) this.forget();
    } else if (later || remaining < this.#remaining) {
      this.#remaining = remaining;
      this.#resetAt = now + resetMs;
      this.#readAfter = this.#begun;
      this.#limit = Number(headers.get("ratelimit-limit")) || Math.max(this.#limit, remaining + 1);
    }
  }

  forget(): void {
    this.#remaining = Infinity;
  }
}
