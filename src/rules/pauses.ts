import { Semaphore } from "../base/semaphore.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type Scope, SCOPES } from "../sume/traffic.ts";
import { MAX_WAIT_MS } from "../sume/waits.ts";
import type { Pause } from "./pause.ts";

/** How often a failed write is tried again. */
const RETRY_MS = 400;
/** A smaller difference between two readings of the clock's offset is rounding, and not a step. */
const CLOCK_STEP_MS = 1000;

/** A pause as it is stored, in the time of the process that wrote it. */
type Row = Pause & { writer?: string };

/** A pause in force. */
interface Entry {
  row: Row;
  /** In this process's time. */
  pause: Pause;
}

/** The pauses in force. They bind at once in memory, and follow into the store. */
export class Pauses {
  #entries = new Map<Scope, Entry>();
  /** Local changes that the store lacks: the pause to write, or the one that was lifted. */
  #unsaved = new Map<Scope, { entry: Entry; lifted: boolean }>();
  /** Saves take turns, so that a burst of changes is stored as its first and its last. */
  #saving = new Semaphore(1);
  #onStored: (changed: Scope[]) => void = () => {};
  #clockOffset: number;
  /** For each scope, the last row that `load` found, and how far its times had to be moved. */
  #lastFound = new Map<Scope, { renewedAt: number; shiftMs: number }>();

  private constructor(
    readonly store: Store,
    readonly credential: string,
    private readonly rows: Registry<Row>,
  ) {
    this.#clockOffset = this.#readClockOffset();
  }

  static async open(store: Store, credential: string): Promise<Pauses> {
    const rows = await Registry.open<Row>(store, "pauses", {
      prefix: ["pause"],
      // Only the beginning of a pause must stop the sends that are being decided on.
      isAdvice: (before, after) => before !== undefined || after === undefined,
    });
    return new Pauses(store, credential, rows);
  }

  /** Takes up the stored pauses, now and whenever they change, and names the scopes that did. */
  follow(listener: (changed: Scope[]) => void): void {
    this.#onStored = listener;
    this.rows.onChange(() => this.#load());
    this.#load(-Infinity);
  }

  get size(): number {
    return this.#entries.size;
  }

  get(scope: Scope): Pause | undefined {
    const entry = this.#entries.get(scope);
    if (entry) this.#followClock();
    return entry?.pause;
  }

  list(): Pause[] {
    this.#followClock();
    return [...this.#entries.values()].map(({ pause }) => pause);
  }

  /** Begins or replaces a pause. If this rejects, the pause binds here and is stored later. */
  set(pause: Pause): Promise<void> {
    const { scope, cause: { error } } = pause;
    this.#followClock();
    if (!this.#entries.has(scope)) {
      this.store.context.log.write("warn", "paused", {
        scope,
        code: error.code,
        cause: error.message,
      });
    }
    const entry = { row: { ...pause, writer: this.store.owner }, pause };
    this.#entries.set(scope, entry);
    return this.#changed(entry, false);
  }

  /** Ends a pause. If this rejects, the pause has ended here and is removed from the store later. */
  lift(scope: Scope): Promise<void> {
    const entry = this.#entries.get(scope);
    if (!entry) return Promise.resolve();
    this.store.context.log.write("info", "resumed", { scope });
    this.#entries.delete(scope);
    return this.#changed(entry, true);
  }

  /** Takes up what an earlier process or another sidecar stored. */
  #load(readAt = this.store.rules.readAt): void {
    const { runtime } = this.store.context;
    const now = runtime.now();
    this.#followClock();
    const changed: Scope[] = [];
    for (const scope of SCOPES) {
      const row = this.#stored(scope);
      const known = this.#entries.get(scope);
      if (isSameRow(row, known?.row)) continue;
      const stored = row && { row, pause: this.#inLocalTime(row, readAt) };
      if (stored) {
        const { renewedAt } = stored.row;
        this.#lastFound.set(scope, { renewedAt, shiftMs: stored.pause.renewedAt - renewedAt });
        // Another sidecar's shorter wait does not undo a longer one that was heard of here.
        stored.pause.until = Math.max(stored.pause.until, known?.pause.until ?? 0);
      }
      // Until a change made here is stored, the store can only lengthen a pause.
      const isLonger = stored && stored.pause.until > (known?.pause.until ?? now);
      if (!isLonger && this.#unsaved.has(scope)) continue;
      if (stored) this.#entries.set(scope, stored);
      else this.#entries.delete(scope);
      changed.push(scope);
    }
    if (changed.length > 0) this.#onStored(changed);
  }

  #stored(scope: Scope): Row | undefined {
    const row = this.rows.get(scope);
    return row && this.#binds(row) ? row : undefined;
  }

  async #changed(entry: Entry, lifted: boolean): Promise<void> {
    const { tasks, runtime } = this.store.context;
    const { scope } = entry.pause;
    const change = { entry, lifted };
    this.#unsaved.set(scope, change);
    const keepTrying = async (): Promise<void> => {
      while (this.#unsaved.get(scope) === change && !tasks.stopping) {
        await tasks.sleep(runtime.now() + RETRY_MS);
        await this.#save(scope).catch(() => {});
      }
    };
    try {
      await this.#save(scope);
    } catch (error) {
      tasks.track("pause", keepTrying());
      throw error;
    }
  }

  #save(scope: Scope): Promise<void> {
    return this.#saving.spend(1, async () => {
      const change = this.#unsaved.get(scope);
      if (!change) return;
      const { entry, lifted } = change;
      await this.rows.update(scope, (stored) => {
        if (stored && this.#outlasts(stored, entry, lifted)) return stored;
        return lifted ? undefined : entry.row;
      });
      if (this.#unsaved.get(scope) === change) this.#unsaved.delete(scope);
      this.#load();
    });
  }

