export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** The median of each figure over several rounds. */
export function medians<K extends string>(rounds: Record<K, number>[]): Record<K, number> {
  const names = Object.keys(rounds[0]) as K[];
  const entries = names.map((name) => [name, median(rounds.map((round) => round[name]))]);
  return Object.fromEntries(entries);
}

/** Measures several times, one after another. */
export async function repeat<T>(
  times: number,
  measure: (round: number) => Promise<T>,
): Promise<T[]> {
  const results = [];
  for (let round = 1; round <= times; round++) results.push(await measure(round));
  return results;
}

/** Three significant digits or the whole number, whichever says more; NaN is "not measured". */
export function figure(value: number): string {
  if (Number.isNaN(value)) return "-";
  const digits = value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

export function atLeast(value: number, target: number, unit = ""): string {
  return judged(value, unit, value >= target, `>= ${figure(target)}`);
}

export function atMost(value: number, target: number, unit = ""): string {
  return judged(value, unit, value <= target, `<= ${figure(target)}`);
}

function judged(value: number, unit: string, met: boolean, target: string): string {
  return `${figure(value)}${unit} (${met ? "met" : "MISSED"} ${target}${unit})`;
}

/** Prints a Markdown table whose first row is its head. */
export function printTable(rows: (string | number)[][]): void {
  const cells = rows.map((row) => row.map((c) => typeof c === "number" ? figure(c) : c));
  const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  const lines = cells.toSpliced(1, 0, widths.map((width) => "-".repeat(width))).map((row) =>
    `| ${row.map((cell, i) => i ? cell.padStart(widths[i]) : cell.padEnd(widths[i])).join(" | ")} |`
  );
  console.log(`\n${lines.join("\n")}`);
}

export function progress(label: string, figures: Record<string, number>): void {
  const parts = Object.entries(figures).map(([name, value]) => `${name} ${figure(value)}`);
  console.error(`  ${label}: ${parts.join(", ")}`);
}
