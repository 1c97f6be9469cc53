import { invalid } from "../base/errors.ts";
import { normaliseId } from "../base/ids.ts";
import { LIMITS } from "../base/limits.ts";
import { accountOf, WORKSPACE } from "../model/account.ts";
import type { Budget, BudgetKind, Standing } from "../model/budget.ts";
import { type BudgetId, DEFAULT, kindOf } from "../rules/budgets.ts";
import { type Period, PERIODS } from "../model/calendar.ts";
import { parseUsd } from "../base/money.ts";
import type { Spend } from "./spend.ts";

/** Which budget is meant. */
export type BudgetName = typeof WORKSPACE | typeof DEFAULT | { tenant: string };

/** A budget, and how it stands for each account that it covers. */
export interface BudgetState extends Budget {
  kind: BudgetKind;
  standings: Standing[];
}

/** Amounts of dollars as a user gave them. Null counts as left out. */
export type GivenLimits = Partial<Record<`${Period}_usd`, unknown>>;

/** Sets, removes and shows budgets, for every front end. */
export class BudgetService {
  constructor(private readonly spend: Pick<Spend, "budgets" | "standings">) {}

  /** Replaces the whole budget. When this resolves, it binds on every replica. */
  async set(name: BudgetName, given: GivenLimits): Promise<BudgetState> {
    const id = idOf(name);
    const budget: Budget = { limits: {} };
    if (typeof name === "object") budget.tenant = normaliseId(name.tenant);
    for (const period of PERIODS) {
      const usd = given[`${period}_usd`] ?? null;
      if (usd !== null) budget.limits[period] = parseUsd(`${period}_usd`, usd);
    }
    if (Object.keys(budget.limits).length === 0) {
      throw invalid(
        "request",
        "must give hour_usd, day_usd or month_usd. DELETE removes a budget.",
      );
    }
    await this.spend.budgets.put(id, budget);
    const { standings } = this.spend;
    const found = await (id === DEFAULT ? standings.all() : standings.of(id));
    return { ...budget, kind: kindOf(id), standings: byBudget(found).get(id) ?? [] };
  }

  /** The budget as it was set, without its use. */
  get(name: BudgetName): Budget | undefined {
    return this.spend.budgets.get(typeof name === "string" ? name : accountOf(name.tenant));
  }

  /** Resolves with whether there was such a budget. */
  async remove(name: BudgetName): Promise<boolean> {
    const id = idOf(name);
    const existed = this.spend.budgets.get(id) !== undefined;
    await this.spend.budgets.put(id, null);
    return existed;
  }

  /** Every budget, or just the one that covers `tenant`, with its use alone. */
  async list(tenant?: string): Promise<BudgetState[]> {
    const { budgets, standings } = this.spend;
    const found = byBudget(
      await (tenant === undefined ? standings.all() : standings.of(accountOf(tenant))),
    );
    const rank = (id: BudgetId): number => id === WORKSPACE ? 0 : id === DEFAULT ? 1 : 2;
    return budgets.entries()
      .filter(([id]) => tenant === undefined || found.has(id))
      .sort(([a], [b]) => rank(a) - rank(b) || (a < b ? -1 : 1))
      .map(([id, budget]) => ({ ...budget, kind: kindOf(id), standings: found.get(id) ?? [] }));
  }

  /** The limits over a tenant's submits, and what the tightest leaves: null if there is none. */
  async allowance(
    tenant: string | undefined,
    { withWorkspace }: { withWorkspace: boolean },
  ): Promise<{ leftMicros: number | null; standings: Standing[] }> {
    const standings = (await this.spend.standings.over(accountOf(tenant)))
      .filter(({ limit }) => withWorkspace || limit.budget !== WORKSPACE);
    const left = standings.map(({ limit, used }) => Math.max(limit.micros - used, 0));
    return { leftMicros: left.length === 0 ? null : Math.min(...left), standings };
  }
}

function idOf(name: BudgetName): BudgetId {
  if (typeof name === "string") return name;
  if (normaliseId(name.tenant) === "" || name.tenant.length > LIMITS.idChars) {
    throw invalid("tenant", `must have 1 to ${LIMITS.idChars} characters.`);
  }
  return accountOf(name.tenant);
}

function byBudget(standings: Standing[]): Map<BudgetId, Standing[]> {
  return Map.groupBy(standings, ({ limit }) => limit.budget === DEFAULT ? DEFAULT : limit.account);
}
