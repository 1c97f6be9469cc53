import type { Context } from "../base/context.ts";
import { draining } from "../base/errors.ts";
import { Registry, SPREAD_MS } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type Account, WORKSPACE } from "../model/account.ts";
import { type Period, PERIODS } from "../model/calendar.ts";

/** An account's own budget, or the one for each tenant that has none. */
export type BudgetId = Account | typeof DEFAULT;
export const DEFAULT = "default";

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

export function kindOf(id: BudgetId): BudgetKind {
  return id === WORKSPACE || id === DEFAULT ? id : "tenant";
}

/** The budgets that are set, and which of them apply to whom. */
export class Budgets {
  /** The periods that each budget limits. */
  #known = new Map<string, string>();
  /** Budgets that have changed, each with the time by which every replica knows. */
  #changed = new Map<string, { spreadAt: number }>();
  #folding: Promise<void> | null = null;

  private constructor(
    private readonly context: Context,
    private readonly store: Store,
    private readonly registry: Registry<Budget>,
  ) {
    for (const [id, budget] of registry.entries()) this.#noteChange(id, budget);
    registry.onChange((id, budget) => this.#noteChange(id, budget));
  }

  static async open(context: Context, store: Store): Promise<Budgets> {
    return new Budgets(context, store, await Registry.open<Budget>(store, "budgets"));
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
    await this.store.registries.untilSpread();
    await this.#catchUp(id);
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

  /**
   * Resolves once the budgets over an account count all that was spent before they were set. Until
   * a budget covers it, spend is journalled, and a commit's check does not see the journal.
   */
  async bind(account: Account): Promise<void> {
    for (const id of [account, DEFAULT, WORKSPACE] as const) await this.#catchUp(id);
  }

  async #catchUp(id: BudgetId): Promise<void> {
    for (let change; (change = this.#changed.get(id));) {
      if (this.context.tasks.stopping) throw draining();
      await this.context.tasks.sleep(change.spreadAt);
      await (this.#folding ??= this.#fold().finally(() => this.#folding = null));
    }
  }

  async #fold(): Promise<void> {
    const now = this.context.runtime.now();
    const spread = [...this.#changed].filter(([, { spreadAt }]) => spreadAt <= now);
    await this.store.totals.fold();
    for (const [id, change] of spread) {
      if (this.#changed.get(id) === change) this.#changed.delete(id);
    }
  }

  #noteChange(id: string, budget: Budget | undefined): void {
    // A new amount for a period that was already limited leaves nothing uncounted.
    const periods = PERIODS.filter((period) => budget?.limits[period] !== undefined).join();
    if (periods !== (this.#known.get(id) ?? "")) {
      const spreadAt = this.context.runtime.now() + (this.store.shared ? SPREAD_MS : 0);
      this.#changed.set(id, { spreadAt });
    }
    if (budget) this.#known.set(id, periods);
    else this.#known.delete(id);
  }
}
