import type { Runtime } from "./runtime.ts";

/**
 * Wakes one sleeping loop. A ring is remembered until `reset`, so a loop that resets, looks at its
 * state and then waits cannot miss a change made in between.
 */
export class Bell {
  rung = false;
  #listener: (() => void) | null = null;

  constructor(private readonly runtime: Runtime) {}

  readonly ring = (): void => {
    this.rung = true;
    this.#listener?.();
  };

  reset(): void {
    this.rung = false;
  }

  /** Resolves at a ring or at the time `until`, whichever comes first. */
  wait(until: number): Promise<void> {
    const delayMs = until - this.runtime.now();
    if (this.rung || delayMs <= 0) return Promise.resolve();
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
