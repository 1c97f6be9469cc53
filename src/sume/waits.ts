/** The longest that any one answer can make sends wait. */
export const MAX_WAIT_MS = 3_600_000;

const FIRST_BACK_OFF_MS = 250;
const MAX_BACK_OFF_MS = 30_000;
/** The three forms of RFC 9110 §5.6.7. `Date.parse` alone would take "-5" for a day in 2001. */
const HTTP_DATE = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? .+ \d\d:\d\d:\d\d (GMT|\d{4})$/;

/** The wait after `failures` failures in a row: between half of and all of a doubling ceiling. */
export function backOffMs(failures: number, random: number, maxMs = MAX_BACK_OFF_MS): number {
  const ceiling = Math.min(FIRST_BACK_OFF_MS * 2 ** (failures - 1), maxMs);
  return Math.ceil(ceiling * (1 + random) / 2);
}

/** The longer of the two waits that an answer can ask for, or null if neither makes sense. */
export function askedWaitMs(header: string | null, seconds: unknown, now: number): number | null {
  const waits = [secondsToMs(header), secondsToMs(seconds)];
  if (header !== null && HTTP_DATE.test(header)) {
    waits.push(Date.parse(header.endsWith("GMT") ? header : `${header} GMT`) - now);
  }
  const longest = Math.max(...waits.filter((ms) => ms > 0));
  return longest > 0 ? Math.min(Math.ceil(longest), MAX_WAIT_MS) : null;
}

/** NaN unless the value is a number, or a decimal one in a string. */
export function secondsToMs(value: unknown): number {
  const usable = typeof value === "number" ||
    (typeof value === "string" && /^\d+(\.\d+)?$/.test(value));
  return usable ? Number(value) * 1000 : NaN;
}
