import type { Context } from "../base/context.ts";
import { messageOf, Refusal, StartError } from "../base/errors.ts";
import { TaskGroup } from "../base/task_group.ts";
import { Change, type Key } from "./change.ts";
import { type CommitLimits, Committer } from "./committer.ts";
import { StoreUnavailable } from "./errors.ts";
import { after } from "./keys.ts";
import {
  assertUsable,
  FORMAT_VERSION,
  META,
  type Meta,
  RESTORED,
  type Restored,
  WRITTEN,
} from "./meta.ts";
import { type Entry, type Range, Reader } from "./reader.ts";
import { Rules } from "./rules.ts";
import { Totals } from "./totals.ts";
import { type WriterRow, WRITERS } from "./writer.ts";
import type { Kv } from "./open_kv.ts";

const WRITTEN_EVERY_MS = 60_000;
const SCAN_PAGE = 500;
const BEAT_MS = 1000;
/** Beats are counted, not timed, so neither clock skew nor an absent store makes a peer look dead. */
const MISSED_BEATS = 8;
const LEADER_MISSED_BEATS = 2;
const MAX_WRITERS = 10_000;
const EMBEDDED: CommitLimits = { isRemote: false, checks: 100, writers: 2, worthOverlapping: 16 };
/** denokv allows only 10 checks in an atomic, so more commits are kept on their way to it. */
const REMOTE: CommitLimits = { isRemote: true, checks: 10, writers: 4, worthOverlapping: 3 };

export interface StoreOptions {
  /** Whether other sidecars may write to the same KV. If not, memory can be trusted. */
  shared: boolean;
  upstream: string;
}

/** A Deno KV with group commit, time limits, counters, and a view of who else writes to it. */
export class Store {
  readonly shared: boolean;
  /** Random, and fixed for the life of the store. */
  salt = "";
  /**
   * When the store was last written before this start, or up to a minute earlier. It is null for a
   * new store. Opening a store does not count as a write, but the first `commit` afterwards does.
   */
  lastWrittenAt: number | null = null;
  /** Set if this store is a copy that `backup` made, until `clearRestored` is called. */
  restored: Restored | null = null;
  /** If this is set, the migration must be run before any record is read. */
  migration: Meta["migration"];
  readonly totals: Totals;
  readonly rules = new Rules(this);
  /** When a commit must next carry the time. Those that open or migrate the store do not. */
  #noteTimeAt = Infinity;
  #reader: Reader;
  #committer: Committer;
  /** Outlasts the process's own stop, so that peers leave its last sends to it. */
  #lease: TaskGroup;
  #peers = new Map<string, Entry<WriterRow> & { missed: number }>();

  private constructor(readonly context: Context, kv: Kv, shared: boolean) {
    this.shared = shared;
    this.#lease = new TaskGroup(context.runtime, context.log);
    this.#reader = new Reader(kv, context.runtime);
    this.#committer = new Committer(context, kv, this.#reader, shared ? REMOTE : EMBEDDED);
    this.totals = new Totals(this);
    this.onReturn(this.totals.foldSoon);
  }

  static async open(context: Context, kv: Kv, options: StoreOptions): Promise<Store> {
    const store = new Store(context, kv, options.shared);
    try {
      await store.#checkMeta(options.upstream);
      await store.#beat();
      await store.totals.fold();
      await store.readMarks();
      await store.rules.refresh();
    } catch (error) {
      if (error instanceof StartError) throw error;
      const cause = messageOf(error instanceof Refusal ? error.cause ?? error : error);
      throw new StartError(
        `ONCE_KV cannot be used (${cause}). It must be a store that can be read and written.`,
      );
    }
    if (options.shared) store.#lease.loop("store heartbeat", () => store.#beat());
    store.totals.start();
    store.rules.start();
    return store;
  }

  /** Reads `migration`, `lastWrittenAt` and `restored`. Only a migration needs to do so again. */
  async readMarks(): Promise<void> {
    this.migration = (await this.get<Meta>(META))?.value.migration;
    this.lastWrittenAt = (await this.get<number>(WRITTEN))?.value ?? null;
    this.restored = (await this.get<Restored>(RESTORED))?.value ?? null;
    if ((this.migration ?? "watching") === "watching") this.#noteTimeAt = 0;
  }

  /** Stops renewing the lease. */
  close(): Promise<void> {
    return this.#lease.stop();
  }

  /** This process's name in the store. */
  get owner(): string {
    return this.#committer.writers[0].id;
  }

