import type { Context } from "../base/context.ts";
import { Wakeup } from "../base/wakeup.ts";
import { type Account, WORKSPACE } from "../model/account.ts";
import type { Standings } from "./standings.ts";

interface Block {
  /** What the submit that did not fit costs. */
  micros: number;
  /** When the period that it did not fit ends. */
  until: number;
}

/** Room that this process makes is seen at once. The ticks find what other replicas make. */
const SHARED_TICK_MS = 1000;
/** Another replica may have withdrawn the submit that did not fit, so its tenant tries this often. */
const LONGEST_SHARED_BLOCK_MS = 10 * 60_000;
/** Refunds can come by the thousand, and each must not cost a read for every blocked tenant. */
const REST_MS = 100;

/**
 * The tenants whose handed-over submits wait for room in a budget. It only spares the backlog from
 * trying: the commit decides what fits, so nothing here needs to outlive the process.
 */
export class Blocks {
  #blocks = new Map<Account, Block & { since: number }>();
  #listeners: (() => void)[] = [];
  #wakeup: Wakeup;

  constructor(
    private readonly context: Context,
    private readonly standings: Standings,
    private readonly isShared: boolean,
  ) {
    this.#wakeup = new Wakeup(context.runtime);
  }

  get size(): number {
    return this.#blocks.size;
  }

  start(): void {
    this.context.tasks.loop("budget blocks", () => this.#pass(), this.#wakeup);
  }

  add(account: Account, block: Block): void {
    this.#blocks.set(account, { ...block, since: this.context.runtime.now() });
    this.#wakeup.wake();
  }

  remove(account: Account): void {
    if (this.#blocks.delete(account)) this.announceRoom();
  }

  /** When the account's block ends at the latest, or 0 if it has none. */
  until(account: Account): number {
    const until = this.#blocks.get(account)?.until ?? 0;
    return until > this.context.runtime.now() ? until : 0;
  }

  onRoom(listener: () => void): void {
    this.#listeners.push(listener);
  }

  readonly announceRoom = (): void => {
    for (const listener of this.#listeners) listener();
  };

  /** Call when money has come back or a budget has changed. */
  readonly review = (): void => {
    if (this.#blocks.size > 0) this.#wakeup.wake();
  };

  async #pass(): Promise<number> {
    const { runtime, tasks } = this.context;
    if (this.#blocks.size === 0) return Infinity;
    const workspace = await this.standings.of(WORKSPACE);
    let next = this.isShared ? runtime.now() + SHARED_TICK_MS : Infinity;
    let hasRoom = false;
    await Promise.all([...this.#blocks].map(async ([account, block]) => {
      const all = [...await this.standings.of(account), ...workspace];
      const tightest = this.standings.tightest(all, block.micros);
      if (this.#blocks.get(account) !== block) return;
      const isStale = this.isShared && runtime.now() - block.since > LONGEST_SHARED_BLOCK_MS;
      // A submit that can no longer ever fit must be tried, so that it is rejected.
      if (isStale || !tightest || block.micros > tightest.limit.micros) {
        this.#blocks.delete(account);
        hasRoom = true;
      } else next = Math.min(next, block.until = tightest.resetsAt ?? runtime.now());
    }));
    if (hasRoom) this.announceRoom();
    await tasks.sleep(runtime.now() + REST_MS);
    return next;
  }
}
