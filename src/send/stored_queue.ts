import assert from "node:assert";
import type { Runtime } from "../base/runtime.ts";
import { endOf } from "../base/wait.ts";
import type { QueueName } from "../records/indexes.ts";
import type { QueueEntry, QueueIndex } from "../records/queue_index.ts";
import type { Queue } from "./turns.ts";

/** One queue of the backlog. Only its first entry is ever in memory. */
export class StoredQueue implements Queue {
  readonly tenant: string;
  readonly batch: string;
  readonly model: string;
  /** The first entry that has not been taken, if that is known. */
  #first: QueueEntry | undefined;
  /** No entry is due before this time. It stands in for the first entry until that is read. */
  #earliest = 0;
  /** The earliest place at which an entry has joined since the last read began. */
  #joinedAt = Infinity;

  constructor(private readonly runtime: Runtime, { tenant, batch, model }: QueueName) {
    [this.tenant, this.batch, this.model] = [tenant, batch, model];
  }

  get place(): number {
    const first = this.#first;
    const now = this.runtime.now();
    if (!first) return Math.min(this.#earliest, now);
    const dueAt = endOf({ from: first.from, forMs: first.dueAt - first.from }, now);
    return Math.floor(dueAt) <= now ? Math.min(dueAt, now) : dueAt;
  }

  /** Whether the first entry is in memory. */
  get isRead(): boolean {
    return this.#first !== undefined;
  }

  /** Reads the first entry that is not among `taken`. Returns false if the queue has none left. */
  async read(index: QueueIndex, taken: Set<string>): Promise<boolean> {
    this.#joinedAt = Infinity;
    const page = await index.read(this, taken.size + 1);
    this.#first = page.find(({ id, dueAt }) => !taken.has(id) && dueAt <= this.#joinedAt);
    return this.isRead || this.#joinedAt < Infinity;
  }

  /** Takes the first entry, which must have been read, and returns its submit's id. */
  take(): string {
    const { id, dueAt } = this.#first ?? assert.fail("The first entry has been read");
    this.#first = undefined;
    this.#earliest = dueAt;
    return id;
  }

  /** An entry is in the queue at `dueAt`. If it may be the first, that must be read again. */
  noteEntry(dueAt: number): void {
    if (this.#first && this.#first.dueAt <= dueAt) return;
    this.#joinedAt = Math.min(this.#joinedAt, dueAt);
    this.#earliest = Math.min(this.#earliest, dueAt);
    this.#first = undefined;
  }

  /** What is in memory may be out of date, so it must be read again. */
  forget(): void {
    this.#joinedAt = -Infinity;
    this.#first = undefined;
  }
}
