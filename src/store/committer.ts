import type { Context } from "../base/context.ts";
import { Change, type Check, type SharedCheck, sharedChecksOf } from "./change.ts";
import { CommitSize } from "./commit_size.ts";
import { type OverLimit, StoreUnavailable, StoreUnconfirmed } from "./errors.ts";
import { nameOfKey } from "./keys.ts";
import { LimitedTotals } from "./limited_totals.ts";
import type { Kv } from "./open_kv.ts";
import type { Reader } from "./reader.ts";
import { Writer } from "./writer.ts";

export interface CommitLimits {
  isRemote: boolean;
  /** In one atomic, the writer's own included. */
  checks: number;
  /** Commits under way at once. */
  writers: number;
  /** Changes that must be waiting for a commit to go beside one that is under way. */
  worthOverlapping: number;
}

const RETRY_MS = 500;

interface Pending {
  change: Change;
  resolve(versionstamp: string | null): void;
  reject(error: unknown): void;
}

/**
 * Group commit. KV syncs the disk once for each atomic, so changes that arrive during one commit
 * share the next. Under load that next one is handed to KV early, so that KV never waits for it.
 */
export class Committer {
  readonly writers: Writer[];
  /** Called when the store answers again. A commit that landed unconfirmed has run no effects. */
  readonly onReturn: (() => void)[] = [];
  #pending: Pending[] = [];
  /** How many of the pending changes have limits. */
  #pendingWithLimits = 0;
  /** The writer whose group rewrites totals. Two such groups at once would fail each other's check. */
  #rewritingTotals: Writer | null = null;
  #busy = new Set<Writer>();
  /** Writers with a commit whose fate is unknown. Nothing is written while there are any. */
  #silent = new Set<Writer>();

  constructor(
    private readonly context: Context,
    private readonly kv: Kv,
    private readonly reader: Reader,
    private readonly limits: CommitLimits,
  ) {
    this.writers = Array.from(
      { length: limits.writers },
      () => new Writer(context, kv, reader, limits.isRemote),
    );
  }

  get away(): boolean {
    return this.#silent.size > 0;
  }

  /** Resolves with the new versionstamp once the change is on disk, or null if a check failed. */
  commit(change: Change): Promise<string | null> {
    if (this.away) return Promise.reject(new StoreUnavailable("no answer"));
    return new Promise((resolve, reject) => {
      this.#pending.push({ change, resolve, reject });
      if (change.hasLimits) this.#pendingWithLimits++;
      this.#dispatch();
    });
  }

  /** Moves the row of each idle writer, to show peers that it lives. A busy one's is moving. */
  async renew(): Promise<void> {
    for (const writer of this.writers) {
      if (this.away) throw new StoreUnavailable("no answer");
      if (this.#busy.has(writer)) continue;
      await new Promise((resolve, reject) =>
        this.#run(writer, [{ change: new Change(), resolve, reject }])
      );
    }
  }

  #dispatch(): void {
    while (true) {
      const ready = this.#pending.length - (this.#rewritingTotals ? this.#pendingWithLimits : 0);
      if (ready < (this.#busy.size > 0 ? this.limits.worthOverlapping : 1)) return;
      const writer = this.writers.find((writer) => !this.#busy.has(writer));
      if (!writer) return;
      this.#run(writer, this.#takeGroup());
    }
  }

  /** Takes the longest run of pending changes that can share one commit, and at least one. */
  #takeGroup(): Pending[] {
    // Unless the sidecar is busy, each change is alone and there is nothing to weigh.
    if (this.#pending.length === 1 && this.#pendingWithLimits === 0) return this.#pending.splice(0);
    const group: Pending[] = [];
    const passedOver: Pending[] = [];
    const size = new CommitSize();
    const checked = new Set<string>();
    const shared = new Set<SharedCheck>();
    let withLimits = 0;
    for (const pending of this.#pending) {
      const { change } = pending;
      if (change.hasLimits && this.#rewritingTotals) {
        passedOver.push(pending);
        continue;
      }
      const names = change.checks.map(({ key }) => nameOfKey(key));
      // In one commit, two changes that check the same key would both pass.
      if (names.some((name) => checked.has(name))) break;
      for (const name of names) checked.add(name);
      if (change.sharedCheck) shared.add(change.sharedCheck);
      // The writer checks its own row, and one more check covers all totals with limits.
      const checks = checked.size + shared.size + (change.hasLimits || withLimits > 0 ? 2 : 1);
      if ((size.add(change).share > 1 || checks > this.limits.checks) && group.length > 0) break;
      group.push(pending);
      if (change.hasLimits) withLimits++;
    }
    const rest = this.#pending.slice(group.length + passedOver.length);
    this.#pending = passedOver.concat(rest);
    this.#pendingWithLimits -= withLimits;
    return group;
  }

  #putBack(group: Pending[]): void {
    this.#pending.unshift(...group);
    this.#pendingWithLimits += group.filter(({ change }) => change.hasLimits).length;
  }

  async #run(writer: Writer, group: Pending[]): Promise<void> {
    this.#busy.add(writer);
    if (group.some(({ change }) => change.hasLimits)) {
      this.#rewritingTotals = writer;
      await this.#commitWithinLimits(writer, group);
      this.#rewritingTotals = null;
    } else await this.#commitGroup(writer, group, []);
    this.#busy.delete(writer);
    if (!this.away) return this.#dispatch();
    this.#pendingWithLimits = 0;
    for (const { reject } of this.#pending.splice(0)) reject(new StoreUnavailable("no answer"));
  }

  /** Commits the changes that fit their limits, together with the totals that they rewrite. */
  async #commitWithinLimits(writer: Writer, group: Pending[]): Promise<void> {
    const totals = await LimitedTotals.read(this.reader, group.map(({ change }) => change))
      .catch((error) => this.#fail(group, error));
    if (!totals) return;
    const admitted: Pending[] = [];
    const later: Pending[] = [];
    for (const pending of group) {
      const verdict = totals.admit(pending.change);
      if (verdict === "admitted") admitted.push(pending);
      else if (verdict === "later") later.push(pending);
      else this.#refuse(pending, verdict);
    }
    this.#putBack(later);
    if (admitted.length > 0) await this.#commitGroup(writer, admitted, [totals.rewrite()]);
  }

  /** A change that was built on an old version of a row may not need its addition at all. */
  #refuse({ change, resolve, reject }: Pending, excess: OverLimit): void {
    this.#whichAreStale([change]).then(
      ([isStale]) => isStale ? resolve(null) : reject(excess),
      reject,
    );
  }

