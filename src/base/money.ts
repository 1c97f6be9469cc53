// Money is whole millionths of a dollar ("micros") inside the sidecar, and decimal text outside.
import { invalid } from "./errors.ts";

const MICROS_IN_DOLLAR = 1_000_000;
export const MICROS_IN_CENT = 10_000;
/** Nine digits of dollars keep every amount, and any likely sum of them, an exact integer. */
const DECIMAL = /^(\d{1,9})(?:\.(\d+))?$/;
const DECIMAL_PLACES = 6;

/** Continues a sentence that begins with the name of a field or a setting. */
export const USD_RULE =
  "must be an amount of dollars such as 12.50: not negative, below a billion, with at most six decimals";

/** Dollars with two to six decimals, such as `0.40` or `0.004`. */
export function toUsd(micros: number): string {
  if (micros === 0) return "0.00";
  if (micros < 0) return `-${toUsd(-micros)}`;
  let fraction = micros % MICROS_IN_DOLLAR;
  const dollars = (micros - fraction) / MICROS_IN_DOLLAR;
  let places = DECIMAL_PLACES;
  for (; places > 2 && fraction % 10 === 0; places--) fraction /= 10;
  return `${dollars}.${String(fraction).padStart(places, "0")}`;
}

/** An amount that a user gave, as text or as a number. Throws a 400 that names `field`. */
export function parseUsd(field: string, given: unknown): number {
  const micros = exactUsd(given);
  if (micros === null) throw invalid(field, `${USD_RULE}.`);
  return micros;
}

/** The amount, or null unless it is a whole number of millionths of a dollar. */
export function exactUsd(given: unknown): number | null {
  const amount = readDecimal(given);
  return amount?.isExact ? amount.micros : null;
}

/** An amount that Sume gave, rounded up to a millionth, or null if the value is not an amount. */
export function readUsd(given: unknown): number | null {
  const amount = readDecimal(given);
  return amount && amount.micros + (amount.isExact ? 0 : 1);
}

export function roundUpToCent(micros: number): number {
  return Math.ceil(micros / MICROS_IN_CENT) * MICROS_IN_CENT;
}

/** For metrics, where a figure need not be exact. */
export function toDollars(micros: number): number {
  return micros / MICROS_IN_DOLLAR;
}

function readDecimal(given: unknown): { micros: number; isExact: boolean } | null {
  // Fifteen digits leave out the noise of binary fractions, as in the sum of 0.1 and 0.2.
  const text = typeof given === "number" ? given.toPrecision(15) : given;
  const match = typeof text === "string" ? DECIMAL.exec(text) : null;
  if (!match) return null;
  const [, dollars, decimals = ""] = match;
  const millionths = decimals.slice(0, DECIMAL_PLACES).padEnd(DECIMAL_PLACES, "0");
  return {
    micros: Number(dollars) * MICROS_IN_DOLLAR + Number(millionths),
    isExact: !/[1-9]/.test(decimals.slice(DECIMAL_PLACES)),
  };
}
