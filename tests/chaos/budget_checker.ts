// Promise 8, judged by Sume's ledger: what the sidecars' jobs cost never passes a budget.
// A budget binds every reservation that is committed after it, on every sidecar.
//
// What the promise allows:
// - What Sume charges above the price that it quoted does not count.
// - A job that was sent while no budget asked for its price counts once the books know its cost.
// - A second job that no sidecar could foresee had no reservation. Nor had a job that a restore lost.
import { isDeepStrictEqual } from "node:util";
import { type History, isUntilFound, type Job, type Reservation, type Send } from "./history.ts";
import type { Limits } from "./record.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import type { World } from "./world.ts";

export const PERIOD_CHARS = { hour: 13, day: 10, month: 7 };
export type Period = keyof typeof PERIOD_CHARS;

/** A change to a budget that an operator has asked for. Null limits remove it. */
interface Setting {
  /** "workspace", "default" or "tenants/NAME". */
  name: string;
  limits: Limits | null;
  /** Whether the store has been as it asks at any time since. */
  wasStored: boolean;
}

export class BudgetChecker {
  readonly settings: Setting[] = [];

  constructor(private readonly world: World, private readonly histories: History[]) {}

  /** An operator changes a budget. Call the result if the change is confirmed. */
  changing(name: string, limits: Limits | null): () => void {
    const { rules, journal } = this.world;
    const wasStored = isDeepStrictEqual(rules.budgets.get(name) ?? null, limits);
    const setting = { name, limits, wasStored };
    this.settings.push(setting);
    return () => {
      if (!setting.wasStored) journal.fail(8, `the budget ${name} was confirmed and not stored`);
    };
  }

  /** The other rules go by the budgets in the store, so those must be what operators asked for. */
  stored(name: string, limits: Limits | null): void {
    const asked = this.settings.filter((setting) =>
      setting.name === name && isDeepStrictEqual(setting.limits, limits)
    );
    for (const setting of asked) setting.wasStored = true;
    if (asked.length === 0) this.world.journal.fail(8, `nobody asked for this budget for ${name}`);
  }

  /** A send that may make a new job leaves a sidecar. */
  sending({ order }: History, { key, at, announced }: Send): void {
    const { journal, clockSpreadMs } = this.world;
    if (!announced || announced.doubt) return;
    const { reservation } = announced;
    const hours = [at, at - MAX_DECISION_AGE_MS].map((time) => new Date(time).toISOString());
    if (clockSpreadMs === 0 && !hours.some((hour) => isIn(hour, reservation.hour, "hour"))) {
      journal.fail(7, `${key} is booked to the hour ${reservation.hour}`);
    }
    const isLimited = periods().some((period) =>
      [null, order.tenant].some((whose) => limitOver(whose, period, reservation) < Infinity)
    );
    if (isLimited && reservation.micros === null) {
      journal.fail(8, `${key} was sent under a budget with no price`);
    }
  }

  /** Sume has made a job for a sidecar. */
  charged({ order }: History, job: Job): void {
    const { journal } = this.world;
    if (job.charge.usd > (order.maxSpendUsd ?? Infinity)) {
      journal.fail(8, `${job.send.key} costs ${job.charge.usd}, above its max_spend_usd`);
    }
    const counted = this.histories.flatMap(({ order: { tenant }, paidJobs }) =>
      paidJobs.flatMap(({ charge, send }) => {
        const reservation = send.announced?.reservation;
        const isUnknown = send.lostInRestore || (send.waiver && !isUntilFound(send.waiver));
        if (typeof reservation?.micros !== "number" || isUnknown) return [];
        const micros = Math.round(Math.min(charge.usd, charge.finalUsd ?? Infinity) * 1e6);
        return [{ tenant, reservation, micros, send }];
      })
    );
    // A job can reach Sume after others that were reserved later, and then adds to their sums.
    const since = job.send.announced?.reservation.commit ?? Infinity;
    for (const last of counted.filter(({ reservation }) => reservation.commit >= since)) {
      for (const whose of [null, last.tenant]) {
        for (const period of periods()) {
          const { reservation, send } = last;
          const limit = limitOver(whose, period, reservation);
          if (limit === Infinity) continue;
          journal.count(`budget: checked for the ${period}`);
          const total = counted.filter((other) =>
            other.reservation.commit <= reservation.commit &&
            (whose === null || other.tenant === whose) &&
            isIn(other.reservation.hour, reservation.hour, period)
          ).reduce((sum, { micros }) => sum + micros, 0);
          if (total <= Math.round(limit * 1e6)) continue;
          const name = whose === null ? "the workspace" : `tenant ${whose}`;
          journal.fail(
            8,
            `${send.key} takes ${name} to $${total / 1e6} of $${limit} for the ${period}`,
          );
        }
      }
    }
  }
}

/** The limit that a reservation had to fit. Null is the workspace. */
function limitOver(whose: string | undefined | null, period: Period, { budgets }: Reservation) {
  const limits = whose === null
    ? budgets.get("workspace")
    : budgets.get(`tenants/${whose}`) ?? budgets.get("default");
  return limits?.[period] ?? Infinity;
}

export function periods(): Period[] {
  return Object.keys(PERIOD_CHARS) as Period[];
}

function isIn(a: string, b: string, period: Period): boolean {
  return a.slice(0, PERIOD_CHARS[period]) === b.slice(0, PERIOD_CHARS[period]);
}
