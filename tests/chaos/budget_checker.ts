// Promise 8, judged by Sume's ledger: what the sidecars' jobs cost never passes a budget.
//
// What the promise allows:
// - What Sume charges above the price that it quoted does not count.
// - A budget binds from when its PUT is answered until the next change to it is asked for. A
//   sidecar that is cut off from the store, or a reservation already on its way, misses a change.
// - A job that was sent while no budget asked for its price counts once the books know its cost.
// - A second job that the promises waive had no reservation. Nor had a job that a restore lost.
import type { History, Job, Reservation, Send } from "./history.ts";
import type { Limits } from "./record.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import type { World } from "./world.ts";

export const PERIOD_CHARS = { hour: 13, day: 10, month: 7 };
export type Period = keyof typeof PERIOD_CHARS;

/** One change to one budget. Null limits remove it. */
export interface Setting {
  /** "workspace", "default" or "tenants/NAME". */
  name: string;
  limits: Limits | null;
  askedAt: number;
  /** When it was confirmed. Without that, it may have been stored or not. */
  boundAt: number;
}

export class BudgetChecker {
  settings: Setting[] = [];

  constructor(private readonly world: World, private readonly histories: History[]) {}

  /** An operator changes a budget. Call the result if the change is confirmed. */
  changing(name: string, limits: Limits | null): () => void {
    const { clock } = this.world;
    const setting = { name, limits, askedAt: clock.now, boundAt: Infinity };
    this.settings.push(setting);
    return () => setting.boundAt = clock.now;
  }

  /** A backup is made. Call the result when it has been put back. */
  backedUp(): () => void {
    const settings = structuredClone(this.settings);
    return () => this.settings = structuredClone(settings);
  }

  /** A send that may make a new job leaves a sidecar. */
  sending({ order }: History, { key, at, announced, process }: Send): void {
    const { journal, clockSpreadMs } = this.world;
    if (!announced || announced.doubt) return;
    const { reservation } = announced;
    const hours = [at, at - MAX_DECISION_AGE_MS].map((time) => new Date(time).toISOString());
    if (clockSpreadMs === 0 && !hours.some((hour) => isIn(hour, reservation.hour, "hour"))) {
      journal.fail(7, `${key} is booked to the hour ${reservation.hour}`);
    }
    const isLimited = periods().some((period) =>
      [null, order.tenant].some((whose) =>
        this.#limit(whose, period, reservation, process.troubledUntil) < Infinity
      )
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
        if (typeof reservation?.micros !== "number" || send.waiver || send.lostInRestore) return [];
        const micros = Math.round(Math.min(charge.usd, charge.finalUsd ?? Infinity) * 1e6);
        return [{ tenant, reservation, micros, send }];
      })
    );
    // A job can reach Sume after others that were reserved later, and then adds to their sums.
    const since = job.send.announced?.reservation.at ?? Infinity;
    for (const last of counted.filter(({ reservation }) => reservation.at >= since)) {
      for (const whose of [null, last.tenant]) {
        for (const period of periods()) {
          const { reservation, send } = last;
          const limit = this.#limit(whose, period, reservation, send.process.troubledUntil);
          if (limit === Infinity) continue;
          journal.count(`budget: checked for the ${period}`);
          const total = counted.filter((other) =>
            other.reservation.at <= reservation.at && (whose === null || other.tenant === whose) &&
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

  /** The highest limit that a reservation can have been checked against. Null is the workspace. */
  #limit(
    whose: string | undefined | null,
    period: Period,
    { at }: Reservation,
    troubledUntil: number,
  ): number {
    const inForce = (name: string): (Limits | null)[] => {
      const asked = this.settings.filter((each) => each.name === name && each.askedAt <= at);
      const known = asked.findLast(({ askedAt, boundAt }) =>
        boundAt < at && !(this.world.scenario.shared && troubledUntil + 1000 > askedAt) &&
        !(troubledUntil > at - MAX_DECISION_AGE_MS && boundAt > at - MAX_DECISION_AGE_MS)
      );
      if (!known) return [null, ...asked.map(({ limits }) => limits)];
      return asked.filter(({ boundAt }) => boundAt >= known.askedAt).map(({ limits }) => limits);
    };
    const own = inForce(whose === null ? "workspace" : `tenants/${whose}`);
    const all = whose === null ? own : own.flatMap((limits) => limits ?? inForce("default"));
    return Math.max(...all.map((limits) => limits?.[period] ?? Infinity));
  }
}

export function periods(): Period[] {
  return Object.keys(PERIOD_CHARS) as Period[];
}

function isIn(a: string, b: string, period: Period): boolean {
  return a.slice(0, PERIOD_CHARS[period]) === b.slice(0, PERIOD_CHARS[period]);
}
