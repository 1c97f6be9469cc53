/** What some charges add up to. Amounts are millionths of a dollar. */
export interface Sums {
  jobs: number;
  /** Charged, held and possible together: what counts against a budget. */
  used: number;
  /** The part of `used` that is held or possible. */
  held: number;
  refunded: number;
  /** How many entries have no amount and may have cost something. */
  unpriced: number;
  /** How many entries have no amount and were refunded. */
  unpricedRefunds: number;
}

export function noSums(): Sums {
  return { jobs: 0, used: 0, held: 0, refunded: 0, unpriced: 0, unpricedRefunds: 0 };
}

export const SUM_NAMES = Object.keys(noSums()) as (keyof Sums)[];

export function addSums(total: Sums, more: Sums): Sums {
  for (const name of SUM_NAMES) total[name] += more[name];
  return total;
}

/** What Sume has finally charged. */
export function chargedIn({ used, held }: Sums): number {
  return used - held;
}

/** How many entries have no amount, refunded or not. */
export function unpricedIn({ unpriced, unpricedRefunds }: Sums): number {
  return unpriced + unpricedRefunds;
}
