import type { Key } from "../store/change.ts";
import type { Store } from "../store/store.ts";
import { KEYS, type LineName } from "./indexes.ts";

/** A queued, handed-over submit, as its line holds it. */
export interface LineEntry extends LineName {
  id: string;
  dueAt: number;
  /** When its wait began. */
  from: number;
}

/** Reads the backlog, which is one line for each tenant, batch and model, each in order of `dueAt`. */
export class Lines {
  constructor(private readonly store: Store) {}

  /** The first entries of one line. */
  read({ tenant, batch, model }: LineName, limit: number): Promise<LineEntry[]> {
    return this.#list([...KEYS.lines, tenant, batch, model], undefined, limit);
  }

  /** How many entries a line has. It reads them all. */
  async count({ tenant, batch, model }: LineName): Promise<number> {
    let count = 0;
    for await (const _ of this.store.scan({ prefix: [...KEYS.lines, tenant, batch, model] })) {
      count++;
    }
    return count;
  }

  /** The first entry of each line, in order of name. It reads little of any long line. */
  async *heads(): AsyncGenerator<LineEntry> {
    let start: Key | undefined;
    while (true) {
      const page = await this.#list(KEYS.lines, start, 32);
      let head: LineEntry | undefined;
      for (const entry of page) if (!head || !isSameLine(head, entry)) yield head = entry;
      if (!head) return;
      start = [...KEYS.lines, head.tenant, head.batch, head.model, Infinity];
    }
  }

  /** How long the handed-over submit that has waited longest has been due. */
  async oldestAgeMs(): Promise<number> {
    const now = this.store.context.runtime.now();
    let oldest = now;
    for await (const { dueAt } of this.heads()) oldest = Math.min(oldest, dueAt);
    return Math.round(now - oldest);
  }

  async #list(prefix: Key, start: Key | undefined, limit: number): Promise<LineEntry[]> {
    const entries = await this.store.list<number>({ prefix, start, limit });
    return entries.map(({ key, value: from }) => {
      const [tenant, batch, model, dueAt, id] = key.slice(KEYS.lines.length);
      return { tenant, batch, model, dueAt, id, from } as LineEntry;
    });
  }
}

function isSameLine(a: LineName, b: LineName): boolean {
  return a.tenant === b.tenant && a.batch === b.batch && a.model === b.model;
}
