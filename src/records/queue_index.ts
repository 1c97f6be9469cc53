import type { Key } from "../store/change.ts";
import type { Store } from "../store/store.ts";
import { KEYS, type QueueName } from "./indexes.ts";

/** A queued, handed-over submit, as its queue holds it. */
export interface QueueEntry extends QueueName {
  id: string;
  dueAt: number;
  /** When its wait began. */
  from: number;
}

/** Reads the backlog, which is one queue for each tenant, batch and model, each in order of `dueAt`. */
export class QueueIndex {
  constructor(private readonly store: Store) {}

  /** The first entries of one queue. */
  read({ tenant, batch, model }: QueueName, limit: number): Promise<QueueEntry[]> {
    return this.#list([...KEYS.queues, tenant, batch, model], undefined, limit);
  }

  /** How many entries a queue has. It reads them all. */
  async count({ tenant, batch, model }: QueueName): Promise<number> {
    let count = 0;
    for await (const _ of this.store.scan({ prefix: [...KEYS.queues, tenant, batch, model] })) {
      count++;
    }
    return count;
  }

  /** The first entry of each queue, in order of name. It reads little of any long queue. */
  async *heads(): AsyncGenerator<QueueEntry> {
    let start: Key | undefined;
    while (true) {
      const page = await this.#list(KEYS.queues, start, 32);
      let head: QueueEntry | undefined;
      for (const entry of page) if (!head || !isSameQueue(head, entry)) yield head = entry;
      if (!head) return;
      start = [...KEYS.queues, head.tenant, head.batch, head.model, Infinity];
    }
  }

  /** How long the handed-over submit that has waited longest has been due. */
  async oldestAgeMs(): Promise<number> {
    const now = this.store.context.runtime.now();
    let oldest = now;
    for await (const { dueAt } of this.heads()) oldest = Math.min(oldest, dueAt);
    return Math.round(now - oldest);
  }

  async #list(prefix: Key, start: Key | undefined, limit: number): Promise<QueueEntry[]> {
    const entries = await this.store.list<number>({ prefix, start, limit });
    return entries.map(({ key, value: from }) => {
      const [tenant, batch, model, dueAt, id] = key.slice(KEYS.queues.length);
      return { tenant, batch, model, dueAt, id, from } as QueueEntry;
    });
  }
}

function isSameQueue(a: QueueName, b: QueueName): boolean {
  return a.tenant === b.tenant && a.batch === b.batch && a.model === b.model;
}
