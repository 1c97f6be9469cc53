import type { Runtime } from "./runtime.ts";

/**
 * Wakes one sleeping loop. A call of `wake` is remembered until `reset`, so a loop that resets, looks at its
 * state and then waits cannot miss a change made in between.
 */
export class Wakeup {
  woken = false;
  #listener: (() => void) | null = null;

  constructor(private readonly runtime: Runtime) {}

  readonly wake = (): void => {
    this.woken = true;
    this.#listener?.();
  };

  reset(): void {
    this.woken = false;
  }

  /** Resolves when woken or at the time `until`, whichever comes first. */
  wait(until: number): Promise<void> {
    const delayMs = until - this.runtime.now();
    if (this.woken || delayMs <= 0) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#listener = null;
        cancel?.();
        resolve();
      };
      const cancel = delayMs === Infinity ? null : this.runtime.timer(delayMs, wake);
      this.#listener = wake;
    });
  }
}
