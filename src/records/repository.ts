import assert from "node:assert";
import { LRUCache } from "lru-cache";
import { idToken } from "../base/ids.ts";
import { tryParse } from "../base/json.ts";
import type { Payload } from "../base/payload.ts";
import { risingId } from "../base/rising_ids.ts";
import type { Bytes } from "../base/text.ts";
import { addEndingEvent, type EventSink } from "../events/events.ts";
import type { Snapshot } from "../model/call.ts";
import { chargeFor, chargesOf, doubtCharge, payloadsOf } from "../model/charges.ts";
import { beginsSend, brokenInvariant } from "../model/invariants.ts";
import { isStorableKey } from "../model/keys.ts";
import { fitted, isSmall } from "../model/record_size.ts";
import { isSending, latest, type Submit } from "../model/submit.ts";
import type { Spend } from "../spend/spend.ts";
import { Change, type Key } from "../store/change.ts";
import type { Payloads } from "../store/payloads.ts";
import type { Store } from "../store/store.ts";
import { Sweep } from "../store/sweep.ts";
import { Table } from "../store/table.ts";
import { FollowUps } from "./follow_ups.ts";
import { type JobLink, KEYS, writeIndexes } from "./indexes.ts";
import { QueueIndex } from "./queue_index.ts";
import { upgrade } from "./older_formats/upgrade.ts";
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
  readonly queues: QueueIndex;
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
    this.queues = new QueueIndex(store);
    this.#table = new Table<Submit>(store, KEYS.records, {
      // Most are never asked for again, and keeping them all costs a fifth of the throughput.
      isAtRest: (submit) => latest(submit).state !== "in_doubt",
      read: upgrade,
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
    const ids = await Promise.all(keys.map((key) => this.idOf(key)));
    return ids.find((id) => id !== null) ?? null;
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
      const after = fitted(edited);
      this.writeAlongside(change, before, after);
      return after;
    });
    return existing(stored);
  }

  /** Applies `edit` to a second record, in the commit of `change`. */
  async updateAlongside(
    change: Change,
    id: string,
    edit: (current: Submit) => Submit,
  ): Promise<void> {
    await this.#table.editAlongside(change, id, (current) => {
      const after = edit(existing(current));
      if (after !== current) this.writeAlongside(change, current, after);
      return after;
    });
  }

  /** A stored body as parsed JSON. Undefined if it is not JSON, or has been dropped. */
  async readJson(body: Payload | null): Promise<unknown> {
    return body ? tryParse(await this.payloads.readText(body)) : undefined;
  }

  /** Stores a body or a receipt of this record, inside it if there is room. */
  put(submit: Submit, change: Change, bytes: Bytes): Payload | Promise<Payload> {
    const { payloads } = this;
    return isSmall(submit) ? payloads.putInline(change, bytes) : payloads.put(change, bytes);
  }

  /** Adds to `change` all that must be committed together with the record itself. */
  writeAlongside(change: Change, before: Submit | null, after: Submit): void {
    const { payloads, spend, events } = this.deps;
    this.#assertInvariants(before, after);
    writeIndexes(change, before, after);
    linkJobs(change, before, after);
    dropPayloads(change, payloads, before, after);
    addToCounts(change, before, after);
    if (after.batch !== undefined) addToBatch(change, batchKey(after.batch), before, after);
    const [charges, attempt] = [before ? chargesOf(before) : [], latest(after)];
    const reserves = isSending(attempt) && attempt.sending.reserved && beginsSend(before, after);
    // A later call can be the first to say whose a submit is. Its charges then move to that tenant.
    const gainsTenant = charges.length > 0 && before?.tenant !== after.tenant;
    if (gainsTenant) spend.record(change, before?.tenant, charges, []);
    spend.record(
      change,
      after.tenant,
      gainsTenant ? [] : charges,
      chargesOf(after),
      reserves ? doubtCharge(attempt) : undefined,
    );
    this.followUps.add(change, before, after);
    addEndingEvent(change, events, before, after);
    change.after(() => {
      this.wake(after.id);
      for (const listener of this.#listeners) listener(before, after);
    });
  }

  /** A broken invariant refuses a send. Anything else is stored, since it may hold a receipt. */
  #assertInvariants(before: Submit | null, after: Submit): void {
    const broken = brokenInvariant(before, after);
    if (broken === null) return;
    const error = new Error(`An invariant of the record ${after.id} is broken: ${broken}`);
    if (beginsSend(before, after)) throw error;
    this.store.context.log.failure("invariant", error);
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
    const attempt = seen && latest(seen);
    if (attempt && isSending(attempt) && attempt.sending.owner === this.store.owner) {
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
  for (const { number: attempt, charges } of after.attempts) {
    for (const { job } of charges) {
      if (!job || (before && chargeFor(before, job.id))) continue;
      change.set(KEYS.job(job.id), { id: after.id, attempt } satisfies JobLink);
    }
  }
}

function dropPayloads(
  change: Change,
  payloads: Payloads,
  before: Submit | null,
  after: Submit,
): void {
  const kept = payloadsOf(after);
  for (const payload of before ? payloadsOf(before) : []) {
    if (!kept.some(({ id }) => id === payload.id)) payloads.drop(change, payload);
  }
}
