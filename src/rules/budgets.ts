import { Registry } from "../store/registry.ts";
import type { Budget, BudgetKind, Limit } from "../model/budget.ts";
import type { Store } from "../store/store.ts";
import { type Account, WORKSPACE } from "../model/account.ts";
import { PERIODS } from "../model/calendar.ts";

/** An account's own budget, or the one for each tenant that has none. */
export type BudgetId = Account | typeof DEFAULT;
export const DEFAULT = "default";

export function kindOf(id: BudgetId): BudgetKind {
  return id === WORKSPACE || id === DEFAULT ? id : "tenant";
}

/** The budgets that are set, and which of them apply to whom. */
export class Budgets {
  private constructor(private readonly registry: Registry<Budget>) {}

  static async open(store: Store): Promise<Budgets> {
    const registry = await Registry.open<Budget>(store, "budgets");
    // Until a budget covers it, spend is journalled, and a commit's check does not see the journal.
    if (registry.size > 0) store.totals.requireFold();
    registry.onChange(() => store.totals.requireFold());
    return new Budgets(registry);
  }

  get size(): number {
    return this.registry.size;
  }

  get(id: BudgetId): Budget | undefined {
    return this.registry.get(id);
  }

  entries(): [BudgetId, Budget][] {
    return this.registry.entries() as [BudgetId, Budget][];
  }

  /** The accounts that have a budget of their own. */
  accounts(): Account[] {
    return this.entries().flatMap(([id]) => id === DEFAULT ? [] : id);
  }

  onChange(listener: (id: BudgetId) => void): void {
    this.registry.onChange((id) => listener(id as BudgetId));
  }

  /** Sets a budget, or with null removes it. When this resolves, it binds on every replica. */
  async put(id: BudgetId, budget: Budget | null): Promise<void> {
    await (budget ? this.registry.set(id, budget) : this.registry.delete(id));
  }

  /** The limits of the one budget that covers an account. */
  limitsOf(account: Account): Limit[] {
    const id = account === WORKSPACE || this.get(account) ? account : DEFAULT;
    const limits = this.get(id)?.limits;
    if (!limits) return [];
    return PERIODS.flatMap((period) => {
      const micros = limits[period];
      return micros === undefined ? [] : { budget: kindOf(id), account, period, micros };
    });
  }

  /** Every limit that a tenant's submit must fit: its own and the workspace's. */
  limitsOver(account: Account): Limit[] {
    return [...this.limitsOf(account), ...this.limitsOf(WORKSPACE)];
  }
}