  /** Whether the stored row is another sidecar's, which was told to wait longer. */
  #outlasts(stored: Row, { row, pause }: Entry, lifted: boolean): boolean {
    if (!this.store.shared || !this.#binds(stored) || isSameRow(stored, row)) return false;
    const now = this.store.context.runtime.now();
    const { until } = this.#inLocalTime(stored);
    // Its writer ends it at its own time, which may be sooner than the time that it was given here.
    return (lifted ? until : Math.min(until, stored.until)) > Math.max(pause.until, now);
  }

  /**
   * A row cannot have been written in the future, nor, if it is new, before the store was last
   * read. One that seems to be was written under another clock, so its wait counts from now.
   */
  #inLocalTime(row: Row, readAt = this.store.rules.readAt): Pause {
    const { runtime } = this.store.context;
    const now = runtime.now();
    // Release 0.1.0 stored neither `since` nor `renewedAt`.
    const renewedAt = row.renewedAt ?? Math.max(Math.min(row.until, now), row.until - MAX_WAIT_MS);
    const pause = { ...row, renewedAt, since: row.since ?? renewedAt };
    const found = this.#lastFound.get(row.scope);
    if (found?.renewedAt === renewedAt) {
      return shifted(pause, Math.min(found.shiftMs, now - renewedAt));
    }
    const lastReadAt = now - (runtime.monotonic() - readAt);
    const isTooOld = renewedAt < lastReadAt && row.writer !== this.store.owner;
    return renewedAt > now || isTooOld ? shifted(pause, now - renewedAt) : pause;
  }

  /** A new Sume key lifts the account pause. */
  #binds({ scope, credential }: Pause): boolean {
    return scope !== "account" || credential === this.credential;
  }

  /** When the sidecar's clock is corrected, the pauses move with it and so keep their length. */
  #followClock(): void {
    const offset = this.#readClockOffset();
    const stepMs = Math.round(offset - this.#clockOffset);
    if (Math.abs(stepMs) < CLOCK_STEP_MS) return;
    this.#clockOffset = offset;
    for (const entry of this.#entries.values()) entry.pause = shifted(entry.pause, stepMs);
  }

  #readClockOffset(): number {
    const { runtime } = this.store.context;
    return runtime.now() - runtime.monotonic();
  }
}

function isSameRow(a: Pause | undefined, b: Pause | undefined): boolean {
  return a?.until === b?.until && a?.failures === b?.failures &&
    a?.balanceMicros === b?.balanceMicros &&
    a?.balanceUnreadable === b?.balanceUnreadable;
}

function shifted(pause: Pause, byMs: number): Pause {
  const { since, renewedAt, until } = pause;
  return { ...pause, since: since + byMs, renewedAt: renewedAt + byMs, until: until + byMs };
}
