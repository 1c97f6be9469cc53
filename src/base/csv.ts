// Every CSV file that sume-once writes is written here. People open these files in a spreadsheet,
// and the cells hold other people's text.
import { stringify } from "csv-stringify/sync";

export const CSV_TYPE = "text/csv; charset=utf-8";

/** Null and undefined are empty cells. */
export type Cell = string | number | null | undefined;

/** A file's first line. Its byte order mark is what tells Excel that the file is UTF-8. */
export function csvHeader(names: readonly string[], delimiter?: string): string {
  return `\ufeff${csvRows([names], delimiter)}`;
}

/** Whole lines. Text that a spreadsheet would run as a formula gets an apostrophe in front. */
export function csvRows(rows: readonly (readonly Cell[])[], delimiter = ","): string {
  return stringify(rows as Cell[][], {
    delimiter,
    record_delimiter: "windows",
    escape_formulas: true,
    // Spreadsheets split on any of these, and some trim a cell before they look for a formula.
    quoted_match: /[,;\t\r\n]|^\s/,
  });
}
