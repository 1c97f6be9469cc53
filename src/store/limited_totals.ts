import { addAmounts, type Amounts, Change, type Key } from "./change.ts";
import { OverLimit } from "./errors.ts";
import type { Reader } from "./reader.ts";

/**
 * Every commit that rewrites a total checks and moves this one row. A shared store allows only ten
 * checks in a commit, which would not be enough to check each total by itself.
 */
const GUARD: Key = ["guard", "totals"];

interface Total {
  key: Key;
  stored: Amounts;
  /** With the changes that have been admitted, or undefined if none of them touches this total. */
  next?: Amounts;
}

/** The totals that one group of changes adds to with limits, from their reading to their rewriting. */
export class LimitedTotals {
  private constructor(
    private readonly guardVersion: string | null,
    private readonly totals: Record<string, Total>,
  ) {}

  static async read(reader: Reader, changes: Change[]): Promise<LimitedTotals> {
    const totals: Record<string, Total> = {};
    for (const change of changes) {
      for (const [name, { key, limits }] of change.additions) {
        if (limits) totals[name] ??= { key, stored: {} };
      }
    }
    // The guard is read first, so that the commit fails if any total moves after it has been read.
    const guardVersion = await reader.versionOf(GUARD);
    await Promise.all(
      Object.values(totals).map(async (total) => {
        total.stored = (await reader.get<Amounts>(total.key))?.value ?? {};
      }),
    );
    return new LimitedTotals(guardVersion, totals);
  }

  /**
   * Takes a change into the commit if it fits. One that fits only without the changes admitted
   * before it must be judged "later", since those may yet fail their checks.
   */
  admit(change: Change): "admitted" | "later" | OverLimit {
    if (this.#firstExcess(change, (total) => total.next ?? total.stored)) {
      return this.#firstExcess(change, (total) => total.stored) ?? "later";
    }
    for (const [name, { amounts, limits }] of change.additions) {
      if (!limits) continue;
      const total = this.totals[name];
      addAmounts(total.next ??= { ...total.stored }, amounts);
    }
    return "admitted";
  }

  /** The writes that must be committed together with the admitted changes. */
  rewrite(): Change {
    const change = new Change();
    for (const { key, next } of Object.values(this.totals)) {
      if (!next) continue;
      change.set(key, Object.fromEntries(Object.entries(next).filter(([, sum]) => sum !== 0)));
    }
    return change.writes.length > 0 ? change.expect(GUARD, this.guardVersion).set(GUARD) : change;
  }

  #firstExcess(change: Change, usedOf: (total: Total) => Amounts): OverLimit | null {
    for (const [name, { key, amounts, limits }] of change.additions) {
      for (const [field, limitFor] of Object.entries(limits ?? {})) {
        const total = usedOf(this.totals[name]);
        const requested = amounts[field] ?? 0;
        const limit = limitFor(total);
        if (requested > 0 && (total[field] ?? 0) + requested > limit) {
          return new OverLimit(key, field, limit, total, requested);
        }
      }
    }
    return null;
  }
}
