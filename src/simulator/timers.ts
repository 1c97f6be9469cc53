import type { Environment } from "./environment.ts";

/** Timers that can all be cancelled at once, so that a stopped simulator leaves nothing running. */
export class Timers {
  readonly #environment: Environment;
  readonly #cancels = new Set<() => void>();
  #stopped = false;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void {
    if (this.#stopped) return (): void => {};
    const cancel = this.#environment.setTimer(() => {
      this.#cancels.delete(cancel);
      callback();
    }, ms);
    this.#cancels.add(cancel);
    return (): void => {
      this.#cancels.delete(cancel);
      cancel();
    };
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  stop(): void {
    this.#stopped = true;
    for (const cancel of this.#cancels) cancel();
    this.#cancels.clear();
  }
}
