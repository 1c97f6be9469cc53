import { LRUCache } from "lru-cache";
import type { Runtime } from "../base/runtime.ts";
import { backOffMs } from "../sume/waits.ts";

/** It is in monotonic time, so no step of the clock can change its length. */
export interface Wait {
  from: number;
  forMs: number;
}

export function leftMs({ from, forMs }: Wait, runtime: Runtime): number {
  return Math.max(0, Math.ceil(from + forMs - runtime.monotonic()));
}

/** What to stay away from. */
export type HoldName =
  /** An account whose budget has no room. */
  | `budget ${string}`
  /** A model whose sends keep failing. */
  | `model ${string}`
  /** Sume's estimate, while it does not answer. */
  | "estimate"
  /** Sume's queue, beyond the length at which it last refused. */
  | "ceiling"
  /** The receiver of events, which has asked for quiet. */
  | "receiver";

/** A hold begins with this many failures in a row. */
const FAILURES_TO_HOLD = 3;
const MAX_HOLDS = 100_000;

/**
 * What this process stays away from for a while, and then tries again. These holds only spare
 * tries, so none is stored. A pause is a hold that is stored, since Sume or a person asked for it.
 */
export class Holds {
  #holds = new LRUCache<HoldName, { failures: number; wait?: Wait }>({
    maxSize: MAX_HOLDS,
    sizeCalculation: () => 1,
  });
  #listeners: ((name: HoldName) => void)[] = [];

  constructor(private readonly runtime: Runtime) {}

  get isEmpty(): boolean {
    return this.#holds.size === 0;
  }

  /** Whether the hold has begun and has not been lifted. Its wait may be over. */
  has(name: HoldName): boolean {
    return this.#holds.peek(name)?.wait !== undefined;
  }

  /** How long until the next try. */
  leftMs(name: HoldName): number {
    const wait = this.#holds.peek(name)?.wait;
    return wait ? leftMs(wait, this.runtime) : 0;
  }

  /** Begins a hold, or gives it a new wait. */
  set(name: HoldName, forMs: number, failures = 0): void {
    this.#holds.set(name, { failures, wait: { from: this.runtime.monotonic(), forMs } });
  }

  /** Counts a failure towards a hold. */
  failed(name: HoldName): void {
    if (this.has(name)) return;
    const failures = (this.#holds.get(name)?.failures ?? 0) + 1;
    if (failures < FAILURES_TO_HOLD) this.#holds.set(name, { failures });
    else this.set(name, 0);
  }

  /** A try begins. Under a hold it counts as failed until it lifts the hold, so the next must wait. */
  trying(name: HoldName, longestMs?: number): void {
    const hold = this.#holds.get(name);
    if (!hold?.wait) return;
    const failures = hold.failures + 1;
    this.set(name, backOffMs(failures, this.runtime.random(), longestMs), failures);
  }

  /** Ends a hold, and forgets the failures that count towards one. */
  lift(name: HoldName): void {
    const wasHeld = this.has(name);
    this.#holds.delete(name);
    if (wasHeld) { for (const listener of this.#listeners) listener(name); }
  }

  onLift(listener: (name: HoldName) => void): void {
    this.#listeners.push(listener);
  }
}
