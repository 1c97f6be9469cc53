// What a report of spend is asked for, and what it gives.
import { invalid } from "../base/errors.ts";
import { readDate } from "./calendar.ts";
import type { Sums } from "./sums.ts";

export const GROUPINGS = ["tenant", "day", "month"] as const;
export type Grouping = typeof GROUPINGS[number];

export interface ReportQuery {
  /** With none, the report is one row. */
  by: readonly Grouping[];
  /** Dates in the operator's time zone. Both are included, and either may be left open. */
  from?: string;
  to?: string;
  tenant?: string;
}

/** The sums of one group. Only the members that the query groups by tell the groups apart. */
export interface ReportRow {
  tenant: string | null;
  day: string;
  month: string;
  sums: Sums;
}

/** The groupings in a text such as `tenant,day`. */
export function readGroupings(text: string | undefined): Grouping[] {
  const names = text?.split(",").map((name) => name.trim()) ?? [];
  return [...new Set(names)].map((name) => {
    const grouping = GROUPINGS.find((grouping) => grouping === name);
    if (grouping) return grouping;
    throw invalid("by", `must be any of ${GROUPINGS.join(", ")}, with commas between them.`);
  });
}

/** The first and the last day of a report, with both ends filled in. Throws a 400 if it is no range. */
export function readRange(given: Pick<ReportQuery, "from" | "to">): { from: string; to: string } {
  const from = readDate("from", given.from ?? "0000-01-01");
  const to = readDate("to", given.to ?? "9999-12-31");
  if (from > to) throw invalid("from", "must not be later than to.");
  return { from, to };
}
