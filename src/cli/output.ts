import { printable } from "../base/text.ts";

/** A line for a person, on stderr. */
export function note(line: string): void {
  console.error("%s", printable(line));
}

/** A line of the result, on stdout. */
export function print(line: string): void {
  console.log("%s", printable(line));
}

/** Prints `value` with --json, and `lines` without. */
export function report(json: boolean | undefined, value: unknown, ...lines: string[]): void {
  for (const line of json ? [JSON.stringify(value)] : lines) print(line);
}

/** Such as "3 handed over, 1 known". Counts of zero are left out, apart from `always`. */
export function describeCounts(
  counts: Record<string, number | undefined>,
  always?: string,
): string {
  return Object.entries(counts)
    .filter(([name, n]) => n || name === always)
    .map(([name, n = 0]) => `${n.toLocaleString("en-US")} ${name.replaceAll("_", " ")}`)
    .join(", ");
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en-US")} ${noun}${n === 1 ? "" : "s"}`;
}
