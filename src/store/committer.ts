import type { Context } from "../base/context.ts";
import { within } from "../base/runtime.ts";
import { addCount, type Change, type Counts, type Key } from "./change.ts";
import { StoreUnavailable, StoreUnconfirmed } from "./errors.ts";
import { type Reader, STORE_TIMEOUT_MS } from "./reader.ts";
import type { Kv } from "./open_kv.ts";

export const WRITERS: Key = ["writer"];

/**
 * One process's row, checked and rewritten by each of its commits. That one row is:
 * - its receipt: after a lost reply, `commit` tells whether the commit applied;
 * - its lease: deleting the row fails every commit that the process still has under way;
 * - its share of the counters, exact because it moves in the same commit as the records.
 */
export interface WriterRow {
  commit: number;
  counts: Counts;
}

/** KV's limits for one atomic, less room for the writer's row. */
const MAX_WRITES = 999;
const MAX_KEY_BYTES = 80_000;
const MAX_BYTES = 810_000;
const RETRY_MS = 500;

interface Pending {
  change: Change;
  resolve(versionstamp: string | null): void;
  reject(error: unknown): void;
}

/**
 * Group commit. KV syncs the disk once for each atomic, so changes that arrive during one commit
 * share the next.
 */
export class Committer {
  /** Names this process in the store. It changes if a peer takes the process for dead. */
  id: string;
  /** True while a commit's fate is unknown. Nothing else is written until it is known. */
  away = false;
  counts: Counts = {};
  #versionstamp: string | null = null;
  #commits = 0;
  #pending: Pending[] = [];
  #busy = false;

  constructor(
    private readonly context: Context,
    private readonly kv: Kv,
    private readonly reader: Reader,
    private readonly maxChecks: number,
  ) {
    this.id = this.#newId();
  }

  /** Resolves with the new versionstamp once the change is on disk, or null if its check failed. */
  commit(change: Change): Promise<string | null> {
    if (this.away) return Promise.reject(new StoreUnavailable("no answer"));
    return new Promise((resolve, reject) => {
      this.#pending.push({ change, resolve, reject });
      if (!this.#busy) this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    while (this.#pending.length > 0) {
      const group = this.#takeGroup();
      try {
        await this.#commitGroup(group);
      } catch (error) {
        this.context.log.failure("store write", error);
        for (const { reject } of group) reject(error);
      }
    }
    this.#busy = false;
  }

  #takeGroup(): Pending[] {
    let [size, writes, keyBytes, valueBytes] = [0, 0, 0, 0];
    const checked = new Set<string>();
    for (const { change } of this.#pending) {
      if (change.check) {
        // In one atomic, two checks of a key would both pass.
        const key = change.check.key.join(" ");
        if (checked.has(key)) break;
        checked.add(key);
      }
      writes += change.writes.length;
      keyBytes += change.keyBytes;
      valueBytes += change.valueBytes;
      const full = checked.size >= this.maxChecks || writes > MAX_WRITES ||
        keyBytes > MAX_KEY_BYTES ||
        keyBytes + valueBytes > MAX_BYTES;
      if (full && size > 0) break;
      size++;
    }
    return this.#pending.splice(0, size);
  }

  async #commitGroup(group: Pending[]): Promise<void> {
    const counts = { ...this.counts };
    const atomic = this.kv.atomic();
    for (const { change } of group) {
      if (change.check) atomic.check(change.check);
      for (const { key, value } of change.writes) {
        if (value === undefined) atomic.delete(key);
        else atomic.set(key, value);
      }
      for (const name in change.counts) addCount(counts, name, change.counts[name]);
    }
    const commit = ++this.#commits;
    const result = await this.#send(atomic, { commit, counts });
    if (result === "silence") return await this.#outwait(group);
    if (result.ok) {
      [this.#versionstamp, this.counts] = [result.versionstamp, counts];
      return succeed(group, result.versionstamp);
    }

    // A commit that applied can still report failure, when its reply was lost and it was repeated.
    const id = this.id;
    const stored = await this.#readRow().catch(() => "silence" as const);
    if (stored === "silence") return await this.#outwait(group);
    if (stored === commit) return succeed(group, this.#versionstamp!);
    if (this.id !== id) throw new StoreUnconfirmed();
    if ("error" in result) throw new StoreUnavailable(result.error);
    await this.#isolate(group);
  }

  #send(
    atomic: Deno.AtomicOperation,
    row: WriterRow,
  ): Promise<Deno.KvCommitResult | Deno.KvCommitError | { ok: false; error: unknown } | "silence"> {
    const key = [...WRITERS, this.id];
    const sent = atomic.check({ key, versionstamp: this.#versionstamp })
      .set(key, JSON.stringify(row))
      .commit().catch((error) => ({ ok: false as const, error }));
    return within<Awaited<typeof sent> | "silence">(
      this.context.runtime,
      STORE_TIMEOUT_MS,
      sent,
      () => "silence",
    );
  }

  /** Catches up with this process's row, and returns the number of its last commit that applied. */
  async #readRow(): Promise<number | null> {
    const row = await this.reader.get<WriterRow>([...WRITERS, this.id]);
    if (!row && this.#versionstamp !== null) {
      this.context.log.write("warn", "another sidecar took over this one's work");
      this.id = this.#newId();
    }
    this.#versionstamp = row?.versionstamp ?? null;
    this.counts = row?.value.counts ?? {};
    return row?.value.commit ?? null;
  }

  /** One failed check fails the whole atomic: turn those changes back, and try the rest again. */
  async #isolate(group: Pending[]): Promise<void> {
    const stale = await Promise.all(group.map(async ({ change: { check } }) => {
      if (!check) return false;
      const entry = await this.reader.get(check.key as Key);
      return (entry?.versionstamp ?? null) !== check.versionstamp;
    }));
    this.#pending.unshift(...group.filter((_, index) => !stale[index]));
    group.forEach(({ resolve }, index) => stale[index] && resolve(null));
  }

  /**
   * A commit that got no answer can land at any later time. Once an empty commit has moved the
   * writer's row it no longer can, so writing resumes only then.
   */
  async #outwait(group: Pending[]): Promise<void> {
    const { lifetime, runtime, log } = this.context;
    this.away = true;
    log.write("error", "the store does not answer");
    for (const { reject } of group) reject(new StoreUnconfirmed());
    for (const { reject } of this.#pending.splice(0)) reject(new StoreUnavailable("no answer"));
    while (!lifetime.stopping) {
      await this.kv.reconnect?.().catch((error) => log.failure("store reconnect", error));
      if (await this.#readRow().then(() => true, () => false)) {
        const row = { commit: ++this.#commits, counts: this.counts };
        const result = await this.#send(this.kv.atomic(), row);
        if (result !== "silence" && result.ok) {
          this.#versionstamp = result.versionstamp;
          this.away = false;
          return log.write("info", "the store answers again");
        }
      }
      await lifetime.sleep(runtime.now() + RETRY_MS);
    }
  }

  #newId(): string {
    return Math.floor(this.context.runtime.random() * 2 ** 52).toString(36);
  }
}

function succeed(group: Pending[], versionstamp: string): void {
  for (const { change, resolve } of group) {
    resolve(versionstamp);
    for (const effect of change.effects) effect(versionstamp);
  }
}
