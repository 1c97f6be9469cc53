import { LRUCache } from "lru-cache";
import type { Context } from "../base/context.ts";
import type { JsonObject } from "../base/json.ts";
import { Wakeup } from "../base/wakeup.ts";
import { Change, type Key } from "../store/change.ts";
import type { Store } from "../store/store.ts";
import { TaskQueue } from "../store/task_queue.ts";
import type { Account } from "../model/account.ts";
import { toUsd } from "../base/money.ts";
import { type Standing, standingView } from "../model/budget.ts";
import type { Standings } from "./standings.ts";

type BudgetEvent = keyof Notices["counts"];

/** Adds an event for the app to a commit. */
export type AddEvent = (
  change: Change,
  event: { event: string; subject: unknown[]; about: string; body: JsonObject },
) => unknown;

interface AccountHour {
  account: Account;
  hour: string;
}

/** For each event that was made, the limit at the time. Part of the stored format. */
const MADE: Key = ["spend", "notice"];
const WARNING_SHARE = 0.8;
/** However fast an account spends, its totals are read for a warning only this often. */
const REST_MS = 200;
const REMEMBERED = 10_000;
const DROPS_IN_ONE_COMMIT = 200;
const OVERCHARGES_AT_ONCE = 4;
const LONGEST_DELAY_MS = 60_000;
const SHARED_POLL_MS = 5000;

/** Makes each budget event once for a budget and period. A limit that is raised can warn again. */
export class Notices {
  /** How many of each event this process has made. */
  readonly counts = { "budget.warning": 0, "budget.exhausted": 0, "budget.exceeded": 0 };
  /** The accounts and hours to review, and the refusals, since the last pass. */
  #toReview = new Map<string, AccountHour>();
  #refused = new Map<string, { standing: Standing; micros: number }>();
  #mustReviewAll = true;
  #made = new LRUCache<string, number>({ max: REMEMBERED });
  #wakeup: Wakeup;
  /** Stored with the charge, since nothing afterwards could tell it from a lowered limit. */
  #overcharges: TaskQueue<AccountHour>;

  constructor(
    private readonly context: Context,
    private readonly store: Store,
    private readonly standings: Standings,
    private readonly addEvent: AddEvent,
  ) {
    this.#wakeup = new Wakeup(context.runtime);
    this.#overcharges = new TaskQueue(store, {
      name: "overcharge",
      atOnce: OVERCHARGES_AT_ONCE,
      longestDelayMs: LONGEST_DELAY_MS,
      sharedPollMs: SHARED_POLL_MS,
    });
  }

  start(): void {
    this.context.tasks.loop("budget events", () => this.#pass(), this.#wakeup);
    this.#overcharges.start((_id, overcharge) => this.#checkOvercharge(overcharge));
  }

  /** Notes that an account under a budget has used more, or that its budget has changed. */
  review(account: Account, hour: string): void {
    this.#toReview.set(`${hour} ${account}`, { account, hour });
    this.#wakeup.wake();
  }

  /** Notes that `change` uses more than was reserved, which may pass a budget. */
  overcharged(change: Change, account: Account, hour: string): void {
    const now = this.context.runtime.now();
    this.#overcharges.add(change, now, `${hour} ${account}`, { account, hour });
  }

  /** Notes that a submit costing `micros` found no room. */
  refused(standing: Standing, micros: number): void {
    this.#refused.set(`${standing.periodName} ${standing.limit.account}`, { standing, micros });
    this.#wakeup.wake();
  }

  /** Notes that the limits of any account may have changed. */
  reviewAll(): void {
    this.#mustReviewAll = true;
    this.#wakeup.wake();
  }

  /** Forgets the events of the periods before `month`. */
  async dropBefore(month: string): Promise<void> {
    const range = { prefix: MADE, end: [...MADE, month], limit: DROPS_IN_ONE_COMMIT };
    for (let rows; (rows = await this.store.list(range)).length > 0;) {
      await this.store.commit(rows.reduce((change, { key }) => change.delete(key), new Change()));
    }
  }

  async #pass(): Promise<number> {
    const [toReview, refused, all] = [this.#toReview, this.#refused, this.#mustReviewAll];
    if (toReview.size === 0 && refused.size === 0 && !all) return Infinity;
    [this.#toReview, this.#refused, this.#mustReviewAll] = [new Map(), new Map(), false];
    try {
      const standings = await Promise.all([
        all ? this.standings.all() : [],
        ...[...toReview.values()].map(({ account, hour }) => this.standings.of(account, hour)),
      ]);
      for (const standing of standings.flat()) await this.#checkUse(standing);
      for (const { standing, micros } of refused.values()) {
        await this.#make("budget.exhausted", standing, { requested_usd: toUsd(micros) });
      }
    } catch (error) {
      // The next start reviews every account.
      if (this.context.tasks.stopping) return Infinity;
      this.#refused = new Map([...refused, ...this.#refused]);
      this.#mustReviewAll = true;
      throw error;
    }
    await this.context.tasks.sleep(this.context.runtime.now() + REST_MS);
    return Infinity;
  }

  async #checkOvercharge({ account, hour }: AccountHour): Promise<null> {
    // What is added to a period that has ended goes through the journal.
    await this.store.totals.fold();
    for (const standing of await this.standings.of(account, hour)) {
      if (standing.used > standing.limit.micros) await this.#make("budget.exceeded", standing);
    }
    return null;
  }

  async #checkUse(standing: Standing): Promise<void> {
    const { used, limit } = standing;
    if (used <= 0) return;
    if (used >= limit.micros * WARNING_SHARE) await this.#make("budget.warning", standing);
    if (used >= limit.micros) await this.#make("budget.exhausted", standing);
  }

  async #make(event: BudgetEvent, standing: Standing, more?: JsonObject): Promise<void> {
    const { limit, periodName, tenant } = standing;
    const key = [...MADE, periodName, limit.account, event];
    const id = key.join(" ");
    while ((this.#made.get(id) ?? -1) < limit.micros) {
      const made = await this.store.get<number>(key);
      if (made && made.value >= limit.micros) return void this.#made.set(id, made.value);
      const change = new Change().expect(key, made?.versionstamp ?? null).set(key, limit.micros);
      await this.addEvent(change, {
        event,
        subject: [limit.account, periodName, limit.micros],
        about: tenant ?? limit.budget,
        body: { event, budget: { ...standingView(standing), ...more } },
      });
      if (await this.store.commit(change) === null) continue;
      this.#made.set(id, limit.micros);
      this.context.log.write("warn", event, {
        budget: limit.budget,
        tenant,
        period: periodName,
        limit_usd: toUsd(limit.micros),
        spend_usd: toUsd(standing.used),
      });
      this.counts[event]++;
    }
  }
}
