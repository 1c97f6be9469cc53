import { Wakeup } from "../base/wakeup.ts";
import { Semaphore } from "../base/semaphore.ts";
import type { Key } from "./change.ts";
import { after } from "./keys.ts";
import type { Entry } from "./reader.ts";
import type { Store } from "./store.ts";

/** Usually few entries are due, so a pass begins with a small page. */
const FIRST_PAGE = 16;
const PAGE = 128;
/** This process wakes a sweep when it adds an entry. Polls find what others added or left behind. */
const SHARED_POLL_MS = 500;
const ALONE_POLL_MS = 30_000;

export interface SweepOptions<T> {
  /** Names the sweep in the log. */
  name: string;
  /** Keys are `[...prefix, id]`, or `[...prefix, dueAt, id]` if `timed`. */
  prefix: Key;
  timed: boolean;
  /** An entry dated further ahead than this was written under a wrong clock, and is due now. */
  longestDelayMs?: number;
  /** How often to look for entries that other sidecars added or left behind. */
  sharedPollMs?: number;
  /** How many entries may be running at once. */
  atOnce: number;
  /** It must delete or move the entry when its work is done, or the next pass runs it again. */
  run(entry: Entry<T>, id: string): Promise<void>;
}

/**
 * A background loop that hands each entry under a prefix to `run`, in the order of their keys. It
 * holds only one page of them in memory, and never runs an entry that it is still running.
 */
export class Sweep<T> {
  /** Call this when an entry has been added. */
  readonly wake: () => void;
  #wakeup: Wakeup;
  #slots: Semaphore;
  #running = new Set<string>();
  /** When the next pass begins, or null during a pass. */
  #nextPassAt: number | null = null;
  /** The earliest time of the entries that have been added since the last pass began. */
  #addedDueAt = Infinity;

  constructor(private readonly store: Store, private readonly options: SweepOptions<T>) {
    this.#wakeup = new Wakeup(store.context.runtime);
    this.#slots = new Semaphore(options.atOnce);
    this.wake = this.#wakeup.wake;
    store.onReturn(this.wake);
  }

  /** Call this in place of `wake` for an entry with a time. It costs no read before that time. */
  wakeAt(dueAt: number): void {
    this.#addedDueAt = Math.min(this.#addedDueAt, dueAt);
    if (this.#nextPassAt !== null && dueAt < this.#nextPassAt) this.wake();
  }

  start(): void {
    this.store.context.tasks.loop(this.options.name, async () => {
      [this.#nextPassAt, this.#addedDueAt] = [null, Infinity];
      const nextAt = await this.#pass();
      return this.#nextPassAt = Math.min(nextAt, this.#addedDueAt);
    }, this.#wakeup);
  }

  /** Starts every entry that is due, and returns the time of the next pass. */
  async #pass(): Promise<number> {
    const { runtime, tasks } = this.store.context;
    const { prefix, timed, longestDelayMs = Infinity } = this.options;
    const pollMs = this.store.shared ? this.options.sharedPollMs ?? SHARED_POLL_MS : ALONE_POLL_MS;
    let nextDueAt = Infinity;
    let start: Key | undefined;
    for (let limit = FIRST_PAGE;; limit = PAGE) {
      // An entry that was running when the read began may be gone by the time the page arrives.
      const wasRunning = new Set(this.#running);
      const page = await this.store.list<T>({ prefix, start, limit });
      let isLastWaiting = false;
      for (const entry of page) {
        const dueAt = timed ? Math.floor(entry.key[prefix.length] as number) : 0;
        const delayMs = dueAt - runtime.now();
        isLastWaiting = delayMs > 0 && delayMs <= longestDelayMs;
        if (isLastWaiting) nextDueAt = Math.min(nextDueAt, dueAt);
        else if (!wasRunning.has(this.#nameOf(entry))) await this.#begin(entry);
        if (tasks.stopping) return Infinity;
      }
      if (page.length < limit || (isLastWaiting && longestDelayMs === Infinity)) break;
      // After an entry that must wait, only those dated too far ahead can be due.
      start = isLastWaiting
        ? [...prefix, runtime.now() + longestDelayMs + 1]
        : after(page[page.length - 1].key);
    }
    return Math.min(nextDueAt, runtime.now() + pollMs);
  }

  /** Waits for a free slot, and starts the entry without waiting for its end. */
  async #begin(entry: Entry<T>): Promise<void> {
    const { tasks } = this.store.context;
    await this.#slots.take(1);
    if (tasks.stopping) return;
    const name = this.#nameOf(entry);
    this.#running.add(name);
    tasks.track(this.options.name, this.options.run(entry, entry.key.at(-1) as string)).then(() => {
      this.#running.delete(name);
      this.#slots.give(1);
    });
  }

  #nameOf({ key }: Entry<T>): string {
    return key.slice(this.options.prefix.length).join(" ");
  }
}
