import assert from "node:assert";
import { Change, type Key } from "./change.ts";
import { after } from "./keys.ts";
import type { Entry } from "./reader.ts";
import type { Store } from "./store.ts";
import { Sweep } from "./sweep.ts";

/** On a shared store, a task that a sidecar has begun is left to it for this long. */
const CLAIM_MS = 12_000;
const RETRY_MS = 2000;

/** When to run the task again and with what value, or null if it is done. */
export type Again<T> = { at: number; value: T } | null;

/** Does a task. What it adds to `change` is committed with the task's removal or its next date. */
export type RunTask<T> = (id: string, value: T, change: Change) => Promise<Again<T>>;

export interface Task<T> {
  at: number;
  id: string;
  value: T;
  versionstamp: string;
}

export interface TaskQueueOptions<T> {
  /** Part of the tasks' keys, and so of the stored format. */
  name: string;
  /** How many tasks may be running at once. */
  atOnce: number;
  /** A task dated further ahead than this was written under a wrong clock, and is due now. */
  longestDelayMs?: number;
  /** How long a task keeps its place after it has run, to hold a long queue to a gentle pace. */
  restMs?: number;
  /** How often to look for tasks that other sidecars added or left behind. */
  sharedPollMs?: number;
}

/**
 * Stored tasks, each of which runs at or after its time. A task runs again if its process dies or
 * `run` throws, so it must be safe to repeat. What it adds to its change is committed only once.
 */
export class TaskQueue<T> {
  #prefix: Key;
  #sweep: Sweep<T>;
  #run: RunTask<T> | undefined;

  constructor(private readonly store: Store, private readonly options: TaskQueueOptions<T>) {
    this.#prefix = ["task", options.name];
    this.#sweep = new Sweep(store, {
      name: options.name,
      prefix: this.#prefix,
      timed: true,
      // The margin covers a claim, and a task from a sidecar whose clock is a little ahead.
      longestDelayMs: (options.longestDelayMs ?? Infinity) + 2 * CLAIM_MS,
      sharedPollMs: options.sharedPollMs,
      atOnce: options.atOnce,
      run: (entry, id) => this.#runEntry(entry, id),
    });
  }

  /** Begins to run the tasks. They can be added before this, or by a process that never runs them. */
  start(run: RunTask<T>): void {
    this.#run = run;
    this.#sweep.start();
  }

  /** Makes `change` store a task. Its time and its id together name it. */
  add(change: Change, at: number, id: string, value: T): Change {
    return change.set([...this.#prefix, at, id], value).after(() =>
      this.#sweep.wakeAt(Math.floor(at))
    );
  }

  remove(change: Change, at: number, id: string): Change {
    return change.delete([...this.#prefix, at, id]);
  }

  /** The tasks that are due first. */
  async list(limit: number): Promise<{ at: number; id: string; value: T }[]> {
    const entries = await this.store.list<T>({ prefix: this.#prefix, limit });
    return entries.map(({ key, value }) => ({ at: key[2] as number, id: key[3] as string, value }));
  }

  /** Every task in order of time, or those after the one that `last` names. */
  async *scan(last?: [at: number, id: string]): AsyncGenerator<Task<T>> {
    const start = last && after([...this.#prefix, ...last]);
    for await (
      const { key, value, versionstamp } of this.store.scan<T>({ prefix: this.#prefix, start })
    ) {
      yield { at: key[2] as number, id: key[3] as string, value, versionstamp };
    }
  }

  /** Makes `change` remove the task, and fail if it has run or moved since it was read. */
  take(change: Change, { at, id, versionstamp }: Task<T>): Change {
    return this.remove(change.expect([...this.#prefix, at, id], versionstamp), at, id);
  }

  async #runEntry({ key, value, versionstamp }: Entry<T>, id: string): Promise<void> {
    const { runtime, tasks } = this.store.context;
    assert(this.#run);
    try {
      if (this.store.shared) {
        // Moving the task into the future hides it from other sidecars, unless this one dies.
        const claim = [...this.#prefix, runtime.now() + CLAIM_MS, id];
        const claimed = await this.store.commit(
          new Change().expect(key, versionstamp).delete(key).set(claim, value),
        );
        if (claimed === null) return;
        [key, versionstamp] = [claim, claimed];
      }
      const change = new Change().expect(key, versionstamp).delete(key);
      const again = await this.#run(id, value, change);
      await this.store.commit(again ? this.add(change, again.at, id, again.value) : change);
      if (this.options.restMs) await tasks.sleep(runtime.now() + this.options.restMs);
    } catch (error) {
      if (tasks.stopping) return;
      await tasks.sleep(runtime.now() + RETRY_MS);
      // The sweep passes over a task that is still running, so it is woken after this returns.
      runtime.timer(0, this.#sweep.wake);
      throw error;
    }
  }
}
