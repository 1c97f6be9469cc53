import { idToken } from "../base/ids.ts";
import { risingId } from "../base/rising_ids.ts";
import { type Filter, matches } from "../model/filter.ts";
import { wholeBatch } from "../model/selection.ts";
import { latest, type Submit } from "../model/submit.ts";
import { stopSending } from "../model/transitions.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";

/** One bulk withdrawal. Part of the stored format. */
export interface Stop {
  filter: Filter;
  /** The version of the rules that it made. */
  version: number;
  /** Set once every submit that it covers has been marked. */
  finishedAt?: number;
}

/** A finished stop is kept this long, for a long action that began before it, on any replica. */
const KEEP_MS = 24 * 3_600_000;

/**
 * Bulk withdrawals. Going through a large set takes time, so the filter itself is stored first, and
 * covers every attempt that was opened under an older version of the rules. That needs no clock.
 */
export class Stops {
  #unfinished = new Map<string, Stop>();

  private constructor(
    private readonly store: Store,
    private readonly stops: Registry<Stop>,
    /** For each batch that was withdrawn whole, the version of its latest stop. It is kept for good. */
    private readonly batches: Registry<number>,
  ) {
    const note = (id: string, stop: Stop | undefined): void => {
      if (stop && stop.finishedAt === undefined) this.#unfinished.set(id, stop);
      else this.#unfinished.delete(id);
    };
    for (const entry of stops.entries()) note(...entry);
    stops.onChange(note);
  }

  static async open(store: Store): Promise<Stops> {
    const stops = await Registry.open<Stop>(store, "stops");
    return new Stops(store, stops, await Registry.open(store, "stopped_batches"));
  }

  /** Once this resolves, no submit that matches begins a send, on any replica. Returns the stop's id. */
  async add(filter: Filter): Promise<string> {
    const id = risingId(this.store.context.runtime.now(), this.store.owner);
    await this.stops.set(id, (version) => ({ filter, version }));
    const batch = wholeBatch(filter);
    if (batch !== undefined) await this.batches.set(idToken(batch), (version) => version);
    return id;
  }

  /** The stops that are still to be gone through, such as after a crash. */
  unfinished(): [id: string, stop: Stop][] {
    return [...this.#unfinished];
  }

  /** Calls `listener` when a stop comes or ends, even one whose write was not confirmed. */
  onChange(listener: () => void): void {
    this.stops.onChange(listener);
  }

  /** Call this once `apply` has been stored for every submit that matches. */
  async finish(id: string): Promise<void> {
    const finishedAt = this.store.context.runtime.now();
    await this.stops.update(id, (stop) => stop && { ...stop, finishedAt });
  }

  /** Forgets the stops that finished long ago, and returns when the next one will have. */
  async dropOld(): Promise<number> {
    let next = Infinity;
    for (const [id, { finishedAt = Infinity }] of this.stops.entries()) {
      const leftMs = finishedAt + KEEP_MS - this.store.context.clock.earliest();
      if (leftMs <= 0) await this.stops.delete(id);
      else next = Math.min(next, this.store.context.runtime.now() + leftMs);
    }
    return next;
  }

  isBatchStopped(batch: string | undefined): boolean {
    return this.#versionOf(batch) > -Infinity;
  }

  /** The submit as a person's withdrawal would leave it, if one covers it. Otherwise `submit` itself. */
  apply(submit: Submit): Submit {
    return this.covers(submit) ? stopSending(submit, this.store.context.runtime.now()) : submit;
  }

  covers(submit: Submit): boolean {
    const attempt = latest(submit);
    // A first send that is about to leave was queued a moment ago.
    const wasQueued = attempt.state === "in_doubt" && !attempt.doubt;
    return this.#versionOf(submit.batch) > attempt.rulesVersion ||
      this.#unfinished.values().some(({ filter, version }) =>
        version > attempt.rulesVersion &&
        matches(
          wasQueued && filter.state === "queued" ? { ...filter, state: undefined } : filter,
          submit,
        )
      );
  }

  /** Whether the submit matches a stop, finished or not, that came after this version of the rules. */
  matchesSince(since: number, submit: Submit): boolean {
    return this.store.rules.version > since &&
      this.stops.entries().some(([, { filter, version }]) =>
        version > since && matches(filter, submit)
      );
  }

  #versionOf(batch: string | undefined): number {
    if (batch === undefined || this.batches.size === 0) return -Infinity;
    return this.batches.get(idToken(batch)) ?? -Infinity;
  }
}
