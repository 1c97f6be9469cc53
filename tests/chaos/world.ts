import { StoreView } from "./adapter.ts";
import { Clock } from "./clock.ts";
import { Journal } from "./journal.ts";
import { Random } from "./random.ts";
import type { Limits } from "./record.ts";
import { pickScenario, type Scenario } from "./scenario.ts";

/** What all parts of one run share. */
export class World {
  readonly clock = new Clock();
  readonly journal = new Journal(this.clock);
  readonly random: Random;
  readonly scenario: Scenario;
  readonly stored = new StoreView();
  /** How many commits the store has taken. Many can fall in one millisecond. */
  commits = 0;
  /** What people have ordered, as it stood before the commit that is being judged. */
  rules = { budgets: new Map<string, Limits>(), isPaused: false };
  /** When the faults stopped. */
  calmSince = Infinity;
  /** Every commit that has been set off will have landed or failed by this time. */
  commitsLandBy = 0;
  /** When the store was last put back to an old copy. */
  restoredAt = 0;
  /** The furthest that any machine's clock has been behind, and ahead. */
  #clockErrors = { behindMs: 0, aheadMs: 0 };

  constructor(seed: number) {
    this.random = new Random(seed);
    this.scenario = pickScenario(this.random);
  }

  get clockBehindMs(): number {
    return this.#clockErrors.behindMs;
  }

  /** How far two readings of clocks at one moment can have differed. */
  get clockSpreadMs(): number {
    return this.#clockErrors.behindMs + this.#clockErrors.aheadMs;
  }

  /** Notes that a machine's clock is this far ahead of the true time, which is Sume's. */
  clockIsOff(offsetMs: number): void {
    const { behindMs, aheadMs } = this.#clockErrors;
    this.#clockErrors = {
      behindMs: Math.max(behindMs, -offsetMs),
      aheadMs: Math.max(aheadMs, offsetMs),
    };
  }

  readRules(): void {
    const { budgets, pauses } = this.stored;
    this.rules = { budgets, isPaused: pauses.some(({ scope }) => scope === "manual") };
  }

  strikes(rate: number): boolean {
    return this.calmSince === Infinity && this.random.chance(rate);
  }
}
