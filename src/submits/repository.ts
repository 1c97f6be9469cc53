import type { Change, Key } from "../store/change.ts";
import type { Payloads } from "../store/payloads.ts";
import type { Store } from "../store/store.ts";
import { type Edit, Table } from "../store/table.ts";
import type { Standing } from "./call.ts";
import { isSettled, type Job, jobOf, payloadsOf, type State, type Submit } from "./submit.ts";

/** Key prefixes. With the record itself, they are the stored format. */
export const KEYS = {
  /** `[…, key]`: the record. */
  submits: "submit",
  /** `[…, key]`: every state but `accepted`, which nearly all records have. */
  byState: (state: State): Key => ["state", state],
  /** `[…, settledAt, key]`. */
  bySettling: (state: State): Key => ["settled", state],
  /** `[…, dueAt, key]`: queued and handed over. */
  backlog: ["backlog"] as Key,
  /** `[…, key]`: queued with a deadline. */
  awaited: ["awaited"] as Key,
  /** Holds a `JobLink`. */
  job: (id: string): Key => ["job", id],
} as const;

export interface JobLink {
  key: string;
  attempt: number;
  /** Kept here because a superseded attempt's job must still be followed. */
  statusPath?: string;
}

/** Called for each change of a record, before its commit, to add writes or effects to it. */
export type Follower = (change: Change, before: Submit | null, after: Submit) => void;

/** `fresh` is a record that an answer has just settled, with that answer. */
type Watcher = (fresh?: Standing) => void;

/** Another sidecar's commits make no sound, so a waiter on a shared store looks this often. */
const FIRST_LOOK_MS = 10;
const SLOWEST_LOOK_MS = 250;

/** The stored submits, with their indexes and counts kept in step. */
export class SubmitRepository {
  #table: Table<Submit>;
  #followers: Follower[] = [];
  #watchers = new Map<string, Watcher[]>();

  constructor(readonly store: Store, readonly payloads: Payloads) {
    this.#table = new Table<Submit>(store, KEYS.submits, {
      derive: (change, before, after) => {
        this.#derive(change.after(() => this.wake(after!.key)), before, after!);
        for (const follower of this.#followers) follower(change, before, after!);
      },
      // Most are never asked for again, and keeping them all costs a fifth of the throughput.
      isAtRest: ({ state }) => state !== "in_doubt",
    });
    store.onReturn(() => this.#watchers.forEach((_, key) => this.wake(key)));
  }

  follow(follower: Follower): void {
    this.#followers.push(follower);
  }

  peek(key: string): Submit | undefined {
    return this.#table.peek(key);
  }

  get(key: string): Promise<Submit | null> {
    return this.#table.get(key);
  }

  /** For a key that may have no record yet. `edit` must return one or throw. */
  upsert(key: string, edit: Edit<Submit>, likelyNew: boolean): Promise<Submit> {
    return this.#table.update(key, edit, likelyNew) as Promise<Submit>;
  }

  /** For a key that has a record. Records are never deleted. */
  update(
    key: string,
    edit: (current: Submit, change: Change) => Submit | Promise<Submit>,
  ): Promise<Submit> {
    return this.upsert(key, (current, change) => edit(current!, change), false);
  }

  async linkOf(jobId: string): Promise<JobLink | null> {
    return (await this.store.get<JobLink>(KEYS.job(jobId)))?.value ?? null;
  }

  /** Calls `watcher` at each change that this process makes to the record, until the result is called. */
  watch(key: string, watcher: Watcher): () => void {
    const watchers = this.#watchers.get(key) ?? [];
    if (watchers.push(watcher) === 1) this.#watchers.set(key, watchers);
    return () => {
      // Emptied in place: a map's outgrown tables keep their values until a full collection.
      watchers.splice(watchers.indexOf(watcher), 1);
      if (watchers.length === 0) this.#watchers.delete(key);
    };
  }

  wake(key: string, fresh?: Standing): void {
    for (const watcher of this.#watchers.get(key) ?? []) watcher(fresh);
  }

  /** When a watcher that began at `since` should read again, if no wakeup rings first. */
  nextLook(since: number): number {
    if (!this.store.shared) return Infinity;
    const now = this.store.context.runtime.now();
    return now + Math.min(FIRST_LOOK_MS + (now - since) / 4, SLOWEST_LOOK_MS);
  }

  #derive(change: Change, before: Submit | null, after: Submit): void {
    const [old, fresh] = [indexKeys(before), indexKeys(after)];
    for (const key of old) if (!fresh.some((other) => sameKey(key, other))) change.delete(key);
    for (const key of fresh) if (!old.some((other) => sameKey(key, other))) change.set(key);

    const link = (job: Job | null, known: Job | null, attempt: number): void => {
      if (!job || job.id === known?.id) return;
      change.set(KEYS.job(job.id), { key: after.key, attempt, statusPath: job.statusPath });
    };
    link(jobOf(after), jobOf(before), after.attempt);
    after.earlier.forEach(({ job, attempt }, index) =>
      link(job, before!.earlier[index]?.job ?? jobOf(before), attempt)
    );

    const kept = payloadsOf(after);
    for (const payload of payloadsOf(before)) {
      if (!kept.some(({ id }) => id === payload.id)) this.payloads.drop(change, payload);
    }

    if (before?.state !== after.state) {
      change.count(after.state, 1);
      if (before) change.count(before.state, -1);
    }
    if (after.state === "accepted" && after.microUsd) {
      const counted = before?.state === "accepted" ? before.microUsd ?? 0 : 0;
      change.count("micro_usd", after.microUsd - counted);
    }
  }
}

function indexKeys(submit: Submit | null): Key[] {
  if (!submit) return [];
  const { state, key } = submit;
  const keys: Key[] = state === "accepted" ? [] : [[...KEYS.byState(state), key]];
  if (isSettled(submit)) keys.push([...KEYS.bySettling(state), submit.settledAt, key]);
  if (submit.state === "queued") {
    keys.push(
      submit.deadline === null ? [...KEYS.backlog, submit.dueAt, key] : [...KEYS.awaited, key],
    );
  }
  return keys;
}

function sameKey(a: Key, b: Key): boolean {
  return a.length === b.length && a.every((part, index) => part === b[index]);
}
