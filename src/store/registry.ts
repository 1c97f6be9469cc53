import { Change, type Key } from "./change.ts";
import type { Store } from "./store.ts";

/** `value` is undefined if the entry was deleted. */
type Listener<T> = (id: string, value: T | undefined) => void;

export interface RegistryOptions<T> {
  /** Where its rows are, if not under `registry, NAME`. */
  prefix?: Key;
  /** Whether a write is only advice, which fails no commit that requires the rules. */
  isAdvice?(before: T | undefined, after: T | undefined): boolean;
}

/**
 * A small set of named values, such as budgets or tokens, that is stored and also held in memory.
 * Once a write resolves, it binds every commit that requires the rules, in every sidecar.
 */
export class Registry<T> {
  #prefix: Key;
  #values = new Map<string, T>();
  #versionstamps = new Map<string, string>();
  #listeners: Listener<T>[] = [];

  private constructor(
    private readonly store: Store,
    private readonly name: string,
    private readonly options: RegistryOptions<T>,
  ) {
    this.#prefix = options.prefix ?? ["registry", name];
  }

  static async open<T>(
    store: Store,
    name: string,
    options: RegistryOptions<T> = {},
  ): Promise<Registry<T>> {
    const registry = new Registry<T>(store, name, options);
    await store.rules.add(name, () => registry.#load());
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

  /**
   * Resolves with the version of the rules that the write creates, which a function in place of
   * `value` is given. `id` becomes part of a key, so it must be well-formed text of a bounded length.
   */
  set(id: string, value: T | ((version: number) => T)): Promise<number> {
    return this.update(id, (_, version) => value instanceof Function ? value(version) : value);
  }

  async delete(id: string): Promise<void> {
    await this.update(id, () => undefined);
  }

  /** Stores what `edit` makes of the latest value. Undefined deletes it. It may run more than once. */
  update(
    id: string,
    edit: (current: T | undefined, version: number) => T | undefined,
  ): Promise<number> {
    const key = [...this.#prefix, id];
    return this.store.rules.write(this.name, (version) => {
      const before = this.get(id);
      const after = edit(before, version);
      const change = after === undefined ? new Change().delete(key) : new Change().set(key, after);
      change.after((versionstamp) => this.#apply(id, after, versionstamp));
      return { change, isAdvice: this.options.isAdvice?.(before, after) ?? false };
    });
  }

  /** Calls `listener` for each entry that changes, whichever sidecar changed it. */
  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  async #load(): Promise<() => void> {
    const rows = await Array.fromAsync(this.store.scan<T>({ prefix: this.#prefix }));
    return () => {
      const gone = new Set(this.#values.keys());
      for (const { key, value, versionstamp } of rows) {
        const id = key[this.#prefix.length] as string;
        gone.delete(id);
        if (this.#versionstamps.get(id) !== versionstamp) this.#apply(id, value, versionstamp);
      }
      for (const id of gone) this.#apply(id, undefined, "");
    };
  }

  #apply(id: string, value: T | undefined, versionstamp: string): void {
    if (value === undefined) {
      this.#values.delete(id);
      this.#versionstamps.delete(id);
    } else {
      this.#values.set(id, value);
      this.#versionstamps.set(id, versionstamp);
    }
    for (const listener of this.#listeners) listener(id, value);
  }
}
