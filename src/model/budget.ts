import { toUsd } from "../base/money.ts";
import { isoTime } from "../base/text.ts";
import type { Account } from "./account.ts";
import type { Period } from "./calendar.ts";
import type { Sums } from "./sums.ts";

export const BUDGET_KINDS = ["workspace", "default", "tenant"] as const;
export type BudgetKind = typeof BUDGET_KINDS[number];

/** Part of the stored format. */
export interface Budget {
  /** The tenant whose own budget it is. */
  tenant?: string;
  /** Millionths of a dollar. */
  limits: Partial<Record<Period, number>>;
}

/** One period's limit in one budget, as it applies to one account. */
export interface Limit {
  budget: BudgetKind;
  account: Account;
  period: Period;
  micros: number;
}

/** How one limit stands in one period. */
export interface Standing extends Pick<Sums, "used" | "unpriced"> {
  limit: Limit;
  /** Whose spend it is. It is null for the workspace, and for the submits with no tenant. */
  tenant: string | null;
  /** Such as `2027-01-02` for a day. */
  periodName: string;
  /** When the period ends. It is null if the period is not the present one. */
  resetsAt: number | null;
}

/** The members that refusals, events and `GET /budgets` share. */
export interface StandingView {
  budget: BudgetKind;
  tenant: string | null;
  period: Period;
  limit_usd: string;
  spend_usd: string;
  left_usd: string;
  unpriced: number;
  resets_at: string | null;
}

export function standingView({ limit, tenant, used, unpriced, resetsAt }: Standing): StandingView {
  return {
    budget: limit.budget,
    tenant,
    period: limit.period,
    limit_usd: toUsd(limit.micros),
    spend_usd: toUsd(used),
    left_usd: toUsd(Math.max(limit.micros - used, 0)),
    unpriced,
    resets_at: resetsAt === null ? null : isoTime(resetsAt),
  };
}
