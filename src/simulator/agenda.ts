import type { Timers } from "./timers.ts";

interface Item {
  at: number;
  run: (at: number) => void;
}

/**
 * What is to happen later. It happens when someone next looks, as of the time at which it was due,
 * so that a million jobs need no timers.
 */
export class Agenda {
  readonly #timers: Timers;
  /** In order of time. Those before `#next` are done. */
  #items: Item[] = [];
  #next = 0;

  constructor(timers: Timers) {
    this.#timers = timers;
  }

  add(at: number, run: Item["run"]): void {
    if (at === Infinity) return;
    let [low, high] = [this.#next, this.#items.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#items[middle].at <= at) low = middle + 1;
      else high = middle;
    }
    this.#items.splice(low, 0, { at, run });
  }

  /** Makes what is due at `at` happen then, even if nobody looks. */
  wakeAt(at: number, now: number): void {
    if (at < Infinity) this.#timers.after(Math.max(0, at - now), () => this.advance(at));
  }

  advance(now: number): void {
    while (this.#next < this.#items.length && this.#items[this.#next].at <= now) {
      const { at, run } = this.#items[this.#next++];
      run(at);
    }
    if (this.#next * 2 <= this.#items.length) return;
    this.#items = this.#items.slice(this.#next);
    this.#next = 0;
  }
}
