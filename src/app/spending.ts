import { refuse } from "../base/errors.ts";
import { accountOf } from "../model/account.ts";
import type { Standing } from "../model/budget.ts";
import { periodOf } from "../model/calendar.ts";
import { type Caller, may } from "../model/permissions.ts";
import { readRange, type ReportQuery, type ReportRow } from "../model/spend_report.ts";
import { BudgetService, type BudgetState } from "../spend/budget_service.ts";
import { report } from "../spend/report.ts";
import type { Core } from "./core.ts";

/** What one caller may know of money. */
export interface Spending {
  /** Where days and months begin. */
  timeZone: string;
  /** Such as `2027-01-31`. */
  today(): string;
  report(query: ReportQuery): Promise<ReportRow[]>;
  /** Every budget with its use, or for a tenant's token just the one that covers it. */
  budgets(): Promise<BudgetState[]>;
  /** The limits over the caller's submits, and what the tightest leaves: null if there is none. */
  allowance(): Promise<{ leftMicros: number | null; standings: Standing[] }>;
}

export function spendingFor({ runtime, spend }: Core, caller: Caller): Spending {
  const budgets = new BudgetService(spend);
  return {
    timeZone: spend.calendar.timeZone,
    today: () => periodOf(spend.calendar.hourOf(runtime.now()), "day"),
    async report({ tenant = caller.tenant, ...query }): Promise<ReportRow[]> {
      const range = readRange(query);
      if (accountOf(tenant) !== accountOf(caller.tenant ?? tenant)) {
        throw refuse("forbidden", "This token may read only its own tenant's spend.");
      }
      return await report(spend.ledger, { ...query, ...range, tenant });
    },
    budgets: () => budgets.list(caller.tenant),
    // The workspace's use is that of all tenants together, and what it leaves would show that too.
    allowance: () =>
      budgets.allowance(caller.tenant, { withWorkspace: may(caller, "read_workspace") }),
  };
}
