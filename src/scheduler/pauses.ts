import type { Failure } from "../base/errors.ts";
import type { Store } from "../store/store.ts";
import { Table } from "../store/table.ts";

export const SCOPES = ["write", "read", "queue_full", "account", "outage"] as const;
export type Scope = typeof SCOPES[number];

/** A pause lasts until a probe succeeds. No probe goes before `until`; none ends `account`. */
export interface Pause {
  scope: Scope;
  until: number;
  cause: Failure;
  /** Failed probes so far, plus one. */
  failures: number;
  /** Marks the Sume key that was refused. */
  credential: string;
}

const SYNC_MS = 400;

/** The pauses in force. They bind at once in memory, and follow into the store. */
export class Pauses {
  onChange: (scope: Scope) => void = () => {};
  #table: Table<Pause>;
  #current = new Map<Scope, Pause>();
  /** Local changes that the store lacks: the pause to write, or the one that was lifted. */
  #unsaved = new Map<Scope, { pause: Pause; lifted: boolean }>();
  #changes = 0;

  constructor(private readonly store: Store, readonly credential: string) {
    this.#table = new Table(store, "pause");
  }

  async start(): Promise<void> {
    const { tasks, runtime } = this.store.context;
    await this.#load();
    if (!this.store.shared) return;
    tasks.loop("pause sync", async () => {
      await this.#load();
      return runtime.now() + SYNC_MS;
    });
  }

  get size(): number {
    return this.#current.size;
  }

  get(scope: Scope): Pause | undefined {
    return this.#current.get(scope);
  }

  list(): Pause[] {
    return [...this.#current.values()];
  }

  /** Begins or lengthens a pause. Resolves once it is stored, or has failed to be for now. */
  hold(pause: Pause): Promise<void> {
    const { scope, until, cause } = pause;
    const before = this.#current.get(scope);
    if (before && before.until >= until) return Promise.resolve();
    if (!before) this.store.context.log.write("warn", "paused", { scope, code: cause.error.code });
    this.#current.set(scope, pause);
    return this.#changed(pause, false);
  }

  lift(scope: Scope): Promise<void> {
    const pause = this.#current.get(scope);
    if (!pause) return Promise.resolve();
    this.store.context.log.write("info", "resumed", { scope });
    this.#current.delete(scope);
    return this.#changed(pause, true);
  }

  #changed(pause: Pause, lifted: boolean): Promise<void> {
    const { tasks, runtime } = this.store.context;
    const change = { pause, lifted };
    this.#changes++;
    this.#unsaved.set(pause.scope, change);
    this.onChange(pause.scope);
    const persist = async (): Promise<void> => {
      while (this.#unsaved.get(pause.scope) === change && !tasks.stopping) {
        await tasks.sleep(runtime.now() + SYNC_MS);
        await this.#save(pause.scope).catch(() => {});
      }
    };
    return this.#save(pause.scope).catch(() => void tasks.track("pause", persist()));
  }

  async #save(scope: Scope): Promise<void> {
    let change = this.#unsaved.get(scope);
    await this.#table.update(scope, (stored) => {
      change = this.#unsaved.get(scope);
      if (!change) return stored;
      // Another sidecar may have been told to wait longer.
      if (stored && this.#binds(stored) && stored.until > change.pause.until) return stored;
      return change.lifted ? null : change.pause;
    });
    if (this.#unsaved.get(scope) === change) this.#unsaved.delete(scope);
  }

  async #load(): Promise<void> {
    const changes = this.#changes;
    const unsaved = new Set(this.#unsaved.keys());
    const rows = await this.store.list<Pause>({ prefix: ["pause"], limit: SCOPES.length });
    for (const scope of SCOPES) {
      const stored = rows.map((row) => row.value).find((p) => p.scope === scope && this.#binds(p));
      const known = this.#current.get(scope);
      if (stored?.until === known?.until) continue;
      // The read may be older than a change made here, so then it can only lengthen a pause.
      const longer = stored && stored.until > (known?.until ?? this.store.context.runtime.now());
      if (!longer && (changes !== this.#changes || unsaved.has(scope))) continue;
      if (stored) this.#current.set(scope, stored);
      else this.#current.delete(scope);
      this.onChange(scope);
    }
  }

  /** A new Sume key lifts the account pause. */
  #binds({ scope, credential }: Pause): boolean {
    return scope !== "account" || credential === this.credential;
  }
}
