import assert from "node:assert";
import { LRUCache } from "lru-cache";
import { idToken } from "../base/ids.ts";
import { risingId } from "../base/rising_ids.ts";
import type { Spend } from "../spend/spend.ts";
import { Change, type Key } from "../store/change.ts";
import type { Payloads } from "../store/payloads.ts";
import type { Store } from "../store/store.ts";
import { Sweep } from "../store/sweep.ts";
import { Table } from "../store/table.ts";
import type { Snapshot } from "../model/call.ts";
import { addEndingEvent, type EventSink } from "../events/events.ts";
import { FollowUps } from "./follow_ups.ts";
import { type JobLink, KEYS, writeIndexes } from "./indexes.ts";
import { isStorableKey } from "../model/keys.ts";
import { Lines } from "./lines.ts";
import { fitted } from "../model/record_size.ts";
import { isSending, payloadsOf, type Submit, withoutFutureWaits } from "../model/submit.ts";
import { addToBatch, addToCounts } from "./tallies.ts";

export interface RepositoryDeps {
  store: Store;
  payloads: Payloads;
  spend: Spend;
  events: EventSink;
}

/** Returns the next record, or `current` itself to leave it alone. It may run more than once. */
export type Edit = (current: Submit, change: Change) => Submit | Promise<Submit>;

/** Hears of each change that this process has committed. */
export type Listener = (before: Submit | null, after: Submit) => void;

/** `fresh` is a record that an answer has just settled, with that answer. */
type Watcher = (fresh?: Snapshot) => void;

const KEYS_CACHED = 10_000;
/** Another sidecar's commits make no sound, so a waiter on a shared store looks this often. */
const FIRST_LOOK_MS = 10;
const SLOWEST_LOOK_MS = 250;

/** The stored submits. Every change to one goes through `writeAlongside`, which shows all it writes. */
export class SubmitRepository {
  readonly store: Store;
  readonly payloads: Payloads;
  readonly followUps: FollowUps;
  readonly lines: Lines;
  /** Successes that the store has failed to take so far, by key. Callers still get their receipt. */
  readonly unstored = new Map<string, Snapshot>();
  #table: Table<Submit>;
  #ids = new LRUCache<string, string>({ max: KEYS_CACHED });
  #listeners: Listener[] = [];
  #watchers = new Map<string, Watcher[]>();

