import { Change, type Key } from "./change.ts";
import type { Entry } from "./reader.ts";
import type { Store } from "./store.ts";
import { Sweep } from "./sweep.ts";

/** On a shared store, a task that a sidecar has begun is left to it for this long. */
const CLAIM_MS = 12_000;
const RETRY_MS = 2000;

/** When to run the task again and with what value, or null if it is done. */
export type Again<T> = { at: number; value: T } | null;

export interface TaskQueueOptions<T> {
  name: string;
  atOnce: number;
  /** Writes added to `change` are committed together with the task's removal or next date. */
  run(id: string, value: T, change: Change): Promise<Again<T>>;
}

/** Durable tasks, each run at least once at or after its time. */
export class TaskQueue<T> {
  #prefix: Key;
  #sweep: Sweep<T>;

  constructor(private readonly store: Store, private readonly options: TaskQueueOptions<T>) {
    this.#prefix = ["task", options.name];
    this.#sweep = new Sweep(store, {
      name: options.name,
      prefix: this.#prefix,
      timed: true,
      atOnce: options.atOnce,
      run: (entry, id) => this.#run(entry, id),
    });
  }

  start(): void {
    this.#sweep.start();
  }

  add(change: Change, at: number, id: string, value: T): Change {
    return change.set([...this.#prefix, at, id], value).after(this.#sweep.wake);
  }

  remove(change: Change, at: number, id: string): Change {
    return change.delete([...this.#prefix, at, id]);
  }

  /** The tasks that are due first. */
  async list(limit: number): Promise<{ at: number; id: string; value: T }[]> {
    const entries = await this.store.list<T>({ prefix: this.#prefix, limit });
    return entries.map(({ key, value }) => ({ at: key[2] as number, id: key[3] as string, value }));
  }

  async #run({ key, value, versionstamp }: Entry<T>, id: string): Promise<void> {
    const { runtime, tasks } = this.store.context;
    try {
      if (this.store.shared) {
        const claim = [...this.#prefix, runtime.now() + CLAIM_MS, id];
        const claimed = await this.store.commit(
          new Change().expect(key, versionstamp).delete(key).set(claim, value),
        );
        if (claimed === null) return;
        [key, versionstamp] = [claim, claimed];
      }
      const change = new Change().expect(key, versionstamp).delete(key);
      const again = await this.options.run(id, value, change);
      await this.store.commit(again ? this.add(change, again.at, id, again.value) : change);
    } catch (error) {
      if (tasks.stopping) return;
      await tasks.sleep(runtime.now() + RETRY_MS);
      // Later, because the sweep passes over a task that is still running.
      runtime.timer(0, this.#sweep.wake);
      throw error;
    }
  }
}
