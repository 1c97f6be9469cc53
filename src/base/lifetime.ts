import { Bell } from "./bell.ts";
import type { Log } from "./log.ts";
import type { Runtime } from "./runtime.ts";

/** How long a background loop rests after a pass that threw. */
const RETRY_MS = 1000;

/** Keeps count of background work, so that a stop can wake all of it and wait for it. */
export class Lifetime {
  stopping = false;
  #bells = new Set<Bell>();
  #running = 0;
  #idle: (() => void)[] = [];

  constructor(private readonly runtime: Runtime, private readonly log: Log) {}

  /** Runs `work` with a bell that also rings when the stop begins. */
  async withBell<T>(work: (bell: Bell) => Promise<T>, bell = new Bell(this.runtime)): Promise<T> {
    this.#bells.add(bell);
    try {
      return await work(bell);
    } finally {
      this.#bells.delete(bell);
    }
  }

  /** Resolves at the time `until`, or sooner if the stop begins. */
  async sleep(until: number): Promise<void> {
    if (!this.stopping) await this.withBell((bell) => bell.wait(until));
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

  /** Repeats `pass` until the stop. It returns the time of the next pass; `bell` brings that forward. */
  loop(name: string, pass: () => Promise<number>, bell?: Bell): void {
    const repeat = async (bell: Bell): Promise<void> => {
      while (!this.stopping) {
        bell.reset();
        try {
          await bell.wait(await pass());
        } catch (error) {
          this.log.failure(name, error);
          await this.sleep(this.runtime.now() + RETRY_MS);
        }
      }
    };
    this.track(name, this.withBell(repeat, bell));
  }

  /** Begins the stop, and resolves when all tracked work has ended. */
  stop(): Promise<void> {
    this.stopping = true;
    for (const bell of this.#bells) bell.ring();
    if (this.#running === 0) return Promise.resolve();
    return new Promise((resolve) => this.#idle.push(resolve));
  }
}
