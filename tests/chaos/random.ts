/** Seeded randomness (mulberry32). */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed ^ (seed >>> 15), 0x9e3779b1);
  }

  readonly next = (): number => {
    let t = this.#state = (this.#state + 0x6d2b79f5) | 0;
    t = Math.imul(t ^ (t >>> 15), t | 1);
    t ^= t + Math.imul(t ^ (t >>> 7), t | 61);
    return ((t ^ (t >>> 14)) >>> 0) / 2 ** 32;
  };

  /** Both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  /** From 0 to `most`, with each order of magnitude as likely as the next. */
  spread(most: number): number {
    return Math.floor((most + 1) ** this.next()) - 1;
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<const T>(choices: readonly T[]): T {
    return choices[Math.floor(this.next() * choices.length)];
  }

  /** Each choice with an even chance. Runs that lack some faults get deeper into the others. */
  some<const T>(choices: readonly T[]): T[] {
    return choices.filter(() => this.chance(0.5));
  }
}
