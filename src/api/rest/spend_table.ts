// A report of spend as a table, for the CSV of the route and for the command.
import { csvHeader, csvRows } from "../../base/csv.ts";
import type { Grouping } from "../../model/spend_report.ts";
import type { SpendRow } from "./spend_answers.ts";

export function spendColumns(by: Grouping[]): (keyof SpendRow)[] {
  return [...by, "jobs", "charged_usd", "held_usd", "refunded_usd", "unpriced"];
}

export function spendCsv(rows: SpendRow[], by: Grouping[]): string {
  const columns = spendColumns(by);
  return csvHeader(columns) + csvRows(rows.map((row) => columns.map((name) => row[name])));
}
