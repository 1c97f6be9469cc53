import { Clock } from "./clock.ts";
import { Rows } from "./disk.ts";
import { Journal } from "./journal.ts";
import { Random } from "./random.ts";
import { pickScenario, type Scenario } from "./scenario.ts";

/** What all parts of one run share. */
export class World {
  readonly clock = new Clock();
  readonly journal = new Journal(this.clock);
  readonly random: Random;
  readonly scenario: Scenario;
  /** A copy of what is in the KV at this moment. */
  readonly stored = new Rows();
  /** Faults happen only while this is true. */
  stormy = true;
  /** Every commit that has been set off will have landed or failed by this time. */
  commitsLandBy = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.scenario = pickScenario(this.random);
  }

  strikes(rate: number): boolean {
    return this.stormy && this.random.chance(rate);
  }
}
