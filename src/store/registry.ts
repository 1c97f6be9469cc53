import { Semaphore } from "../base/semaphore.ts";
import { Wakeup } from "../base/wakeup.ts";
import { Change, type Key } from "./change.ts";
import type { Store } from "./store.ts";

/** Every write to any registry moves this row, so one read tells whether anything has changed. */
const VERSION: Key = ["guard", "registries"];
const POLL_MS = 500;
/** Other sidecars hear of a change within a second. The rest is for their commits under way. */
export const SPREAD_MS = 1500;

/** `value` is undefined if the entry was deleted. */
type Listener<T> = (id: string, value: T | undefined) => void;

/**
 * A small set of named values, such as budgets or tokens, that is stored and also held in memory.
 * A write binds in this process once it resolves, and in other sidecars within a second.
 */
export class Registry<T> {
  #prefix: Key;
  #values = new Map<string, T>();
  #versions = new Map<string, string>();
  #listeners: Listener<T>[] = [];
  /** Writes and reloads take turns, so that an older read never undoes a newer write. */
  #turn = new Semaphore(1);

  private constructor(private readonly store: Store, name: string) {
    this.#prefix = ["registry", name];
  }

  static async open<T>(store: Store, name: string): Promise<Registry<T>> {
    const registry = new Registry<T>(store, name);
    await store.registries.add(() => registry.#reload());
    return registry;
  }

  get size(): number {
    return this.#values.size;
  }

  get(id: string): T | undefined {
    return this.#values.get(id);
  }

  entries(): [id: string, value: T][] {
    return [...this.#values];
  }

  /** `id` becomes part of a key, so it must be well-formed text of a bounded length. */
  set(id: string, value: T): Promise<void> {
    return this.#write(id, value, new Change().set([...this.#prefix, id], value));
  }

  delete(id: string): Promise<void> {
    return this.#write(id, undefined, new Change().delete([...this.#prefix, id]));
  }

  /** Calls `listener` for each entry that changes, whichever sidecar changed it. */
  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  async #write(id: string, value: T | undefined, change: Change): Promise<void> {
    change.set(VERSION).after((versionstamp) => this.#apply(id, value, versionstamp));
    await this.#turn.spend(1, () => this.store.commit(change));
  }

  #reload(): Promise<void> {
    return this.#turn.spend(1, async () => {
      const rows = await Array.fromAsync(this.store.scan<T>({ prefix: this.#prefix }));
      const gone = new Set(this.#values.keys());
      for (const { key, value, versionstamp } of rows) {
        const id = key[this.#prefix.length] as string;
        gone.delete(id);
        if (this.#versions.get(id) !== versionstamp) this.#apply(id, value, versionstamp);
      }
      for (const id of gone) this.#apply(id, undefined, "");
    });
  }

  #apply(id: string, value: T | undefined, versionstamp: string): void {
    if (value === undefined) {
      this.#values.delete(id);
      this.#versions.delete(id);
    } else {
      this.#values.set(id, value);
      this.#versions.set(id, versionstamp);
    }
    for (const listener of this.#listeners) listener(id, value);
  }
}

/** Reloads all the registries of one store when any of them has changed. */
export class RegistryWatch {
  #reloads: (() => Promise<void>)[] = [];
  /** Every registry holds at least what was stored at this version. */
  #version: string | null = null;

  constructor(private readonly store: Store) {}

  /** Loads a registry, and keeps it up to date from then on. */
  async add(reload: () => Promise<void>): Promise<void> {
    if (this.#reloads.push(reload) === 1) this.#start();
    await reload();
  }

  /** Resolves once a change that was stored at `since` binds in every sidecar. */
  async untilSpread(since = Infinity): Promise<void> {
    const { shared, context: { runtime, tasks } } = this.store;
    if (shared) await tasks.sleep(Math.min(since, runtime.now()) + SPREAD_MS);
  }

  #start(): void {
    const { tasks, runtime } = this.store.context;
    const wakeup = new Wakeup(runtime);
    // A write whose answer was lost may have been stored all the same.
    this.store.onReturn(wakeup.wake);
    tasks.loop("registries", async () => {
      const startedAt = runtime.now();
      const version = (await this.store.get(VERSION))?.versionstamp ?? null;
      if (version !== this.#version) await Promise.all(this.#reloads.map((reload) => reload()));
      this.#version = version;
      return this.store.shared ? startedAt + POLL_MS : Infinity;
    }, wakeup);
  }
}
