import type { Context } from "../base/context.ts";
import { within } from "../base/runtime.ts";
import { type Change, type Key, sharedChecksOf } from "./change.ts";
import { StoreUnavailable, StoreUnconfirmed } from "./errors.ts";
import { journalFor } from "./journal.ts";
import type { Atomic, Kv } from "./open_kv.ts";
import { type Reader, STORE_TIMEOUT_MS } from "./reader.ts";

type Counts = Record<string, number>;

export const WRITERS: Key = ["owner"];

/**
 * A writer's row, checked and rewritten by each of its commits. That one row is:
 * - its receipt: after a lost reply, `commit` tells whether the commit applied;
 * - its lease: deleting the row fails any commit that the writer still has under way;
 * - its share of the counters, exact because it moves in the same commit as the records.
 */
export interface WriterRow {
  commit: number;
  counts: Counts;
}

/** After "silence" the commit can land at any later time, until `fence` has succeeded. */
export type Fate = { versionstamp: string } | "check_failed" | "silence";

type Result = Deno.KvCommitResult | Deno.KvCommitError | { ok: false; error: unknown } | "silence";

/** Makes one atomic commit at a time, and finds out what became of it. */
export class Writer {
  /** It changes if a peer takes this process for dead. */
  id: string;
  counts: Counts = {};
  #versionstamp: string | null = null;
  #commits = 0;

  constructor(
    private readonly context: Context,
    private readonly kv: Kv,
    private readonly reader: Reader,
    private readonly isRemote: boolean,
  ) {
    this.id = this.#newId();
  }

  async commit(changes: Change[]): Promise<Fate> {
    try {
      this.kv.assertInPlace?.();
    } catch (error) {
      throw new StoreUnavailable(error);
    }
    const counts = { ...this.counts };
    const { id } = this;
    const commit = ++this.#commits;
    const journal = journalFor(changes, [id, commit]);
    const atomic = this.kv.atomic();
    for (const { key, versionstamp } of sharedChecksOf(changes)) {
      atomic.check({ key, versionstamp });
    }
    for (const change of journal ? [...changes, journal] : changes) {
      for (const check of change.checks) atomic.check(check);
      for (const { key, value } of change.writes) {
        if (value === undefined) atomic.delete(key);
        else atomic.set(key, value);
      }
      for (const [name, amount] of change.counts) counts[name] = (counts[name] ?? 0) + amount;
    }
    const result = await this.#send(atomic, { commit, counts });
    if (result === "silence") return result;
    if (result.ok) {
      [this.#versionstamp, this.counts] = [result.versionstamp, counts];
      return result;
    }

    // A commit that applied can still report failure, when its reply was lost and it was repeated.
    const stored = await this.#readRow();
    if (stored === "silence") return stored;
    if (stored === commit) return { versionstamp: this.#versionstamp! };
    if (this.id !== id) throw new StoreUnconfirmed();
    if (!("error" in result)) return "check_failed";
    // A request that failed on its way to a server may still arrive there.
    if (this.isRemote) {
      this.context.log.failure("store write", new StoreUnavailable(result.error));
      return "silence";
    }
    throw new StoreUnavailable(result.error);
  }

  /** Moves the row with an empty commit, so that no earlier one can land. Returns whether it did. */
  async fence(): Promise<boolean> {
    if (await this.#readRow() === "silence") return false;
    return typeof await this.commit([]).catch(() => "failed") === "object";
  }

  #send(atomic: Atomic, row: WriterRow): Promise<Result> {
    const key = [...WRITERS, this.id];
    atomic.check({ key, versionstamp: this.#versionstamp });
    atomic.set(key, JSON.stringify(row));
    const sent = atomic.commit().catch((error) => ({ ok: false as const, error }));
    return within<Result>(this.context.runtime, STORE_TIMEOUT_MS, sent, () => "silence");
  }

  /** Catches up with the row, and returns the number of the last commit that applied. */
  async #readRow(): Promise<number | null | "silence"> {
    const row = await this.reader.get<WriterRow>([...WRITERS, this.id]).catch(() => undefined);
    if (row === undefined) return "silence";
    if (!row && this.#versionstamp !== null) {
      this.context.log.write("warn", "another sidecar took over this one's work");
      this.id = this.#newId();
    }
    this.#versionstamp = row?.versionstamp ?? null;
    this.counts = row?.value.counts ?? {};
    return row?.value.commit ?? null;
  }

  #newId(): string {
    return Math.floor(this.context.runtime.random() * 2 ** 52).toString(36);
  }
}