  async #commitGroup(writer: Writer, group: Pending[], extras: Change[]): Promise<void> {
    try {
      const fate = await writer.commit(group.map(({ change }) => change).concat(extras));
      if (fate === "check_failed") await this.#isolate(group);
      else if (fate === "silence") this.#goSilent(writer, group);
      else for (const pending of group) this.#confirm(pending, fate.versionstamp);
    } catch (error) {
      this.#fail(group, error);
    }
  }

  #confirm({ change, resolve }: Pending, versionstamp: string): void {
    resolve(versionstamp);
    for (const effect of change.effects) {
      try {
        effect(versionstamp);
      } catch (error) {
        // The group is on disk, so none of its changes may be reported as failed.
        this.context.log.failure("after a store write", error);
      }
    }
  }

  #fail(group: Pending[], error: unknown): void {
    this.context.log.failure("store write", error);
    for (const { reject } of group) reject(error);
  }

  /** One failed check fails the whole commit. This turns back the changes at fault, and no others. */
  async #isolate(group: Pending[]): Promise<void> {
    const stale = await this.#whichAreStale(group.map(({ change }) => change));
    this.#putBack(group.filter((_, index) => !stale[index]));
    group.forEach(({ resolve }, index) => stale[index] && resolve(null));
  }

  async #whichAreStale(changes: Change[]): Promise<boolean[]> {
    const hasMoved = async ({ key, versionstamp }: Check): Promise<boolean> =>
      await this.reader.versionOf(key) !== versionstamp;
    const [moved] = await Promise.all([
      Promise.all(changes.map(({ checks }) => Promise.all(checks.map(hasMoved)))),
      ...sharedChecksOf(changes).map(async (check) => {
        if (await hasMoved(check)) check.hasFailed = true;
      }),
    ]);
    return changes.map(({ sharedCheck }, at) => sharedCheck?.hasFailed || moved[at].includes(true));
  }

  #goSilent(writer: Writer, group: Pending[]): void {
    for (const { reject } of group) reject(new StoreUnconfirmed());
    if (this.#silent.add(writer).size === 1) this.#outwait();
  }

  async #outwait(): Promise<void> {
    const { tasks, runtime, log } = this.context;
    log.write("error", "the store does not answer");
    while (!tasks.stopping) {
      await this.kv.reconnect?.().catch((error) => log.failure("store reconnect", error));
      for (const writer of this.#silent) {
        if (!await writer.fence()) break;
        this.#silent.delete(writer);
        if (this.away) continue;
        for (const listener of this.onReturn) listener();
        return log.write("info", "the store answers again");
      }
      await tasks.sleep(runtime.now() + RETRY_MS);
    }
  }
}
