import { Counter, Gauge, type Registry } from "@prometheus-io/client";
import type { CallerApp } from "../../app.ts";
import { BUDGET_KINDS } from "../../model/budget.ts";
import { periodOf, PERIODS } from "../../model/calendar.ts";
import { addSums, chargedIn, noSums } from "../../model/sums.ts";
import { toDollars } from "../../base/money.ts";

/**
 * Adds the metrics about money. No label holds a tenant: `GET /spend` and `GET /budgets` name them.
 * While the store is away its figures are left out, so that the other metrics can still be read.
 */
export function addSpendMetrics(registry: Registry, { spending, workspace }: CallerApp): void {
  const registers = [registry];

  new Gauge({
    name: "once_spend_usd",
    help: "Dollars of the present day and month, for the whole workspace.",
    labelNames: ["period", "state"],
    registers,
    async collect(): Promise<void> {
      const today = spending.today();
      const from = `${periodOf(today, "month")}-01`;
      const days = await spending.report({ by: ["day"], from, to: today }).catch(() => null);
      this.reset();
      if (!days) return;
      const periods = { month: days, day: days.filter(({ day }) => day === today) };
      for (const [period, rows] of Object.entries(periods)) {
        const total = rows.map(({ sums }) => sums).reduce(addSums, noSums());
        const states = { charged: chargedIn(total), held: total.held, refunded: total.refunded };
        for (const [state, micros] of Object.entries(states)) {
          this.set({ period, state }, toDollars(micros));
        }
      }
    },
  });

  new Gauge({
    name: "once_budget_used_ratio",
    help: "The share that is used of the fullest budget of each kind and period.",
    labelNames: ["budget", "period"],
    registers,
    async collect(): Promise<void> {
      const standings = await workspace.standings().catch(() => null);
      this.reset();
      if (!standings) return;
      for (const budget of BUDGET_KINDS) {
        for (const period of PERIODS) {
          const fullest = standings
            .filter(({ limit }) => limit.budget === budget && limit.period === period)
            .reduce(
              (most, { limit, used }) => Math.max(most, limit.micros ? used / limit.micros : 1),
              0,
            );
          this.set({ budget, period }, fullest);
        }
      }
    },
  });

  new Gauge({
    name: "once_budget_blocked_tenants",
    help: "Tenants whose handed-over submits wait for room in a budget.",
    registers,
    collect(): void {
      this.set(workspace.countBlockedTenants());
    },
  });

  new Counter({
    name: "once_budget_events_total",
    help: "Budget events, whether or not ONCE_EVENTS_URL is set.",
    labelNames: ["event"],
    registers,
    collect(): void {
      this.reset();
      for (const [event, count] of Object.entries(workspace.countBudgetEvents())) {
        this.inc({ event }, count);
      }
    },
  });
}
