import { invalid } from "../base/errors.ts";
import { type Account, accountOf, WORKSPACE } from "../model/account.ts";
import { periodOf } from "../model/calendar.ts";
import { readRange, type ReportQuery, type ReportRow } from "../model/spend_report.ts";
import { addSums, noSums } from "../model/sums.ts";
import type { Ledger } from "./ledger.ts";

/** A report is built in memory. This is 1,000 tenants by day for half a year. */
const MAX_ROWS = 200_000;

/** What was spent, in the order of the groupings. It reads totals, and never a submit. */
export async function report(ledger: Ledger, query: ReportQuery): Promise<ReportRow[]> {
  const { by, tenant } = query;
  const { from, to } = readRange(query);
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
