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
    const timers = this.#timers;
    let place = timers.push(timer) - 1;
    for (; place > 0 && timers[place - 1].at <= timer.at; place--) {
      timers[place] = timers[place - 1];
    }
    timers[place] = timer;
    return () => {
      const index = timers.lastIndexOf(timer);
      if (index >= 0) timers.splice(index, 1);
    };
  }

  /** Runs `action` before anything else can happen. */
  atOnce(action: Action): void {
    this.#urgent.push(action);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, () => resolve()));
  }

  /** Runs one action after another. `goesOn` is asked before each. */
  async run(goesOn: () => boolean): Promise<void> {
    // The first action must run inside a microtask, as the others do.
    await null;
    while (goesOn()) {
      this.steps++;
      let action = this.#urgent.shift();
      if (!action) {
        const timer = this.#timers.pop()!;
        this.now = timer.at;
        action = timer.action;
      }
      const work = action();
      if (work) await work;
      // A tick that is asked for inside a microtask comes only when no microtask is left.
      await new Promise(nextTick);
    }
  }
}
