/** A fixed amount, such as bytes in memory or tasks at once, handed out first come, first served. */
export class Semaphore {
  #used = 0;
  #waiting: { amount: number; grant: () => void }[] = [];

  constructor(private readonly total: number) {}

  tryTake(amount: number): boolean {
    if (this.#waiting.length > 0 || !this.#fits(amount)) return false;
    this.#used += amount;
    return true;
  }

  take(amount: number): Promise<void> {
    if (this.tryTake(amount)) return Promise.resolve();
    return new Promise((grant) => this.#waiting.push({ amount, grant }));
  }

  give(amount: number): void {
    this.#used -= amount;
    while (this.#waiting.length > 0 && this.#fits(this.#waiting[0].amount)) {
      const next = this.#waiting.shift()!;
      this.#used += next.amount;
      next.grant();
    }
  }

  async spend<T>(amount: number, work: () => Promise<T>): Promise<T> {
    await this.take(amount);
    try {
      return await work();
    } finally {
      this.give(amount);
    }
  }

  /** An amount above the total goes alone, or it would never go. */
  #fits(amount: number): boolean {
    return this.#used === 0 || this.#used + amount <= this.total;
  }
}
