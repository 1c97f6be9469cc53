import { Semaphore } from "../base/semaphore.ts";
import { Wakeup } from "../base/wakeup.ts";
import { type Amounts, Change, type Key } from "./change.ts";
import { CommitSize } from "./commit_size.ts";
import { JOURNAL, type JournalRow } from "./journal.ts";
import { after } from "./keys.ts";
import type { Entry, Range } from "./reader.ts";
import type { Store } from "./store.ts";

/** Every fold checks and moves this row, so two sidecars cannot both fold one journal row. */
const GUARD: Key = ["guard", "journal"];
const PAGE = 200;
/** This many keys of the greatest length fit one commit. */
const DROPS_IN_COMMIT = 32;
/** A fold fills this much of a commit, which leaves room for its guards. */
const FOLD_SHARE = 0.95;
/** A fold that needs more commits than this is being outrun, so new additions wait for its end. */
const COMMITS_TO_KEEP_UP = 40;
/** How long additions gather in the journal before they are folded. */
const FOLD_DELAY_MS = 1000;

/**
 * Reads the totals that `Change.addTo` builds. Each total is one row at its own key. Additions
 * without limits are first appended to a journal, which is folded into those rows in the background
 * and before each read.
 */
export class Totals {
  #wakeup: Wakeup;
  /** The commits under way that add to the journal. */
  #committing = new Set<Promise<unknown>>();
  #oneFold = new Semaphore(1);
  /** The fold that has been asked for and has not begun. Later callers share it. */
  #nextFold: Promise<void> | null = null;
  /** Set while additions must wait, or the journal would grow for as long as the load lasts. */
  #lagging: PromiseWithResolvers<void> | null = null;
  /** Whether this process knows of journal rows that no fold has taken. */
  #isBehind = true;
  /** Stands for the latest call of `requireFold`, until a fold that began after it has ended. */
  #requiredFold: object | null = null;
  /** The guard's version when it was last seen. If that is out of date, a fold fails its check. */
  #guardVersion: string | null = null;

  constructor(private readonly store: Store) {
    this.#wakeup = new Wakeup(store.context.runtime);
  }

  /** Begins to fold in the background. An idle store is not polled. */
  start(): void {
    const { tasks, runtime } = this.store.context;
    tasks.loop("totals", async () => {
      if (!this.#isBehind) return Infinity;
      await tasks.sleep(runtime.now() + FOLD_DELAY_MS);
      if (!tasks.stopping) await this.#catchUp();
      return Infinity;
    }, this.#wakeup);
  }

  /** Notes that the journal may have grown. */
  readonly foldSoon = (): void => {
    this.#isBehind = true;
    this.#wakeup.wake();
  };

  /** A total with all that was committed before this call. A field at zero is left out. */
  async get(key: Key): Promise<Amounts> {
    await this.#catchUp();
    return (await this.store.get<Amounts>(key))?.value ?? {};
  }

  /** The totals in a range of keys, each with all that was committed before this call. */
  async list(range: Range): Promise<Entry<Amounts>[]> {
    await this.#catchUp();
    return await this.store.list<Amounts>(range);
  }

  /** Deletes the totals in a range of keys. One that is being added to meanwhile may stay. */
  async drop(range: Omit<Range, "limit">): Promise<void> {
    while (true) {
      const rows = await this.list({ ...range, limit: DROPS_IN_COMMIT });
      if (rows.length === 0) return;
      await this.store.commit(rows.reduce((change, { key }) => change.delete(key), new Change()));
    }
  }

  /**
   * Makes limits count all that any sidecar has committed, and the changes that this one is
   * committing at the time of the call.
   */
  async fold(): Promise<void> {
    await Promise.allSettled(this.#committing);
    await this.#catchUp();
  }

  /** Makes every later check of a limit wait for a fold. Call it when a total gets a new limit. */
  requireFold(): void {
    this.#requiredFold = {};
  }

  /** Resolves once the totals' own rows hold all that was committed before `requireFold`. */
  async foldIfRequired(): Promise<void> {
    for (let required; (required = this.#requiredFold);) {
      await this.fold();
      if (this.#requiredFold === required) this.#requiredFold = null;
    }
  }

  /** Commits a change that has additions, and sees to it that its journal rows get folded. */
  track(change: Change, commit: () => Promise<string | null>): Promise<string | null> {
    if (this.#requiredFold && canPassLimit(change)) {
      return this.foldIfRequired().then(() => this.track(change, commit));
    }
    if (change.additions.values().every(({ limits }) => limits)) return commit();
    // It comes first, so that a total read by one of the other effects includes this change.
    change.effects.unshift(this.foldSoon);
    const committing = this.#lagging?.promise.then(commit) ?? commit();
    const forget = (): boolean => this.#committing.delete(committing);
    this.#committing.add(committing);
    committing.then(forget, forget);
    return committing;
  }

  /** Folds every journal row that was committed before this call. */
  #catchUp(): Promise<void> {
    return this.#nextFold ??= this.#oneFold.spend(1, async () => {
      this.#nextFold = null;
      if (!this.#isBehind && !this.store.shared) return;
      this.#isBehind = false;
      try {
        await this.#foldJournal();
      } catch (error) {
        this.foldSoon();
        throw error;
      } finally {
        this.#lagging?.resolve();
        this.#lagging = null;
      }
    });
  }

  async #foldJournal(): Promise<void> {
    let start: Key | undefined;
    for (let commits = 0;;) {
      const rows = await this.store.list<JournalRow>({ prefix: JOURNAL, start, limit: PAGE });
      const isLastPage = rows.length < PAGE;
      while (rows.length > 0) {
        if (++commits > COMMITS_TO_KEEP_UP) this.#lagging ??= Promise.withResolvers();
        const folded = await this.#foldSome(rows);
        if (folded === 0) break;
        start = after(rows.splice(0, folded)[folded - 1].key);
      }
      if (isLastPage && rows.length === 0) return;
    }
  }

  /** Folds as many of `rows` as fit one commit. Returns how many, or 0 if another fold came first. */
  async #foldSome(rows: Entry<JournalRow>[]): Promise<number> {
    const change = new Change().expect(GUARD, this.#guardVersion).set(GUARD);
    const size = new CommitSize();
    let taken = 0;
    for (const row of rows) {
      if (size.add(addRow(new Change(), row)).share > FOLD_SHARE && taken > 0) break;
      addRow(change, row);
      taken++;
    }
    const committed = await this.store.commit(change);
    this.#guardVersion = committed ?? (await this.store.get(GUARD))?.versionstamp ?? null;
    return committed === null ? 0 : taken;
  }
}

function canPassLimit({ additions }: Change): boolean {
  return additions.values().some(({ limits = {} }) => Object.keys(limits).length > 0);
}

/** Makes `change` move a journal row's amounts to their totals. */
function addRow(change: Change, { key, value }: Entry<JournalRow>): Change {
  for (const [total, amounts] of value) change.addTo(total, amounts, {});
  return change.delete(key);
}
