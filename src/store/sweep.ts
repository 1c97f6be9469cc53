import { Wakeup } from "../base/wakeup.ts";
import { Semaphore } from "../base/semaphore.ts";
import type { Key } from "./change.ts";
import type { Entry } from "./reader.ts";
import type { Store } from "./store.ts";

const PAGE = 128;
/** Work that this process adds rings the wakeup. The ticks find what others added or left. */
const SHARED_TICK_MS = 500;
const ALONE_TICK_MS = 30_000;

export interface SweepOptions<T> {
  name: string;
  /** Keys are `[...prefix, id]`, or `[...prefix, dueAt, id]` if `timed`. */
  prefix: Key;
  timed: boolean;
  atOnce: number;
  run(entry: Entry<T>, id: string): Promise<void>;
}

/** Feeds the entries under a prefix to `run`, in order, holding only a page of them in memory. */
export class Sweep<T> {
  /** Call when an entry has been added. */
  readonly wake: () => void;
  #wakeup: Wakeup;
  #slots: Semaphore;
  #active = new Set<string>();

  constructor(private readonly store: Store, private readonly options: SweepOptions<T>) {
    this.#wakeup = new Wakeup(store.context.runtime);
    this.#slots = new Semaphore(options.atOnce);
    this.wake = this.#wakeup.wake;
    store.onReturn(this.wake);
  }

  start(): void {
    this.store.context.tasks.loop(this.options.name, () => this.#pass(), this.#wakeup);
  }

  async #pass(): Promise<number> {
    const { runtime, tasks } = this.store.context;
    const { name, prefix, timed, run } = this.options;
    const tickMs = this.store.shared ? SHARED_TICK_MS : ALONE_TICK_MS;
    let start: Key | undefined;
    while (true) {
      // An entry that was running when the read began may be gone by the time the page arrives.
      const running = new Set(this.#active);
      const page = await this.store.list<T>({ prefix, start, limit: PAGE });
      for (const entry of page) {
        const dueAt = timed ? Math.floor(entry.key[prefix.length] as number) : 0;
        if (dueAt > runtime.now()) return Math.min(dueAt, runtime.now() + tickMs);
        const place = entry.key.slice(prefix.length).join(" ");
        if (running.has(place)) continue;
        await this.#slots.take(1);
        if (tasks.stopping) return Infinity;
        this.#active.add(place);
        tasks.track(name, run(entry, entry.key.at(-1) as string)).then(() => {
          this.#active.delete(place);
          this.#slots.give(1);
        });
      }
      if (page.length < PAGE) return runtime.now() + tickMs;
      start = after(page.at(-1)!.key);
    }
  }
}

/** The first key that sorts after `key`, among those that the store uses. */
export function after(key: Key): Key {
  return [...key, ""];
}
