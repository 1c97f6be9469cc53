import { nextTick } from "node:process";

/** If it returns a promise, that is real work outside the simulation, and time stands still for it. */
export type Action = () => void | Promise<void>;

interface Timer {
  at: number;
  action: Action;
}

/** Most runs see an hour, a day and a month end. */
export const START = Date.UTC(2027, 0, 31, 23, 59, 30);

/** Virtual time. One action runs at a time, and all that it sets off ends before the next. */
export class Clock {
  now = START;
  steps = 0;
  /** The latest first. Those of one millisecond run in the order in which they were set. */
  #timers: Timer[] = [];
  #urgent: Action[] = [];

  after(delayMs: number, action: Action): () => void {
    const timer: Timer = { at: this.now + Math.max(0, Math.ceil(delayMs)), action };
    const later = this.#timers.findLastIndex(({ at }) => at > timer.at);
    this.#timers.splice(later + 1, 0, timer);
    return () => {
      const index = this.#timers.lastIndexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  /** Runs `action` before anything else can happen. */
  atOnce(action: Action): void {
    this.#urgent.push(action);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, () => resolve()));
  }

  async step(): Promise<void> {
    this.steps++;
    let action = this.#urgent.shift();
    if (!action) {
      const timer = this.#timers.pop()!;
      [this.now, action] = [timer.at, timer.action];
    }
    await action();
    // A tick that is asked for inside a microtask comes only when no microtask is left.
    await new Promise((resolve) => nextTick(resolve));
  }
}
