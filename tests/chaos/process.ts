import type { Sidecar } from "../../src/sidecar.ts";
import type { World } from "./world.ts";

/** More readings of the clock than this in one step, and the code is spinning. */
const MAX_READINGS = 100_000;

/** A sidecar that is in good health learns within this time what a peer has stored. */
export const LEARN_MS = 1000;
/** After trouble, a sidecar's next try at the store comes within this time. */
export const RECOVER_MS = 1000;
/** A dead sidecar's peers take its work over within this time. */
export const TAKE_OVER_MS = 15_000;

/** A host, on which one sidecar after another runs. */
export interface Machine {
  name: string;
  /** How far its clock is ahead of the true time. */
  offsetMs: number;
}

/** What may differ from one sidecar to the next on the same store. */
export interface ProcessSettings {
  apiKey: string;
  events: boolean;
  webhooks: boolean;
  keyWindowMs: number;
  sendTimeoutMs: number;
  unpricedUsd: number | undefined;
}

/** One life of one sidecar. All that reaches it comes through `deliver`, so it can die or freeze. */
export class Process {
  sidecar: Sidecar | null = null;
  diedAt = Infinity;
  readonly startedAt: number;
  /** The last time at which it was frozen or its store failed it. It may lie ahead. */
  troubledUntil = 0;
  storeAwayUntil = 0;
  /** Lifts of the manual pause that it was asked for and has not confirmed. It obeys them at once. */
  unconfirmedLifts = 0;
  onDeath: (() => void)[] = [];
  readonly onFreeze: ((forMs: number) => void)[] = [];
  #frozenUntil = 0;
  #readings = { step: 0, count: 0 };

  constructor(
    private readonly world: World,
    readonly name: string,
    readonly machine: Machine,
    readonly settings: ProcessSettings,
  ) {
    this.startedAt = world.clock.now;
  }

  get alive(): boolean {
    return this.diedAt === Infinity;
  }

  /** When it must know of something that a peer stored at `storedAt`. */
  learnsBy(storedAt: number): number {
    return Math.max(storedAt, this.troubledUntil + RECOVER_MS) + LEARN_MS;
  }

  readonly now = (): number => this.startedAt + this.monotonic() + this.machine.offsetMs;

  readonly monotonic = (): number => {
    const { clock, journal } = this.world;
    if (this.#readings.step !== clock.steps) this.#readings = { step: clock.steps, count: 0 };
    if (++this.#readings.count > MAX_READINGS) {
      const error = new Error(`${this.name} spins without waiting for anything`);
      journal.fail("health", error.stack!);
      throw error;
    }
    return clock.now - this.startedAt;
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
    for (const listener of this.onFreeze) listener(forMs);
  }

  kill(): void {
    if (!this.alive) return;
    this.diedAt = this.world.clock.now;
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
