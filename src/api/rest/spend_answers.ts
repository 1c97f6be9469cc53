// The shapes of the answers about money.
import * as v from "valibot";
import { BUDGET_KINDS } from "../../model/budget.ts";
import { PERIODS } from "../../model/calendar.ts";
import { about, named } from "../schemas.ts";

const usd = (text: string): v.GenericSchema<string> => about(v.string(), `Dollars. ${text}`);
const count = (text: string): v.GenericSchema<number> => about(v.number(), text);
const Tenant = v.nullable(v.string());

export const SpendRow = named(
  "SpendRow",
  v.object({
    tenant: about(v.optional(Tenant), "If grouped by it. Null stands for the submits with none."),
    day: about(v.optional(v.string()), "If grouped by it, such as 2027-01-31."),
    month: about(v.optional(v.string()), "If grouped by it, such as 2027-01."),
    jobs: count("How many jobs exist or may exist."),
    charged_usd: usd("What Sume has finally charged."),
    held_usd: usd("What Sume holds, and what is reserved for jobs that may exist."),
    refunded_usd: usd("What came back from failed and canceled jobs."),
    unpriced: count("How many of the jobs have no known amount."),
  }),
);
export type SpendRow = v.InferOutput<typeof SpendRow>;

export const SpendReport = named(
  "SpendReport",
  v.object({
    time_zone: about(v.string(), "Where days and months begin."),
    rows: v.array(SpendRow),
  }),
);
export type SpendReport = v.InferOutput<typeof SpendReport>;

export const BudgetUse = named(
  "BudgetUse",
  v.object({
    budget: v.picklist(BUDGET_KINDS),
    tenant: about(Tenant, "Whose use it is. Null for the workspace, and for submits with none."),
    period: v.picklist(PERIODS),
    limit_usd: usd("The limit."),
    spend_usd: usd("Charged, held and reserved together."),
    left_usd: usd("What may still be spent."),
    unpriced: count("How many jobs have no known amount. Room is kept for each."),
    resets_at: about(v.nullable(v.string()), "When the period ends."),
  }),
);
export type BudgetUse = v.InferOutput<typeof BudgetUse>;

export const BudgetView = named(
  "Budget",
  v.object({
    budget: v.picklist(BUDGET_KINDS),
    tenant: about(Tenant, "The tenant, for a tenant's own budget."),
    hour_usd: v.nullable(usd("The limit for an hour.")),
    day_usd: v.nullable(usd("The limit for a day.")),
    month_usd: v.nullable(usd("The limit for a month.")),
    use: about(
      v.array(BudgetUse),
      "One entry for each limit. The default budget has them for each tenant that spent this month.",
    ),
  }),
);
export type BudgetView = v.InferOutput<typeof BudgetView>;

export const BudgetList = named(
  "BudgetList",
  v.object({ time_zone: v.string(), budgets: v.array(BudgetView) }),
);
export type BudgetList = v.InferOutput<typeof BudgetList>;

export const BudgetRemoval = v.object({
  removed: about(v.boolean(), "False if there was no such budget."),
});
export type BudgetRemoval = v.InferOutput<typeof BudgetRemoval>;

export const BudgetEvent = named(
  "BudgetEvent",
  v.object({
    event: v.picklist(["budget.warning", "budget.exhausted", "budget.exceeded"]),
    budget: v.object({
      ...BudgetUse.entries,
      requested_usd: v.optional(usd("The price of the submit that found no room.")),
    }),
  }),
);