  constructor(private readonly deps: RepositoryDeps) {
    const { store } = deps;
    this.store = store;
    this.payloads = deps.payloads;
    this.followUps = new FollowUps(store);
    this.lines = new Lines(store);
    this.#table = new Table<Submit>(store, KEYS.records, {
      // Most are never asked for again, and keeping them all costs a fifth of the throughput.
      isAtRest: ({ state }) => state !== "in_doubt",
    });
    store.onReturn(() => this.#watchers.forEach((_, id) => this.wake(id)));
  }

  newId(): string {
    return risingId(this.store.context.runtime.now(), this.store.owner);
  }

  /** The record, if memory is sure to have its latest value. */
  peek(id: string): Submit | undefined {
    return this.#table.peek(id);
  }

  async get(id: string): Promise<Submit> {
    return existing(await this.#table.get(id));
  }

  /** The id of the record that has this key. */
  async idOf(key: string): Promise<string | null> {
    const cached = this.#ids.get(key);
    if (cached || !isStorableKey(key)) return cached ?? null;
    const id = (await this.store.get<string>([...KEYS.keys, key]))?.value;
    if (id) this.#ids.set(key, id);
    return id ?? null;
  }

  /** The id of the record that has the first of these keys that is taken. */
  async idOfAny(keys: string[]): Promise<string | null> {
    for (const key of keys) {
      const id = await this.idOf(key);
      if (id !== null) return id;
    }
    return null;
  }

  /** Whether the key is known to have a record, without a read. */
  remembers(key: string): boolean {
    return this.#ids.has(key);
  }

  async find(key: string): Promise<Submit | null> {
    const id = await this.idOf(key);
    return id === null ? null : await this.get(id);
  }

  async linkOf(jobId: string): Promise<JobLink | null> {
    return (await this.store.get<JobLink>(KEYS.job(jobId)))?.value ?? null;
  }

  /** Stores a new record under all of `keys`. Returns false, and stores nothing, if one is taken. */
  create(submit: Submit, keys: string[], change = new Change()): Promise<boolean> {
    for (const key of keys) addKey(change, key, submit.id);
    this.writeAlongside(change, null, submit);
    return this.#table.insert(submit.id, submit, change);
  }

  /** Gives a record more keys. Returns false, and stores nothing, if one is taken. */
  async addKeys(id: string, keys: string[]): Promise<boolean> {
    const change = new Change();
    for (const key of keys) addKey(change, key, id);
    return await this.store.commit(change) !== null;
  }

  /** Applies `edit` in a checked commit, and returns the record as it then stands. */
  async update(id: string, edit: Edit): Promise<Submit> {
    const stored = await this.#table.update(id, async (current, change) => {
      const before = existing(current);
      const edited = await edit(before, change);
      if (edited === before) return before;
      const after = fitted(withoutFutureWaits(before, edited));
      this.writeAlongside(change, before, after);
      return after;
    });
    return existing(stored);
  }

  /** Adds to `change` all that must be committed together with the record itself. */
  writeAlongside(change: Change, before: Submit | null, after: Submit): void {
    const { payloads, spend, events } = this.deps;
    writeIndexes(change, before, after);
    linkJobs(change, before, after);
    dropPayloads(change, payloads, before, after);
    addToCounts(change, before, after);
    if (after.batch !== undefined) addToBatch(change, batchKey(after.batch), before, after);
    const charges = before?.charges ?? [];
    const reserves = isSending(after) && !(before && isSending(before)) &&
      after.charges.length > charges.length;
    // A later call can be the first to say whose a submit is. Its charges then move to that tenant.
    const gainsTenant = charges.length > 0 && before?.tenant !== after.tenant;
    if (gainsTenant) spend.record(change, before?.tenant, charges, []);
    spend.record(
      change,
      after.tenant,
      gainsTenant ? [] : charges,
      after.charges,
      reserves ? after.charges.at(-1) : undefined,
    );
    this.followUps.add(change, before, after);
    addEndingEvent(change, events, before, after);
    change.after(() => {
      this.wake(after.id);
      for (const listener of this.#listeners) listener(before, after);
    });
  }

  /** Starts handing `run` each submit that is in doubt or that callers wait for, again and again. */
  sweepUnfinished(atOnce: number, run: (id: string) => Promise<void>): void {
    const options = { name: "recovery", timed: false, atOnce };
    const inDoubt = KEYS.byState("in_doubt");
    new Sweep<string>(this.store, { ...options, prefix: inDoubt, run: ({ value }) => run(value) })
      .start();
    new Sweep(this.store, { ...options, prefix: KEYS.awaited, run: (_, id) => run(id) }).start();
  }

  /** For keeping memory in step, such as the statistics. A listener cannot write. */
  onChange(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** Calls `watcher` at each change that this process makes to the record, until the result is called. */
  watch(id: string, watcher: Watcher): () => void {
    const watchers = this.#watchers.get(id) ?? [];
    if (watchers.push(watcher) === 1) this.#watchers.set(id, watchers);
    return () => {
      // Emptied in place: a map's outgrown tables keep their values until a full collection.
      watchers.splice(watchers.indexOf(watcher), 1);
      if (watchers.length === 0) this.#watchers.delete(id);
    };
  }

  wake(id: string, fresh?: Snapshot): void {
    for (const watcher of this.#watchers.get(id) ?? []) watcher(fresh);
  }

  /** When a watcher that began at `since` and last saw `seen` should read again, unless it is woken. */
  nextLook(since: number, seen?: Submit): number {
    if (!this.store.shared) return Infinity;
    const now = this.store.context.runtime.now();
    // The answer to this process's own send wakes the watcher, and a peer rarely gets there first.
    if (seen && isSending(seen) && seen.sending.owner === this.store.owner) {
      return now + SLOWEST_LOOK_MS;
    }
    return now + Math.min(FIRST_LOOK_MS + Math.max(now - since, 0) / 4, SLOWEST_LOOK_MS);
  }
}

/** The key of a batch's total. */
export function batchKey(batch: string): Key {
  return [...KEYS.batches, idToken(batch)];
}

function existing(submit: Submit | null): Submit {
  return submit ?? assert.fail("Records are never deleted, so every id has one");
}

function addKey(change: Change, key: string, id: string): void {
  const row = [...KEYS.keys, key];
  change.expect(row, null).set(row, id);
}

function linkJobs(change: Change, before: Submit | null, after: Submit): void {
  if (before?.charges === after.charges) return;
  for (const { jobId, attempt } of after.charges) {
    if (jobId === null || before?.charges.some((entry) => entry.jobId === jobId)) continue;
    change.set(KEYS.job(jobId), { id: after.id, attempt } satisfies JobLink);
  }
}

function dropPayloads(
  change: Change,
  payloads: Payloads,
  before: Submit | null,
  after: Submit,
): void {
  const kept = payloadsOf(after);
  for (const payload of payloadsOf(before)) {
    if (!kept.some(({ id }) => id === payload.id)) payloads.drop(change, payload);
  }
}
