/** Far more than any of Sume's rate limits allows in a window. */
const MAX_CALLS = 100_000;
/** Added to the time of a call that would otherwise have the same time as the one before. */
const TIE_BREAK_MS = 0.001;

/** The times at which recent calls began. No two are equal, so a time identifies its call. */
export class CallLog {
  #times: number[] = [];

  /** Notes a call that begins now, and returns its time. */
  add(now: number): number {
    if (this.#times.length >= MAX_CALLS) this.#times.splice(0, MAX_CALLS / 2);
    const time = Math.max(now, (this.#times.at(-1) ?? -Infinity) + TIE_BREAK_MS);
    this.#times.push(time);
    return time;
  }

  /** Takes back a call that was never made. */
  remove(time: number): void {
    const index = this.#firstIndexAfter(time) - 1;
    if (this.#times[index] === time) this.#times.splice(index, 1);
  }

  countAfter(time: number): number {
    return this.#times.length - this.#firstIndexAfter(time);
  }

  /** The time of the first call after `time`, or Infinity if there is none. */
  firstAfter(time: number): number {
    return this.#times[this.#firstIndexAfter(time)] ?? Infinity;
  }

  #firstIndexAfter(time: number): number {
    let [low, high] = [0, this.#times.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#times[middle] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
