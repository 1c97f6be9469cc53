import type { BudgetList, BudgetRemoval, BudgetView } from "../api/rest/spend_answers.ts";
import { PERIODS } from "../model/calendar.ts";
import { shortTime } from "./describe.ts";
import { badInput, CommandError, EXIT, type ExitCode } from "./exit.ts";
import { NO_TENANT, printTable } from "./money_table.ts";
import { note, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

interface WhichBudget extends RemoteFlags {
  workspace?: boolean;
  default?: boolean;
  tenant?: string;
}

interface Limits {
  hour?: string;
  day?: string;
  month?: string;
}

const HEADING = ["BUDGET", "PERIOD", "LIMIT USD", "USED USD", "LEFT USD", "RESETS", "TENANT"];

export async function listBudgets(flags: RemoteFlags): Promise<ExitCode> {
  const { budgets } = await new Remote(flags).call<BudgetList>("/budgets");
  if (budgets.length > 0) show(budgets, flags);
  else note("No budget is set. To set one: sume-once budget set --workspace --day 50");
  return EXIT.done;
}

export async function setBudget(flags: WhichBudget & Limits): Promise<ExitCode> {
  const path = pathOf(flags);
  if (PERIODS.every((period) => flags[period] === undefined)) {
    throw badInput("Give at least one of --hour, --day and --month.");
  }
  const body = JSON.stringify({ hour_usd: flags.hour, day_usd: flags.day, month_usd: flags.month });
  show([await new Remote(flags).call<BudgetView>(path, { method: "PUT", body })], flags);
  return EXIT.done;
}

export async function removeBudget(flags: WhichBudget): Promise<ExitCode> {
  const answer = await new Remote(flags).call<BudgetRemoval>(pathOf(flags), { method: "DELETE" });
  if (!answer.removed) {
    throw new CommandError(EXIT.failed, "not_found", "There is no such budget.");
  }
  report(flags.json, answer, "The budget is removed.");
  return EXIT.done;
}

function pathOf({ workspace, default: isDefault, tenant }: WhichBudget): string {
  if ([workspace, isDefault, tenant].filter(Boolean).length !== 1) {
    throw badInput("Give one of --workspace, --default and --tenant.");
  }
  if (tenant === "." || tenant === "..") throw badInput("No URL can name a tenant of only dots.");
  if (tenant) return `/budgets/tenants/${encodeURIComponent(tenant)}`;
  return workspace ? "/budgets/workspace" : "/budgets/default";
}

function show(budgets: BudgetView[], { json }: RemoteFlags): void {
  if (json) { for (const budget of budgets) report(json, budget); }
  else printTable(HEADING, budgets.flatMap(rowsOf), true);
}

function rowsOf(view: BudgetView): string[][] {
  // The default budget has no use to show until a tenant has spent.
  if (view.use.length === 0) {
    return PERIODS.flatMap((period) => {
      const limit = view[`${period}_usd`];
      return limit === null ? [] : [[view.budget, period, limit, "-", "-", "-", "(each)"]];
    });
  }
  return view.use.map((use) => [
    use.budget,
    use.period,
    use.limit_usd,
    use.spend_usd,
    use.left_usd,
    use.resets_at === null ? "-" : shortTime(use.resets_at),
    use.budget === "workspace" ? "(all)" : use.tenant ?? NO_TENANT,
  ]);
}
