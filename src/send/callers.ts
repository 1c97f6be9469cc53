import type { Store } from "../store/store.ts";
import type { Wait } from "../model/call.ts";
import type { Open } from "../model/submit.ts";

/** The callers who are waiting in this process, by the id of the submit that each waits for. */
export class Callers {
  #waits = new Map<string, Wait[]>();

  /** Adding the same wait again changes nothing. */
  add(id: string, wait: Wait): void {
    const waits = this.#waits.get(id);
    if (!waits) this.#waits.set(id, [wait]);
    else if (!waits.includes(wait)) waits.push(wait);
  }

  remove(id: string, wait: Wait): void {
    const waits = this.#waits.get(id);
    const at = waits?.indexOf(wait) ?? -1;
    if (!waits || at === -1) return;
    waits.splice(at, 1);
    if (waits.length === 0) this.#waits.delete(id);
  }

  /** The end of the longest wait for the submit, or 0 if all of its callers have gone. */
  until(id: string): number {
    let longest = 0;
    for (const { until, signal } of this.#waits.get(id) ?? []) {
      if (!signal?.aborted) longest = Math.max(longest, until);
    }
    return longest;
  }
}

/** The sidecars named as having a caller that are dead, and this one, which must have none. */
export async function absentWaiters({ waiters }: Open, store: Store): Promise<string[]> {
  const present = await Promise.all(
    waiters.map((owner) => owner !== store.owner && store.isAlive(owner)),
  );
  return waiters.filter((_, index) => !present[index]);
}
