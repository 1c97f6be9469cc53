import { idToken } from "../base/ids.ts";
import { risingId } from "../base/rising_ids.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type Filter, matches } from "../model/filter.ts";
import type { Submit } from "../model/submit.ts";
import { stopSending } from "../model/transitions.ts";

const LATEST_KEPT = 1000;

/**
 * Bulk withdrawals. Going through a large set takes time, so the filter itself is stored first, and
 * every send is checked against it. A submit that is opened later lists the withdrawals that it was
 * opened after, and those do not cover it. That needs no clock, so replicas agree on it.
 */
export class Stops {
  /** How many withdrawals this process has seen begin. */
  seen = 0;
  /** The filters of the latest of them, finished or not. */
  #latest: Filter[] = [];

  private constructor(
    private readonly store: Store,
    /** The withdrawals whose submits have not all been marked yet, by id. */
    private readonly filters: Registry<Filter>,
    /** For each batch that was withdrawn whole, the id of its latest withdrawal. It is kept for good. */
    private readonly batches: Registry<string>,
  ) {
    filters.onChange((_, filter) => {
      if (!filter) return;
      this.seen++;
      if (this.#latest.push(filter) > LATEST_KEPT) this.#latest.shift();
    });
  }

  static async open(store: Store): Promise<Stops> {
    const filters = await Registry.open<Filter>(store, "stops");
    return new Stops(store, filters, await Registry.open(store, "stopped_batches"));
  }

  /** Once this resolves, no submit that matches starts a send. Returns the withdrawal's id. */
  async add(filter: Filter): Promise<string> {
    const id = risingId(this.store.context.runtime.now(), this.store.owner);
    await this.filters.set(id, filter);
    if (isWholeBatch(filter)) await this.batches.set(idToken(filter.batch), id);
    return id;
  }

  /** The withdrawals that are still to be gone through, such as after a crash. */
  unfinished(): [id: string, filter: Filter][] {
    return this.filters.entries();
  }

  /** Calls `listener` when a withdrawal comes or goes, even one whose write was not confirmed. */
  onChange(listener: () => void): void {
    this.filters.onChange(listener);
  }

  /** Call this once `apply` has been stored for every submit that matches. */
  finish(id: string): Promise<void> {
    return this.filters.delete(id);
  }

  isBatchStopped(batch: string | undefined): boolean {
    return this.#stopOf(batch) !== undefined;
  }

  /** The withdrawals that a submit of this batch must list if it is opened now. */
  inForce(batch: string | undefined): string[] | undefined {
    if (this.filters.size === 0 && this.batches.size === 0) return undefined;
    const batchStop = this.#stopOf(batch);
    // A batch's withdrawal is stored in two steps. A line that comes in between is not refused
    // yet, so it must stay covered.
    const ids = this.filters.entries()
      .flatMap(([id, filter]) => isWholeBatch(filter) && batchStop === undefined ? [] : id);
    if (batchStop !== undefined) ids.push(batchStop);
    return ids.length > 0 ? [...new Set(ids)] : undefined;
  }

  /** The submit as a person's withdrawal would leave it, if one covers it. Otherwise `submit` itself. */
  apply(submit: Submit): Submit {
    return this.covers(submit) ? stopSending(submit, this.store.context.runtime.now()) : submit;
  }

  covers(submit: Submit): boolean {
    if (this.filters.size === 0 && this.batches.size === 0) return false;
    const binds = (id: string | undefined): boolean =>
      id !== undefined && !submit.exemptFrom?.includes(id);
    // A first send that is about to leave was queued a moment ago.
    const wasQueued = submit.state === "in_doubt" && !submit.doubt;
    return binds(this.#stopOf(submit.batch)) ||
      this.filters.entries().some(([id, filter]) =>
        binds(id) &&
        matches(
          wasQueued && filter.state === "queued" ? { ...filter, state: undefined } : filter,
          submit,
        )
      );
  }

  /** Whether the submit matches a withdrawal that has begun since `this.seen` was `seen`. */
  matchesSince(seen: number, submit: Submit): boolean {
    return this.seen > seen &&
      this.#latest.slice(seen - this.seen).some((filter) => matches(filter, submit));
  }

  #stopOf(batch: string | undefined): string | undefined {
    return batch === undefined || this.batches.size === 0
      ? undefined
      : this.batches.get(idToken(batch));
  }
}

function isWholeBatch({ batch, ...others }: Filter): boolean {
  return batch !== undefined && Object.values(others).every((value) => value === undefined);
}
