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

/** The calls that wait for a permit: one queue for each kind of traffic, oldest first. */
export class PermitQueue {
  #queues = new Map<Traffic, Waiter[]>();

  get isEmpty(): boolean {
    return this.#queues.size === 0;
  }

  has(traffic: Traffic): boolean {
    return this.#queues.has(traffic);
  }

  of(traffic: Traffic): readonly Waiter[] {
    return this.#queues.get(traffic) ?? [];
  }

  /** The first waiter of each kind, with the best claim first. */
  heads(): Waiter[] {
    return [...this.#queues.values()]
      .map(([first]) => first)
      .sort((a, b) => TRAFFIC[a.traffic].rank - TRAFFIC[b.traffic].rank || a.since - b.since);
  }

  add(waiter: Waiter): void {
    const queue = this.#queues.get(waiter.traffic) ?? [];
    this.#queues.set(waiter.traffic, queue);
    queue.splice(queue.findLastIndex(({ since }) => since <= waiter.since) + 1, 0, waiter);
  }

  remove(waiter: Waiter): void {
    const queue = this.#queues.get(waiter.traffic) ?? [];
    const index = queue.indexOf(waiter);
    if (index >= 0) queue.splice(index, 1);
    if (queue.length === 0) this.#queues.delete(waiter.traffic);
  }
}
