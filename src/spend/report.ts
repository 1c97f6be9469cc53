import { invalid, refuse } from "../base/errors.ts";
import { type Account, accountOf, WORKSPACE } from "../model/account.ts";
import { periodOf, readDate } from "../model/calendar.ts";
import { addSums, type Ledger, noSums, type Sums } from "./ledger.ts";

export const GROUPINGS = ["tenant", "day", "month"] as const;
export type Grouping = typeof GROUPINGS[number];

export interface ReportQuery {
  /** With none, the report is one row. */
  by: readonly Grouping[];
  /** Dates in the operator's time zone. Both are included, and either may be left open. */
  from?: string;
  to?: string;
  tenant?: string;
  /** The caller may see no other tenant's spend. */
  onlyTenant?: string;
}

/** The sums of one group. Only the members that the query groups by tell the groups apart. */
export interface ReportRow {
  tenant: string | null;
  day: string;
  month: string;
  sums: Sums;
}

/** A report is built in memory. This is 1,000 tenants by day for half a year. */
const MAX_ROWS = 200_000;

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

/** What was spent, in the order of the groupings. It reads totals, and never a submit. */
export async function report(ledger: Ledger, query: ReportQuery): Promise<ReportRow[]> {
  const { by, onlyTenant, tenant = onlyTenant } = query;
  const { from, to } = readRange(query);
  if (onlyTenant !== undefined && accountOf(tenant) !== accountOf(onlyTenant)) {
    throw refuse("forbidden", "This token may read only its own tenant's spend.");
  }
  let only: Account | undefined;
  if (tenant !== undefined) only = accountOf(tenant);
  else if (!by.includes("tenant")) only = WORKSPACE;

  const groups = new Map<string, ReportRow>();
  const months = ledger.days(periodOf(from, "month"), periodOf(to, "month"), only);
  for await (const { account, month, days } of months) {
    if (account === WORKSPACE && only !== WORKSPACE) continue;
    const name = await ledger.tenantOf(account);
    for (const [dayOfMonth, sums] of days) {
      const day = `${month}-${dayOfMonth}`;
      if (day < from || day > to) continue;
      const row = { tenant: name, day, month, sums };
      // NUL sorts first, so the names sort as the groups should.
      const groupName = by.map((grouping) => row[grouping] ?? "").join("\0");
      const group = groups.get(groupName);
      if (group) addSums(group.sums, sums);
      else groups.set(groupName, row);
    }
    if (groups.size > MAX_ROWS) {
      throw invalid("by", `gives more than ${MAX_ROWS} rows. Ask for fewer days or one tenant.`);
    }
  }
  if (by.length === 0 && groups.size === 0) {
    return [{ tenant: null, day: from, month: periodOf(from, "month"), sums: noSums() }];
  }
  return [...groups].sort(([a], [b]) => a < b ? -1 : 1).map(([, row]) => row);
}
