import type { Runtime } from "../base/runtime.ts";
import type { LineName } from "../records/indexes.ts";
import type { LineEntry, Lines } from "../records/lines.ts";
import { isDue } from "../model/submit.ts";
import type { Line } from "./turns.ts";

/** The first few entries of one line. The rest of it stays on disk. */
export class LineCursor implements Line {
  readonly tenant: string;
  readonly batch: string;
  readonly model: string;
  /** Always a beginning of the line, with nothing left out but what is taken. */
  #entries: Pick<LineEntry, "id" | "dueAt" | "updatedAt">[] = [];
  /** No entry is due before this time. It stands in for the first entry until that is read. */
  #earliest = 0;
  /** The earliest place at which an entry has joined since the last read began. */
  #joinedAt = Infinity;

  constructor(private readonly runtime: Runtime, { tenant, batch, model }: LineName) {
    [this.tenant, this.batch, this.model] = [tenant, batch, model];
  }

  get place(): number {
    const [first] = this.#entries;
    const now = this.runtime.now();
    if (!first) return Math.min(this.#earliest, now);
    return isDue(first, now) ? Math.min(first.dueAt, now) : first.dueAt;
  }

  /** Whether the first entry is in memory. */
  get isRead(): boolean {
    return this.#entries.length > 0;
  }

  /** Reads `count` entries or so, leaving out `taken`. Returns false if the line has none left. */
  async read(lines: Lines, count: number, taken: Set<string>): Promise<boolean> {
    this.#joinedAt = Infinity;
    const page = await lines.read(this, count + taken.size);
    this.#entries = page
      .filter(({ id, dueAt }) => !taken.has(id) && dueAt <= this.#joinedAt)
      .map(({ id, dueAt, updatedAt }) => ({ id, dueAt, updatedAt }));
    return this.isRead || this.#joinedAt < Infinity;
  }

  /** Takes the first entry, which must have been read, and returns its submit's id. */
  take(): string {
    const [{ id, dueAt }] = this.#entries.splice(0, 1);
    this.#earliest = dueAt;
    return id;
  }

  /** An entry is in the line at `dueAt`. What is in memory behind it must be read again. */
  noteEntry(id: string, dueAt: number): void {
    if (this.#entries[0]?.id === id && this.#entries[0].dueAt === dueAt) return;
    this.#joinedAt = Math.min(this.#joinedAt, dueAt);
    this.#earliest = Math.min(this.#earliest, dueAt);
    this.#entries.length = this.#entries.findLastIndex((entry) => entry.dueAt <= dueAt) + 1;
  }

  /** What is in memory may be out of date, so all of it must be read again. */
  forget(): void {
    this.#joinedAt = -Infinity;
    this.#entries = [];
  }
}
