import type { Wakeup } from "../base/wakeup.ts";
import { type Permit, TRAFFIC, type Traffic } from "../sume/traffic.ts";

/** A call that waits for a permit. */
export interface Waiter {
  traffic: Traffic;
  until: number;
  impatient: boolean;
  since: number;
  wakeup: Wakeup;
  permit: Permit | null;
}

/** The calls that wait for a permit: one line for each kind of traffic, oldest first. */
export class WaitingLine {
  #lines = new Map<Traffic, Waiter[]>();

  get isEmpty(): boolean {
    return this.#lines.size === 0;
  }

  has(traffic: Traffic): boolean {
    return this.#lines.has(traffic);
  }

  of(traffic: Traffic): readonly Waiter[] {
    return this.#lines.get(traffic) ?? [];
  }

  /** The first waiter of each kind, with the best claim first. */
  heads(): Waiter[] {
    return [...this.#lines.values()]
      .map(([first]) => first)
      .sort((a, b) => TRAFFIC[a.traffic].rank - TRAFFIC[b.traffic].rank || a.since - b.since);
  }

  add(waiter: Waiter): void {
    const line = this.#lines.get(waiter.traffic) ?? [];
    this.#lines.set(waiter.traffic, line);
    line.splice(line.findLastIndex(({ since }) => since <= waiter.since) + 1, 0, waiter);
  }

  remove(waiter: Waiter): void {
    const line = this.#lines.get(waiter.traffic) ?? [];
    const index = line.indexOf(waiter);
    if (index >= 0) line.splice(index, 1);
    if (line.length === 0) this.#lines.delete(waiter.traffic);
  }
}
