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

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en-US")} ${noun}${n === 1 ? "" : "s"}`;
}
