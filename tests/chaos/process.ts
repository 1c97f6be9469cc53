import type { Sidecar } from "../../src/sidecar.ts";
import type { World } from "./world.ts";

/** More readings of the clock than this in one step, and the code is spinning. */
const MAX_READINGS = 100_000;

/** One life of one sidecar. All that reaches it comes through `deliver`, so it can die or freeze. */
export class Process {
  sidecar: Sidecar | null = null;
  alive = true;
  readonly startedAt: number;
  /** The last time at which it was frozen or its store failed it. It may lie ahead. */
  troubledUntil = 0;
  storeAwayUntil = 0;
  onDeath: (() => void)[] = [];
  #frozenUntil = 0;
  #readings = { step: 0, count: 0 };

  constructor(private readonly world: World, readonly name: string, readonly apiKey: string) {
    this.startedAt = world.clock.now;
  }

  readonly now = (): number => {
    const { clock, journal } = this.world;
    if (this.#readings.step !== clock.steps) this.#readings = { step: clock.steps, count: 0 };
    if (++this.#readings.count > MAX_READINGS) {
      const error = new Error(`${this.name} spins without waiting for anything`);
      journal.fail("health", error.stack!);
      throw error;
    }
    return clock.now;
  };

  readonly timer = (delayMs: number, callback: () => void): () => void => {
    let cancelled = false;
    const cancel = this.world.clock.after(
      Math.max(1, delayMs),
      () => this.deliver(() => cancelled || callback()),
    );
    return () => {
      cancelled = true;
      cancel();
    };
  };

  deliver(action: () => unknown): void {
    const { clock, random } = this.world;
    if (!this.alive) return;
    if (clock.now >= this.#frozenUntil) action();
    // What piled up during a freeze comes in no particular order.
    else {clock.after(this.#frozenUntil - clock.now + random.between(0, 2), () =>
        this.deliver(action));}
  }

  trouble(forMs: number): void {
    this.troubledUntil = Math.max(this.troubledUntil, this.world.clock.now + forMs);
  }

  freeze(forMs: number): void {
    this.world.journal.fault("freeze", `${this.name} for ${forMs} ms`);
    this.#frozenUntil = Math.max(this.#frozenUntil, this.world.clock.now + forMs);
    this.trouble(forMs);
  }

  kill(): void {
    if (!this.alive) return;
    this.alive = false;
    this.world.journal.note(`${this.name} is gone`);
    for (const listener of this.onDeath) listener();
  }

  /** Perhaps crashes or freezes here. */
  mayHalt(where: string): void {
    const { scenario, random, journal } = this.world;
    if (!this.alive || !this.world.strikes(scenario.haltRate)) return;
    if (random.chance(0.4)) return this.freeze(random.pick([300, 4500, 7000, 15_000]));
    journal.fault(`crash ${where}`, this.name);
    this.kill();
  }
}
