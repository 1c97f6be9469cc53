import { Semaphore } from "../base/semaphore.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type Scope, SCOPES } from "../sume/traffic.ts";
import { MAX_WAIT_MS } from "../sume/waits.ts";
import { leftMs, type Wait } from "./holds.ts";
import type { Pause } from "./pause.ts";

/** How often a failed write is tried again. */
const RETRY_MS = 400;

/** A pause as it is stored, in the time of the process that wrote it. */
type Row = Pause & { writer?: string };

/** A pause, and its wait as this process counts it. */
interface Entry {
  row: Row;
  wait: Wait;
}

/** The pauses in force. They bind at once in memory, and follow into the store. */
export class Pauses {
  #inForce = new Map<Scope, Entry>();
  #stored = new Map<Scope, Entry>();
  /** Local changes that the store lacks: the pause to write, or the one that was lifted. */
  #unsaved = new Map<Scope, { entry: Entry; lifted: boolean }>();
  /** Saves take turns, so that a burst of changes is stored as its first and its last. */
  #saving = new Semaphore(1);
  #onTakenUp: (scope: Scope) => void = () => {};

  private constructor(
    readonly store: Store,
    readonly credential: string,
    private readonly rows: Registry<Row>,
  ) {}

  static async open(store: Store, credential: string): Promise<Pauses> {
    const rows = await Registry.open<Row>(store, "pauses", {
      prefix: ["pause"],
      // Only the beginning of a pause must stop the sends that are being decided on.
      isAdvice: (before, after) => before !== undefined || after === undefined,
    });
    return new Pauses(store, credential, rows);
  }

  /** Takes up what an earlier process stored, and from now on what other sidecars store. */
  follow(onTakenUp: (scope: Scope) => void): void {
    this.#onTakenUp = onTakenUp;
    for (const scope of SCOPES) this.#noteStored(scope, -Infinity);
    this.rows.onChange((scope) => this.#noteStored(scope as Scope, this.store.rules.readAt));
  }

  get size(): number {
    return this.#inForce.size;
  }

  /** The pause, with its times as this process's clock now shows them. */
  get(scope: Scope): Pause | undefined {
    const entry = this.#inForce.get(scope);
    if (!entry) return undefined;
    const { row, wait } = entry;
    const renewedAt = this.store.context.clock.timeAt(wait.from);
    const since = renewedAt - (row.renewedAt - row.since);
    return { ...row, since, renewedAt, until: renewedAt + wait.forMs };
  }

  list(): Pause[] {
    return [...this.#inForce.keys()].flatMap((scope) => this.get(scope) ?? []);
  }

  /** Begins or replaces a pause. If this rejects, the pause binds here and is stored later. */
  set(pause: Pause): Promise<void> {
    const { log, clock } = this.store.context;
    const { scope, cause: { error }, renewedAt, until } = pause;
    if (!this.#inForce.has(scope)) {
      log.write("warn", "paused", { scope, code: error.code, cause: error.message });
    }
    const wait = { from: clock.monotonicAt(renewedAt), forMs: until - renewedAt };
    const entry = { row: { ...pause, writer: this.store.owner }, wait };
    this.#inForce.set(scope, entry);
    return this.#changed(entry, false);
  }

  /** Ends a pause. If this rejects, the pause has ended here and is removed from the store later. */
  lift(scope: Scope): Promise<void> {
    const entry = this.#inForce.get(scope);
    if (!entry) return Promise.resolve();
    this.store.context.log.write("info", "resumed", { scope });
    this.#inForce.delete(scope);
    return this.#changed(entry, true);
  }

  /** The store's pause has changed since it was read at `readAt`, in monotonic time. */
  #noteStored(scope: Scope, readAt: number): void {
    const found = this.rows.get(scope);
    // A new Sume key lifts the account pause.
    if (found && (scope !== "account" || found.credential === this.credential)) {
      const row = withAllTimes(found, this.store.context.runtime.now());
      const before = this.#stored.get(scope);
      const isSameWait = before?.row.renewedAt === row.renewedAt;
      const from = isSameWait ? before.wait.from : this.#startOf(row, readAt);
      this.#stored.set(scope, { row, wait: { from, forMs: row.until - row.renewedAt } });
    } else this.#stored.delete(scope);
    this.#takeUp(scope);
  }

  /**
   * A row cannot have been written in the future, nor, if it is new, before the store was last
   * read. One that seems to be was written under another clock, so its wait counts from now.
   */
  #startOf({ renewedAt, writer }: Row, readAt: number): number {
    const { clock, runtime } = this.store.context;
    const [from, now] = [clock.monotonicAt(renewedAt), runtime.monotonic()];
    return from > now || (from < readAt && writer !== this.store.owner) ? now : from;
  }

  #takeUp(scope: Scope): void {
    const [stored, known] = [this.#stored.get(scope), this.#inForce.get(scope)];
    if (isSameRow(stored?.row, known?.row)) return;
    const isLonger = this.#leftMs(stored) > this.#leftMs(known);
    // Until a change made here is stored, the store can only make a pause longer.
    if (!isLonger && this.#unsaved.has(scope)) return;
    // Another sidecar's shorter wait does not undo a longer one that was heard of here.
    const wait = this.#leftMs(known) > this.#leftMs(stored) ? known?.wait : stored?.wait;
    if (stored && wait) this.#inForce.set(scope, { row: stored.row, wait });
    else this.#inForce.delete(scope);
    this.#onTakenUp(scope);
  }

  async #changed(entry: Entry, lifted: boolean): Promise<void> {
    const { tasks, runtime } = this.store.context;
    const { scope } = entry.row;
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
        if (this.#isOutlasted(entry, lifted)) return stored;
        return lifted ? undefined : entry.row;
      });
      if (this.#unsaved.get(scope) === change) this.#unsaved.delete(scope);
      this.#takeUp(scope);
    });
  }

  /** Whether the store holds the pause of another sidecar, which was told to wait longer. */
  #isOutlasted(entry: Entry, lifted: boolean): boolean {
    const stored = this.#stored.get(entry.row.scope);
    if (!this.store.shared || !stored || isSameRow(stored.row, entry.row)) return false;
    // Its writer ends it at its own time, which may be sooner than the time that it was given here.
    return this.#leftMs(stored) > this.#leftMs(entry) &&
      (lifted || stored.row.until > entry.row.until);
  }

  #leftMs(entry: Entry | undefined): number {
    return entry ? leftMs(entry.wait, this.store.context.runtime) : 0;
  }
}

/** Release 0.1.0 stored neither `since` nor `renewedAt`. */
function withAllTimes(row: Row, now: number): Row {
  const renewedAt = row.renewedAt ?? Math.max(Math.min(row.until, now), row.until - MAX_WAIT_MS);
  return { ...row, renewedAt, since: row.since ?? renewedAt };
}

function isSameRow(a: Pause | undefined, b: Pause | undefined): boolean {
  return a?.until === b?.until && a?.failures === b?.failures &&
    a?.balanceMicros === b?.balanceMicros &&
    a?.balanceUnreadable === b?.balanceUnreadable;
}
