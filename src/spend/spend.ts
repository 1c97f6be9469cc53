import assert from "node:assert";
import type { Context } from "../base/context.ts";
import type { Failure } from "../base/errors.ts";
import { normaliseId } from "../base/ids.ts";
import { isoTime } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { OverLimit } from "../store/errors.ts";
import type { Rules } from "../store/rules.ts";
import type { Store } from "../store/store.ts";
import { PriceReader } from "../sume/price_reader.ts";
import type { Relay } from "../sume/relay.ts";
import { type Account, accountOf, accountOfToken, WORKSPACE } from "../model/account.ts";
import { BudgetHolds } from "./budget_holds.ts";
import type { Holds } from "../rules/holds.ts";
import { Budgets, DEFAULT } from "../rules/budgets.ts";
import type { Standing } from "../model/budget.ts";
import { Calendar, periodOf } from "../model/calendar.ts";
import type { Charge } from "../model/charge.ts";
import { type Ceilings, differences, Ledger, whereLimited } from "./ledger.ts";
import type { Sums } from "../model/sums.ts";
import { roundUpToCent } from "../base/money.ts";
import { type AddEvent, Notices } from "./notices.ts";
import { type PricedRequest, Prices } from "./prices.ts";
import { budgetExceeded, maxSpendExceeded } from "./standing.ts";
import { Standings } from "./standings.ts";

export interface SpendDeps {
  store: Store;
  relay: Relay;
  holds: Holds;
  config: { timeZone: string; unpricedMicros: number | undefined };
  addEvent: AddEvent;
}

export interface QuoteRequest extends PricedRequest {
  tenant: string | undefined;
  maxSpendMicros?: number;
}

/** `micros` is what to reserve: the price rounded up to a cent, as Sume will hold it. */
export type Quote = { micros: number; priceMicros: number } | { failure: Failure };

const HOUR_MS = 3_600_000;
const KEEP_NOTICES_MS = 62 * 24 * HOUR_MS;

/** The books and the budgets: what submits have cost, and whether another may be sent. */
export class Spend {
  readonly calendar: Calendar;
  readonly ledger: Ledger;
  readonly standings: Standings;
  readonly notices: Notices;
  readonly budgetHolds: BudgetHolds;
  #holds: Holds;
  #rules: Rules;
  #prices: Prices;

  private constructor(
    private readonly context: Context,
    { store, relay, holds, config, addEvent }: SpendDeps,
    readonly budgets: Budgets,
  ) {
    this.#rules = store.rules;
    this.calendar = new Calendar(config.timeZone);
    this.ledger = new Ledger(store);
    this.standings = new Standings(context, this, config.unpricedMicros);
    this.notices = new Notices(context, store, this.standings, addEvent);
    this.#holds = holds;
    this.budgetHolds = new BudgetHolds(context, holds, this.standings, store.shared);
    this.#prices = new Prices(context, new PriceReader(relay), holds, config.unpricedMicros);
    budgets.onChange(this.budgetHolds.review);
    // A budget that has changed may now be below what is spent.
    budgets.onChange((id) => {
      if (id === DEFAULT) this.notices.reviewAll();
      else this.notices.review(id, this.hourOf(context.runtime.now()));
    });
  }

  static async open(context: Context, deps: SpendDeps): Promise<Spend> {
    return new Spend(context, deps, await Budgets.open(deps.store));
  }

