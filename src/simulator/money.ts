const MICROS_PER_USD = 1_000_000;
const MICROS_PER_CENT = 10_000;

export function toMicros(usd: number): number {
  return Math.round(usd * MICROS_PER_USD);
}

/** Rounds to a millionth of a dollar, so that three prices of 0.4 fit a balance of 1.2. */
export function roundUsd(usd: number): number {
  return toMicros(usd) / MICROS_PER_USD;
}

/** Rounds up, as Sume does. */
export function toCents(usd: number): number {
  return Math.ceil(toMicros(usd) / MICROS_PER_CENT);
}

/** Two decimals, or as many more as the amount needs. */
export function usdText(usd: number): string {
  return usd.toFixed(6).replace(/0{1,4}$/, "");
}

/** An amount in the two forms in which Sume gives a price. */
export function priceView(usd: number): { usd: string; usd_micros: number } {
  return { usd: usdText(usd), usd_micros: toMicros(usd) };
}
