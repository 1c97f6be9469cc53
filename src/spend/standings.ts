import type { Context } from "../base/context.ts";
import { type Account, WORKSPACE } from "../model/account.ts";
import { type Budgets, DEFAULT } from "../rules/budgets.ts";
import type { Limit, Standing } from "../model/budget.ts";
import { type Calendar, periodOf } from "../model/calendar.ts";
import type { Ledger, UseByPeriod } from "./ledger.ts";

/** Up to this many budgets, reading each one's rows is less work than reading every tenant's. */
const FEW_BUDGETS = 100;

/** Reads how the limits stand, from the budgets and the ledger. */
export class Standings {
  constructor(
    private readonly context: Context,
    private readonly parts: { budgets: Budgets; ledger: Ledger; calendar: Calendar },
    private readonly unpricedMicros: number | undefined,
  ) {}

  /** The limits on one account, in the periods of `hour`. */
  async of(account: Account, hour = this.#thisHour()): Promise<Standing[]> {
    if (this.parts.budgets.limitsOf(account).length === 0) return [];
    return await this.#from(account, hour, await this.parts.ledger.use(account, hour));
  }

  /** The limits that a tenant's submit must fit now: its own and the workspace's. */
  async over(account: Account): Promise<Standing[]> {
    return (await Promise.all([this.of(account), this.of(WORKSPACE)])).flat();
  }

  /** The limits on every account that has a budget of its own or has spent this month. */
  async all(): Promise<Standing[]> {
    const { budgets, ledger } = this.parts;
    if (budgets.size === 0) return [];
    const hour = this.#thisHour();
    const uses = budgets.get(DEFAULT) || budgets.size > FEW_BUDGETS
      ? await ledger.useOfAll(hour)
      : await ledger.useOfEach(budgets.accounts(), hour);
    const accounts = [...new Set([...budgets.accounts(), ...uses.keys()])];
    const each = accounts.map((account) => this.#from(account, hour, uses.get(account)));
    return (await Promise.all(each)).flat();
  }

  /** The limit that keeps out a submit costing `micros` for longest, if any does. */
  tightest(standings: Standing[], micros: number): Standing | undefined {
    const opensAt = ({ limit, resetsAt }: Standing): number =>
      micros > limit.micros ? Number.MAX_VALUE : resetsAt ?? 0;
    return standings
      .filter(({ limit, used, unpriced }) => used + micros > this.ceiling(limit, unpriced, micros))
      .sort((a, b) => opensAt(b) - opensAt(a))[0];
  }

  /**
   * The most that `used` may reach with a submit that costs `micros`. What was sent before a budget
   * was set can have no amount, and an unknown price is never zero. So room is kept for each such
   * entry: the operator's figure, or else as much as this submit costs.
   */
  ceiling(limit: Limit, unpriced: number, micros: number): number {
    return limit.micros - unpriced * (this.unpricedMicros ?? micros);
  }

  async #from(account: Account, hour: string, use?: UseByPeriod): Promise<Standing[]> {
    const { budgets, ledger, calendar } = this.parts;
    const tenant = budgets.get(account)?.tenant ?? await ledger.tenantOf(account);
    const now = this.context.runtime.now();
    return budgets.limitsOf(account).map((limit) => {
      const isPresent = periodOf(hour, limit.period) === periodOf(this.#thisHour(), limit.period);
      return {
        ...use?.[limit.period] ?? { used: 0, unpriced: 0 },
        limit,
        tenant,
        periodName: periodOf(hour, limit.period),
        resetsAt: isPresent ? calendar.endOf(limit.period, now) : null,
      };
    });
  }

  #thisHour(): string {
    return this.parts.calendar.hourOf(this.context.runtime.now());
  }
}