  start(): void {
    this.budgetHolds.start();
    this.notices.start();
    this.context.tasks.track(
      "noting the time zone",
      this.ledger.noteTimeZone(this.calendar.timeZone),
    );
    this.context.tasks.loop("old totals", () => this.#dropOld());
  }

  /** The value for `Charge.hour` of a first send made at `now`. */
  hourOf(now: number): string {
    return this.calendar.hourOf(now);
  }

  /**
   * Adds to `change` what the totals gain or lose when a submit's entries `before` become `after`.
   * `reserving` is the new entry of a commit that allows a first send. That commit then rejects
   * with `OverLimit` unless the entry fits every budget.
   */
  record(
    change: Change,
    tenant: string | undefined,
    before: Charge[],
    after: Charge[],
    reserving?: Charge,
  ): void {
    if (before === after) return;
    const account = accountOf(tenant);
    if (tenant !== undefined && after.length > before.length) {
      this.ledger.remember(change, account, tenant);
    }
    for (const [hour, sums] of differences(before, after)) {
      this.#add(change, account, hour, sums, reserving);
      this.#add(change, WORKSPACE, hour, sums, reserving);
    }
  }

  /** Whether a submit's price must be known before it is sent. */
  needsPrice(tenant: string | undefined, maxSpendMicros?: number): boolean {
    if (maxSpendMicros !== undefined) return true;
    return this.budgets.size > 0 && this.budgets.limitsOver(accountOf(tenant)).length > 0;
  }

  /** A request's price, whatever the budgets allow, or null if it cannot be had. */
  async priceOf(request: PricedRequest): Promise<number | null> {
    const price = await this.#prices.of(request);
    return "micros" in price ? price.micros : null;
  }

  /** What to reserve for a request. Call it before each try. A retryable failure means "wait". */
  async quote(request: QuoteRequest): Promise<Quote> {
    const price = await this.#prices.of(request);
    if ("failure" in price) return price;
    const { tenant, maxSpendMicros = Infinity } = request;
    if (price.micros > maxSpendMicros) {
      return { failure: maxSpendExceeded(price.micros, maxSpendMicros) };
    }
    const micros = roundUpToCent(price.micros);
    if (this.budgets.limitsOver(accountOf(tenant)).some((limit) => micros > limit.micros)) {
      // This refusal is final and no commit checks it, so it must not rest on an old budget.
      await this.#rules.refresh();
      const failure = await this.wouldFit(tenant, micros);
      if (failure && !failure.error.retryable) return { failure };
    }
    return { micros, priceMicros: price.micros };
  }

  /** The refusal that a submit costing `micros` would get now, if any. It changes nothing. */
  async wouldFit(tenant: string | undefined, micros: number): Promise<Failure | null> {
    const tightest = this.standings.tightest(await this.standings.over(accountOf(tenant)), micros);
    return tightest ? budgetExceeded(tightest, micros, this.context.runtime.now()) : null;
  }

  /** The answer for a reservation that did not fit. One that was handed over holds its tenant. */
  refusalFor(error: OverLimit, tenant: string | undefined, handedOver = true): Failure {
    const now = this.context.runtime.now();
    const { account, period, periodName, use } = whereLimited(error);
    // The budget can have been changed or removed since the commit was made.
    const limit = this.budgets.limitsOf(account).find((limit) => limit.period === period) ??
      {
        budget: account === WORKSPACE ? WORKSPACE : "tenant",
        account,
        period,
        micros: error.limit,
      };
    // The period can have turned since then, too.
    const isPresent = periodName === periodOf(this.hourOf(now), period);
    const resetsAt = isPresent ? this.calendar.endOf(period, now) : now;
    const standing: Standing = {
      limit,
      tenant: account === WORKSPACE || tenant === undefined ? null : normaliseId(tenant),
      ...use,
      periodName,
      resetsAt,
    };
    this.notices.refused(standing, error.requested);
    if (handedOver) this.budgetHolds.add(accountOf(tenant), error.requested, resetsAt);
    return budgetExceeded(standing, error.requested, now);
  }

  /**
   * When a tenant's handed-over submits are next worth trying, or 0: they may wait for room, or
   * for Sume's estimate to come back. It takes a tenant or its token.
   */
  heldUntil(tenant: string | undefined): number {
    if (this.#holds.isEmpty) return 0;
    const account = accountOfToken(tenant);
    const waitMs = Math.max(
      this.#holds.leftMs(`budget ${account}`),
      this.budgets.limitsOver(account).length > 0 ? this.#holds.leftMs("estimate") : 0,
    );
    return waitMs > 0 ? this.context.runtime.now() + waitMs : 0;
  }

  /** Lets a tenant's handed-over submits try again. */
  liftHold(tenant: string | undefined): void {
    this.budgetHolds.lift(accountOf(tenant));
  }

  #add(change: Change, account: Account, hour: string, sums: Sums, reserving?: Charge): void {
    const changesUse = sums.used !== 0 || sums.unpriced !== 0;
    // A sidecar that has not heard of a budget would journal what the next reservation must see.
    if (changesUse) this.#rules.require(change);
    const limits = this.budgets.size > 0 ? this.budgets.limitsOf(account) : [];
    if (limits.length === 0) return this.ledger.add(change, account, hour, sums);
    const reservation = hour === reserving?.hour ? reserving : undefined;
    const checkedHour = reserving?.hour ?? this.hourOf(this.context.runtime.now());
    const ceilings: Ceilings = {};
    for (const limit of limits) {
      const { period } = limit;
      if (reservation) {
        const { micros } = reservation;
        assert(micros !== null, "a reservation under a budget has an amount");
        ceilings[period] = (unpriced) => this.standings.ceiling(limit, unpriced, micros);
      } else if (changesUse && periodOf(hour, period) === periodOf(checkedHour, period)) {
        // What Sume has done is never refused, but the next reservation must see it.
        ceilings[period] = null;
      }
    }
    this.ledger.add(change, account, hour, sums, ceilings);
    if (sums.used < 0 || sums.unpriced < 0) change.after(this.budgetHolds.review);
    if (sums.used > 0) change.after(() => this.notices.review(account, hour));
    if (sums.used > 0 && !reservation) this.notices.overcharged(change, account, hour);
  }

  async #dropOld(): Promise<number> {
    const { clock, runtime, tasks } = this.context;
    await tasks.sleep(runtime.now() + HOUR_MS);
    // With the clock set far ahead, the present hour's totals would look old.
    if (tasks.stopping || clock.sumeNow() === null) return 0;
    await this.ledger.dropOldHours();
    await this.notices.dropBefore(periodOf(isoTime(clock.earliest() - KEEP_NOTICES_MS), "month"));
    return 0;
  }
}
