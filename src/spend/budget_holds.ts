import type { Context } from "../base/context.ts";
import { Wakeup } from "../base/wakeup.ts";
import { type Account, WORKSPACE } from "../model/account.ts";
import type { Holds } from "../rules/holds.ts";
import type { Standings } from "./standings.ts";

/** Room that this process makes is seen at once. The ticks find what other replicas make. */
const SHARED_TICK_MS = 1000;
/** Another replica may have withdrawn the submit that did not fit, so its tenant tries this often. */
const LONGEST_SHARED_HOLD_MS = 10 * 60_000;
/** Refunds can come by the thousand, and each must not cost a read for every tenant that waits. */
const REST_MS = 100;

/** Holds each tenant whose handed-over submit did not fit, and lifts the hold when room comes. */
export class BudgetHolds {
  /** What the submit costs, and when the period that it did not fit ends. */
  #refused = new Map<Account, { micros: number; resetsAt: number }>();
  #wakeup: Wakeup;

  constructor(
    private readonly context: Context,
    private readonly holds: Holds,
    private readonly standings: Standings,
    private readonly isShared: boolean,
  ) {
    this.#wakeup = new Wakeup(context.runtime);
  }

  get size(): number {
    return [...this.#refused.keys()].filter((account) => this.#isHeld(account)).length;
  }

  start(): void {
    this.context.tasks.loop("budget holds", () => this.#pass(), this.#wakeup);
  }

  add(account: Account, micros: number, resetsAt: number): void {
    const longestMs = this.isShared ? LONGEST_SHARED_HOLD_MS : Infinity;
    this.holds.set(`budget ${account}`, Math.min(resetsAt - this.context.runtime.now(), longestMs));
    this.#refused.set(account, { micros, resetsAt });
    this.review();
  }

  lift(account: Account): void {
    this.#refused.delete(account);
    this.holds.lift(`budget ${account}`);
  }

  /** Call when money has come back or a budget has changed. */
  readonly review = (): void => {
    if (this.#refused.size > 0) this.#wakeup.wake();
  };

  #isHeld(account: Account): boolean {
    return this.holds.leftMs(`budget ${account}`) > 0;
  }

  async #pass(): Promise<number> {
    const { runtime, tasks } = this.context;
    if (this.#refused.size === 0) return Infinity;
    const next = this.isShared ? runtime.now() + SHARED_TICK_MS : Infinity;
    const workspace = await this.standings.of(WORKSPACE);
    const reviewed = await Promise.all([...this.#refused].map(async ([account, refused]) => {
      const all = [...await this.standings.of(account), ...workspace];
      const tightest = this.standings.tightest(all, refused.micros);
      // A submit that can no longer ever fit must be tried, so that it is rejected.
      const stillWaits = tightest && refused.micros <= tightest.limit.micros &&
        (tightest.resetsAt ?? 0) >= refused.resetsAt && this.#isHeld(account);
      return { account, refused, stillWaits };
    }));
    for (const { account, refused, stillWaits } of reviewed) {
      if (!stillWaits && this.#refused.get(account) === refused) this.lift(account);
    }
    await tasks.sleep(runtime.now() + REST_MS);
    return next;
  }
}
