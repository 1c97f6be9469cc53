import { print } from "./output.ts";

/** Stands for the submits that have no tenant. */
export const NO_TENANT = "(none)";

/**
 * Prints rows under a heading, with figures aligned on the right. A tenant must stand in the last
 * column, which is not padded, since a name can be long and in any script.
 */
export function printTable(heading: string[], rows: string[][], hasTenant: boolean): void {
  const lines = [heading, ...rows];
  const widths = heading.map((_, column) =>
    hasTenant && column === heading.length - 1
      ? 0
      : lines.reduce((width, cells) => Math.max(width, cells[column].length), 0)
  );
  for (const cells of lines) {
    print(cells.map((cell, column) => cell.padStart(widths[column])).join("  ").trimEnd());
  }
}