  /** Whether this is the one live sidecar with the lowest id. For a moment, two may both lead. */
  get leads(): boolean {
    return this.#peers.entries().every(([peer, { missed }]) =>
      missed > LEADER_MISSED_BEATS || this.#committer.writers.some(({ id }) => id < peer)
    );
  }

  get<T>(key: Key): Promise<Entry<T> | null> {
    return this.#committer.away ? away() : this.#reader.get(key);
  }

  list<T>(range: Range): Promise<Entry<T>[]> {
    return this.#committer.away ? away() : this.#reader.list(range);
  }

  /** Every entry in a range, in order. It is read a page at a time, so it is not one snapshot. */
  async *scan<T>(range: Omit<Range, "limit" | "reverse">): AsyncGenerator<Entry<T>> {
    let { start } = range;
    while (true) {
      const page = await this.list<T>({ ...range, start, limit: SCAN_PAGE });
      yield* page;
      if (page.length < SCAN_PAGE) return;
      start = after(page[page.length - 1].key);
    }
  }

  /**
   * Resolves with the new versionstamp once the change is on disk, or with null if one of its checks
   * failed. It rejects with `OverLimit` or `StoreUnavailable` if nothing was written, and with
   * `StoreUnconfirmed` if the change may have been written.
   */
  async commit(change: Change): Promise<string | null> {
    if (change.writes.length > 0) this.#noteTime(change);
    const commit = (): Promise<string | null> => this.#committer.commit(change);
    const versionstamp =
      await (change.additions.size > 0 ? this.totals.track(change, commit) : commit());
    if (versionstamp === null) await this.rules.refreshAfter(change);
    return versionstamp;
  }

  /** Records that this copy has caught up with what happened after it was made. */
  async clearRestored(): Promise<void> {
    await this.commit(new Change().delete(RESTORED));
    this.restored = null;
  }

  /** Calls `listener` each time that the store answers again after a silence. */
  onReturn(listener: () => void): void {
    this.#committer.onReturn.push(listener);
  }

  /** Rejects unless the store takes a write now. */
  async probe(): Promise<void> {
    await this.commit(new Change());
  }

  /** A counter's total. Other sidecars' shares are up to a second old. */
  count(name: string): number {
    let total = 0;
    for (const { counts } of this.#committer.writers) total += counts[name] ?? 0;
    for (const { value } of this.#peers.values()) total += value.counts[name] ?? 0;
    return total;
  }

  /** Whether the process called `owner` still holds its lease. */
  async isAlive(owner: string): Promise<boolean> {
    return await this.get([...WRITERS, owner]) !== null;
  }

  #noteTime(change: Change): void {
    const now = this.context.runtime.now();
    if (now < this.#noteTimeAt) return;
    change.set(WRITTEN, Math.floor(this.context.clock.earliest())).after(() =>
      this.#noteTimeAt = now + WRITTEN_EVERY_MS
    );
  }

  /** Sets up a new store, or marks an old one for migration, which bars older releases from it. */
  async #checkMeta(upstream: string): Promise<void> {
    const row = await this.get<Meta>(META);
    if (row) assertUsable(row.value, upstream);
    if (row?.value.format === FORMAT_VERSION) {
      this.salt = row.value.salt;
      return;
    }
    const hasFormat1 = row?.value.format === 1 || row?.value.migration === "running";
    const meta: Meta = row
      ? { ...row.value, format: FORMAT_VERSION, migration: hasFormat1 ? "running" : "locking" }
      : { format: FORMAT_VERSION, upstream, salt: this.owner };
    await this.commit(new Change().expect(META, row?.versionstamp ?? null).set(META, meta));
    await this.#checkMeta(upstream);
  }

  /** Renews this process's lease, and ends those of the dead, taking over their counts. */
  async #beat(): Promise<number> {
    await this.#committer.renew();
    const rows = await this.list<WriterRow>({ prefix: WRITERS, limit: MAX_WRITERS });
    const before = this.#peers;
    this.#peers = new Map(
      rows.filter(({ key }) => !this.#committer.writers.some(({ id }) => id === key[1])).map(
        (row) => {
          const id = row.key[1] as string;
          const last = before.get(id);
          return [id, {
            ...row,
            missed: last?.versionstamp === row.versionstamp ? last.missed + 1 : 0,
          }];
        },
      ),
    );
    for (const [id, { key, value, versionstamp, missed }] of this.#peers) {
      if (this.shared && missed < MISSED_BEATS) continue;
      const change = new Change().expect(key, versionstamp).delete(key);
      for (const name in value.counts) change.count(name, value.counts[name]);
      // The dead sidecar may have left rows in the journal.
      change.after(() => this.#peers.delete(id)).after(this.totals.foldSoon);
      await this.#committer.commit(change);
    }
    return this.context.runtime.now() + BEAT_MS;
  }
}

function away(): Promise<never> {
  return Promise.reject(new StoreUnavailable("no answer"));
}
