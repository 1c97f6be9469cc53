import type { ReplyHeaders } from "../base/http.ts";
import { MAX_WAIT_MS, secondsToMs } from "../sume/waits.ts";
import { CallLog } from "./call_log.ts";

/** A call reaches Sume a little after it begins here, so Sume's window ends that much later. */
const TRAVEL_MS = 500;
/** Two answers are about the same window if their resets, given in whole seconds, are this close. */
const SAME_RESET_MS = 2000;
/** Spread-out calls may go this much faster than the limit's own rate, while some of it is free. */
const CATCH_UP = 1.5;

/** What one answer's `ratelimit-*` headers said. */
interface Reading {
  /** When its call began. Sume counts a call on arrival, however slow the answer is. */
  call: number;
  remaining: number;
  resetAt: number;
  /** The calls in that window that were not this process's. */
  others: number;
}

/**
 * Follows one of Sume's rate limits, so that a 429 is rare. The newest headers are trusted until
 * their reset. An answer can take half a window to come, so from then on the process counts its own
 * calls in the last window, which is safe whether Sume's window is fixed or sliding.
 *
 * All times are monotonic, so a step in the clock changes no wait.
 */
export class Pace {
  #calls = new CallLog();
  #reading: Reading | null = null;
  #limit = 0;
  /** The longest reset that any answer has named. */
  #windowMs = 0;
  #lastBackgroundAt = -Infinity;

  /** How long the limit is known to stay used up; 0 if it is not. */
  usedUpForMs(now: number): number {
    const reading = this.#reading;
    return reading && reading.remaining <= 0 ? Math.max(0, reading.resetAt - now) : 0;
  }

  /**
   * How long another call must wait. Background work may burst through half the limit and is
   * then spread out, so there is always some left for a waiting caller.
   */
  waitMs(background: boolean, now: number): number {
    const reading = this.#reading;
    if (!reading) return 0;
    const isCurrent = now < reading.resetAt;
    const left = reading.remaining - this.#calls.countAfter(reading.call);
    // A reset frees one call at least.
    const free = isCurrent ? left : Math.max(left + 1, this.#freeByOwnCount(reading, now));
    if (free <= 0) return (isCurrent ? reading.resetAt : this.#nextExpiry(reading, now)) - now;
    if (!background || free > this.#limit / 2) return 0;
    const gapMs = isCurrent
      ? (reading.resetAt - this.#lastBackgroundAt) / (free + 1)
      : this.#windowMs / this.#limit / CATCH_UP;
    return Number.isFinite(gapMs) ? Math.max(0, this.#lastBackgroundAt + gapMs - now) : 0;
  }

  /** Counts a call that begins now. The result identifies it to `cancel` and `learn`. */
  begin(background: boolean, now: number): number {
    if (background) this.#lastBackgroundAt = now;
    return this.#calls.add(now);
  }

  /** The call was never made. */
  cancel(call: number): void {
    this.#calls.remove(call);
  }

  /** Reads the call's answer. One without rate-limit headers changes nothing. */
  learn(call: number, headers: ReplyHeaders, now: number): void {
    const remaining = Number(headers.get("ratelimit-remaining") || NaN);
    const resetMs = remaining >= 0 ? secondsToMs(headers.get("ratelimit-reset")) : NaN;
    if (!(resetMs >= 0 && resetMs <= MAX_WAIT_MS)) return;
    const resetAt = Math.min(call + TRAVEL_MS, now) + resetMs;

    // Answers overtake each other, and so do calls. An older call can only lower the count.
    const known = this.#reading;
    if (known && call < known.call) {
      const isSameWindow = Math.abs(resetAt - known.resetAt) < SAME_RESET_MS;
      if (isSameWindow) known.remaining = Math.min(known.remaining, remaining);
      return;
    }

    const limit = Number(headers.get("ratelimit-limit"));
    this.#limit = limit > 0 ? limit : Math.max(this.#limit, remaining + 1);
    this.#windowMs = Math.max(this.#windowMs, resetMs);
    const windowStart = resetAt - this.#windowMs - SAME_RESET_MS;
    const own = this.#calls.countAfter(windowStart) - this.#calls.countAfter(call);
    const others = Math.max(0, this.#limit - remaining - own);
    this.#reading = { call, remaining, resetAt, others };
  }

  forget(): void {
    this.#reading = null;
  }

  #freeByOwnCount(reading: Reading, now: number): number {
    const windowStart = this.#windowStart(now);
    const others = reading.call > windowStart ? reading.others : 0;
    return this.#limit - others - this.#calls.countAfter(windowStart);
  }

  /** When the next call, of this process or of the others, leaves the window. */
  #nextExpiry(reading: Reading, now: number): number {
    const windowStart = this.#windowStart(now);
    const othersAt = reading.call > windowStart ? reading.call : Infinity;
    return now + Math.min(this.#calls.firstAfter(windowStart), othersAt) - windowStart;
  }

  #windowStart(now: number): number {
    return now - this.#windowMs - TRAVEL_MS;
  }
}
