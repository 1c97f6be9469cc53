/** What a terminal would obey, or would use to reorder a line. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Writes controls as `\uXXXX`, which leaves one-line JSON with the same value. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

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
