import * as v from "valibot";
import type { BudgetName, BudgetState } from "../../app.ts";
import { toUsd } from "../../base/money.ts";
import { standingView } from "../../model/budget.ts";
import { type Route, route } from "../route.ts";
import { about, type Fields, fields, named, Text } from "../schemas.ts";
import { BudgetList, BudgetRemoval, BudgetView } from "./spend_answers.ts";

const Usd = v.nullish(v.union([v.string(), v.number()], "must be an amount such as 12.50"));

const Limits = named(
  "BudgetRequest",
  fields({
    hour_usd: about(Usd, "The most dollars in one hour of the clock."),
    day_usd: about(Usd, "The most dollars in one calendar day."),
    month_usd: about(Usd, "The most dollars in one calendar month."),
  }),
);

const TenantParam = fields({
  tenant: v.pipe(about(Text, "The tenant, percent-encoded."), v.examples(["acme"])),
});

/** One of the three kinds of budget, as its routes name it. */
interface Target {
  path: string;
  id: string;
  what: string;
  params?: Fields;
  name(params: Record<string, unknown>): BudgetName;
}

const TARGETS: Target[] = [
  {
    path: "/budgets/workspace",
    id: "WorkspaceBudget",
    what: "the budget for everything together",
    name: () => "workspace",
  },
  {
    path: "/budgets/default",
    id: "DefaultBudget",
    what: "the budget for each tenant that has none of its own",
    name: () => "default",
  },
  {
    path: "/budgets/tenants/:tenant",
    id: "TenantBudget",
    what: "a tenant's own budget",
    params: TenantParam,
    name: ({ tenant }) => ({ tenant: String(tenant) }),
  },
];

export function budgetRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/budgets",
      id: "listBudgets",
      summary: "Show the budgets, with their use and reset times",
      needs: "read",
      answer: BudgetList,
      handle: async ({ app: { spending } }) => ({
        time_zone: spending.timeZone,
        budgets: (await spending.budgets()).map(budgetView),
      }),
    }),
    ...TARGETS.flatMap(({ path, id, what, params, name }) => [
      route({
        method: "PUT",
        path,
        id: `set${id}`,
        summary: `Set ${what}`,
        description: "It replaces the whole budget, and counts what was spent before it was set.",
        needs: "manage",
        params,
        body: Limits,
        example: { day_usd: "25.00" },
        answer: BudgetView,
        handle: async ({ app, params, body }) =>
          budgetView(await app.controls.setBudget(name(params), body)),
      }),
      route({
        method: "DELETE",
        path,
        id: `remove${id}`,
        summary: `Remove ${what}`,
        needs: "manage",
        params,
        answer: BudgetRemoval,
        handle: async ({ app, params }) => ({
          removed: await app.controls.removeBudget(name(params)),
        }),
      }),
    ]),
  ];
}

function budgetView({ kind, tenant, limits, standings }: BudgetState): BudgetView {
  const usd = (micros?: number): string | null => micros === undefined ? null : toUsd(micros);
  return {
    budget: kind,
    tenant: tenant ?? null,
    hour_usd: usd(limits.hour),
    day_usd: usd(limits.day),
    month_usd: usd(limits.month),
    use: standings.map(standingView),
  };
}
