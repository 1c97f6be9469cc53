import { Wakeup } from "./wakeup.ts";
import type { Log } from "./log.ts";
import type { Runtime } from "./runtime.ts";

/** How long a background loop rests after a pass that threw. */
const RETRY_MS = 1000;

/** Keeps count of background work, so that a stop can wake all of it and wait for it. */
export class TaskGroup {
  stopping = false;
  #wakeups = new Set<Wakeup>();
  #running = 0;
  #idle: (() => void)[] = [];

  constructor(private readonly runtime: Runtime, private readonly log: Log) {}

  /** Runs `work` with a wakeup that is also woken when the stop begins. */
  async withWakeup<T>(
    work: (wakeup: Wakeup) => Promise<T>,
    wakeup = new Wakeup(this.runtime),
  ): Promise<T> {
    this.#wakeups.add(wakeup);
    try {
      return await work(wakeup);
    } finally {
      this.#wakeups.delete(wakeup);
    }
  }

  /** Resolves at the time `until`, or sooner if the stop begins. */
  async sleep(until: number): Promise<void> {
    if (!this.stopping) await this.withWakeup((wakeup) => wakeup.wait(until));
  }

  /** Makes the stop wait for a matching `leave`. */
  enter(): void {
    this.#running++;
  }

  leave(): void {
    if (--this.#running > 0) return;
    for (const resolve of this.#idle.splice(0)) resolve();
  }

  /** Makes the stop wait for `work`, and logs its failure. The result never rejects. */
  async track(name: string, work: Promise<unknown>): Promise<void> {
    this.enter();
    try {
      await work;
    } catch (error) {
      this.log.failure(name, error);
    }
    this.leave();
  }

  /** Repeats `pass` until the stop. It returns the time of the next pass; `wakeup` brings that forward. */
  loop(name: string, pass: () => Promise<number>, wakeup?: Wakeup): void {
    const repeat = async (wakeup: Wakeup): Promise<void> => {
      while (!this.stopping) {
        wakeup.reset();
        try {
          await wakeup.wait(await pass());
        } catch (error) {
          this.log.failure(name, error);
          await this.sleep(this.runtime.now() + RETRY_MS);
        }
      }
    };
    this.track(name, this.withWakeup(repeat, wakeup));
  }

  /** Begins the stop, and resolves when all tracked work has ended. */
  stop(): Promise<void> {
    this.stopping = true;
    for (const wakeup of this.#wakeups) wakeup.wake();
    if (this.#running === 0) return Promise.resolve();
    return new Promise((resolve) => this.#idle.push(resolve));
  }
}
