import type { Context } from "../base/context.ts";
import { Change, type Key } from "./change.ts";
import { StoreUnavailable, StoreUnconfirmed } from "./errors.ts";
import type { Kv } from "./open_kv.ts";
import type { Reader } from "./reader.ts";
import { Writer } from "./writer.ts";

export interface CommitLimits {
  /** In one atomic, the writer's own included. */
  checks: number;
  /** Commits under way at once. */
  writers: number;
  /** Changes that must be waiting for a commit to go beside one that is under way. */
  worthOverlapping: number;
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
 * share the next. Under load that next one is handed to KV early, so that KV never waits for it.
 */
export class Committer {
  readonly writers: Writer[];
  /** Called when the store answers again. A commit that landed unconfirmed has run no effects. */
  readonly onReturn: (() => void)[] = [];
  #pending: Pending[] = [];
  #busy = new Set<Writer>();
  /** Writers with a commit whose fate is unknown. Nothing is written while there are any. */
  #silent = new Set<Writer>();

  constructor(
    private readonly context: Context,
    private readonly kv: Kv,
    private readonly reader: Reader,
    private readonly limits: CommitLimits,
  ) {
    this.writers = Array.from({ length: limits.writers }, () => new Writer(context, kv, reader));
  }

  get away(): boolean {
    return this.#silent.size > 0;
  }

  /** Resolves with the new versionstamp once the change is on disk, or null if its check failed. */
  commit(change: Change): Promise<string | null> {
    if (this.away) return Promise.reject(new StoreUnavailable("no answer"));
    return new Promise((resolve, reject) => {
      this.#pending.push({ change, resolve, reject });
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
    while (this.#pending.length >= (this.#busy.size > 0 ? this.limits.worthOverlapping : 1)) {
      const writer = this.writers.find((writer) => !this.#busy.has(writer));
      if (!writer) return;
      this.#run(writer, this.#takeGroup());
    }
  }

  #takeGroup(): Pending[] {
    let [size, writes, keyBytes, valueBytes] = [0, 0, 0, 0];
    const checked = new Set<unknown>();
    for (const { change } of this.#pending) {
      if (change.check) {
        // In one atomic, two checks of a key would both pass. Its last part tells well enough.
        const key = change.check.key.at(-1);
        if (checked.has(key)) break;
        checked.add(key);
      }
      writes += change.writes.length;
      keyBytes += change.keyBytes;
      valueBytes += change.valueBytes;
      const full = checked.size >= this.limits.checks || writes > MAX_WRITES ||
        keyBytes > MAX_KEY_BYTES || keyBytes + valueBytes > MAX_BYTES;
      if (full && size > 0) break;
      size++;
    }
    return this.#pending.splice(0, size);
  }

  async #run(writer: Writer, group: Pending[]): Promise<void> {
    this.#busy.add(writer);
    try {
      const fate = await writer.commit(group.map(({ change }) => change));
      if (fate === "check_failed") await this.#isolate(group);
      else if (fate === "silence") this.#goSilent(writer, group);
      else {
        for (const { change, resolve } of group) {
          resolve(fate.versionstamp);
          for (const effect of change.effects) effect(fate.versionstamp);
        }
      }
    } catch (error) {
      this.context.log.failure("store write", error);
      for (const { reject } of group) reject(error);
    }
    this.#busy.delete(writer);
    if (!this.away) return this.#dispatch();
    for (const { reject } of this.#pending.splice(0)) reject(new StoreUnavailable("no answer"));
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
